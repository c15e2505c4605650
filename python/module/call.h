// One call of an op: its arguments as views, its output, and the context that it runs in.
#pragma once

#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "arrays.h"

namespace tw::python {

class Call {
 public:
  // The first array decides the device, and the library that all other arrays must be from.
  Call(nb::handle first, const char* name, const std::optional<std::string>& kernel);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  [[nodiscard]] const Array& first() const { return first_; }

  Array input(nb::handle array, const char* name) { return view(array, name, Access::read); }

  Array optional_input(nb::handle array, const char* name) {
    return array.is_none() ? Array{} : input(array, name);
  }

  Array writable(nb::handle array, const char* name) { return view(array, name, Access::write); }

  // A new array of the description's type and shape. It is dense, or with `swapped` a view of a
  // dense array whose axes 1 and 2 have changed places.
  Array allocate(tw_tensor description, bool swapped = false);

  // The caller's `out`, or if that is None a new array as described; `dtype` overrides its type.
  Array output(nb::handle out, nb::handle dtype, tw_tensor description);

  // Runs op(context), a function of the C API that does about `operations` multiply-adds.
  template <class Op>
  void run(double operations, const Op& op) {
    tw_status status = TW_OK;
    if (context_.device.kind == TW_CPU && operations < tiny_operations) {
      status = op(&context_);
    } else {
      const bool waits = library_.needs_synchronizing();
      const nb::gil_scoped_release unlocked;
      status = op(&context_);
      if (status == TW_OK && waits) {
        status = tw_synchronize(&context_);
      }
    }
    if (status != TW_OK && scratch_error_) {
      std::rethrow_exception(scratch_error_);
    }
    check(status);
  }

  // What the op returns to Python, given what output() took and gave.
  nb::object result(nb::handle out, const Array& output) {
    return out.is_none() ? result(output) : nb::borrow(out);
  }

  // The same for what allocate() gave.
  nb::object result(const Array& output) { return library_.publish(like_, output); }

 private:
  // A few microseconds of work. Getting the GIL back from another thread can take milliseconds.
  static constexpr double tiny_operations = 1 << 17;

  Array view(nb::handle array, const char* name, Access access);

  // tw_allocator's functions. They are called without the GIL.
  static void* allocate_scratch(void* user, size_t bytes, tw_stream stream) noexcept;
  static void release_scratch(void* user, void* block, tw_stream stream) noexcept;

  nb::handle like_;
  const char* first_name_;
  ArrayLibrary& library_;
  Array first_;
  tw_context context_;
  tw_allocator allocator_ = {allocate_scratch, release_scratch, this};
  std::vector<Array> scratch_;
  std::exception_ptr scratch_error_;  // says more than the library's "out of memory" can
};

// A double, which cannot wrap before the library has checked the shape.
double element_count(const tw_tensor& tensor);

}  // namespace tw::python
