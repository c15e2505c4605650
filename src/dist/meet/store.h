// Where processes meet: lists of one-line records, which all of them see in the same order.
//
// That order is all the agreement that groups and DiLoCo need: of two records that settle the same
// question, the first counts. An append that is tried again may land twice, so readers ignore
// repeats.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "tilewright/group.h"

namespace tw::dist {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Records = std::vector<std::string>;

// A failure of the store, after which trying again might help.
class StoreError : public Error {
 public:
  explicit StoreError(const std::string& message) : Error(TW_ERROR_PEER, message) {}
};

// Any thread may call it.
class Store {
 public:
  virtual ~Store() = default;

  // A key is fit for a file's name.
  virtual void append(const std::string& key, const std::string& record) = 0;
  virtual Records read(const std::string& key, size_t first) = 0;
  virtual void erase(const std::string& key) = 0;
};

class MemoryStore final : public Store {
 public:
  void append(const std::string& key, const std::string& record) override;
  Records read(const std::string& key, size_t first) override;
  void erase(const std::string& key) override;

 private:
  std::mutex mutex_;
  std::map<std::string, Records> lists_;
};

std::unique_ptr<Store> open_file_store(const std::string& folder);
std::unique_ptr<Store> open_callback_store(const tw_store& callbacks);

// A number that no other process draws. It is never 0.
uint64_t unique_number();

// Sleeps for a tenth of the time since `start`, so that short waits are quick and long ones cheap.
void pause_after(Clock::time_point start, Seconds timeout);

// Calls `is_done` until it says so, passing over failures of the store. Returns why not, if the
// time ran out: nothing, or the store's last failure in brackets.
std::optional<std::string> poll(Seconds timeout, const std::function<bool()>& is_done);

// Fails unless the store takes the record in time.
void append_surely(Store& store, const std::string& key, const std::string& record,
                   Seconds timeout);

}  // namespace tw::dist
