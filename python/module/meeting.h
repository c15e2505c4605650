// What the bindings of groups and DiLoCo share.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <memory>

#include "errors.h"
#include "tilewright/group.h"

namespace tw::python {

// A tw_meeting and what it points to. Its store is None, or has append, read and erase.
class Meeting {
 public:
  Meeting(std::optional<nb::bytes> url, nb::object store, std::optional<std::string> address,
          double timeout)
      : url_(std::move(url)),
        store_(std::move(store)),
        address_(std::move(address)),
        timeout_(timeout) {}
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;

  [[nodiscard]] tw_meeting view() const {
    return {url_ ? url_->c_str() : nullptr, store_.is_none() ? nullptr : &callbacks_,
            address_ ? address_->c_str() : nullptr, timeout_};
  }

 private:
  // The library tries again, and in the end reports the store as gone.
  template <class Action>
  static int32_t call(void* user, const Action& action) noexcept {
    const nb::gil_scoped_acquire locked;
    try {
      action(*static_cast<Meeting*>(user));
      return 0;
    } catch (const std::exception&) {
      return 1;
    }
  }

  static int32_t append(void* user, const char* key, const char* record) {
    return call(user, [&](Meeting& self) { self.store_.attr("append")(key, record); });
  }

  static int32_t read(void* user, const char* key, int64_t first, const char** records) {
    return call(user, [&](Meeting& self) {
      self.records_ = nb::cast<std::string>(self.store_.attr("read")(key, first));
      *records = self.records_.c_str();
    });
  }

  static int32_t erase(void* user, const char* key) {
    return call(user, [&](Meeting& self) { self.store_.attr("erase")(key); });
  }

  std::optional<nb::bytes> url_;
  nb::object store_;
  std::optional<std::string> address_;
  double timeout_;
  tw_store callbacks_ = {append, read, erase, this};
  std::string records_;
};

// A handle that can be closed while another thread is in a call, which then frees it on its way
// out.
template <class T>
class Closable {
 public:
  // Freeing waits for threads that may need the GIL, and may use the meeting.
  Closable(T* handle, void (*destroy)(T*), nb::object meeting)
      : handle_(handle, [destroy, meeting = std::move(meeting)](T* last) {
          const nb::gil_scoped_release unlocked;
          destroy(last);
        }) {}

  [[nodiscard]] std::shared_ptr<T> get() const {
    if (!handle_) {
      fail(PyExc_ValueError, "it is closed");
    }
    return handle_;
  }

  void close() { handle_.reset(); }

 private:
  std::shared_ptr<T> handle_;
};

// For Call::run(): such a call always lets other Python threads run.
constexpr double may_wait = 1e30;

}  // namespace tw::python
