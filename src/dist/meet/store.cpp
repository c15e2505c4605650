#include "dist/meet/store.h"

#include <algorithm>
#include <random>
#include <sstream>
#include <thread>

#include "core/error.h"

namespace tw::dist {
namespace {

class CallbackStore final : public Store {
 public:
  explicit CallbackStore(const tw_store& callbacks) : callbacks_(callbacks) {}

  void append(const std::string& key, const std::string& record) override {
    const std::lock_guard lock(mutex_);
    check(callbacks_.append(callbacks_.user, key.c_str(), record.c_str()), "append to", key);
  }

  Records read(const std::string& key, size_t first) override {
    const std::lock_guard lock(mutex_);
    const char* text = nullptr;
    check(callbacks_.read(callbacks_.user, key.c_str(), static_cast<int64_t>(first), &text), "read",
          key);
    std::istringstream lines(text == nullptr ? "" : text);
    Records records;
    for (std::string line; std::getline(lines, line);) {
      records.push_back(line);
    }
    return records;
  }

  void erase(const std::string& key) override {
    const std::lock_guard lock(mutex_);
    check(callbacks_.erase(callbacks_.user, key.c_str()), "erase", key);
  }

 private:
  static void check(int32_t result, const char* action, const std::string& key) {
    if (result != 0) {
      throw StoreError(fmt::format("the store could not {} {}", action, key));
    }
  }

  tw_store callbacks_;
  std::mutex mutex_;
};

}  // namespace

void MemoryStore::append(const std::string& key, const std::string& record) {
  const std::lock_guard lock(mutex_);
  lists_[key].push_back(record);
}

Records MemoryStore::read(const std::string& key, size_t first) {
  const std::lock_guard lock(mutex_);
  const auto list = lists_.find(key);
  if (list == lists_.end() || first >= list->second.size()) {
    return {};
  }
  return {list->second.begin() + static_cast<ptrdiff_t>(first), list->second.end()};
}

void MemoryStore::erase(const std::string& key) {
  const std::lock_guard lock(mutex_);
  lists_.erase(key);
}

std::unique_ptr<Store> open_callback_store(const tw_store& callbacks) {
  return std::make_unique<CallbackStore>(callbacks);
}

uint64_t unique_number() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>(1)(source);
}

void pause_after(Clock::time_point start, Seconds timeout) {
  const Seconds longest = std::min(timeout / 20, Seconds(0.25));
  const Seconds waited = Clock::now() - start;
  std::this_thread::sleep_for(std::min(Seconds(2e-4) + waited / 10, longest));
}

std::optional<std::string> poll(Seconds timeout, const std::function<bool()>& is_done) {
  for (const auto start = Clock::now();; pause_after(start, timeout)) {
    std::string cause;
    try {
      if (is_done()) {
        return std::nullopt;
      }
    } catch (const StoreError& error) {
      cause = fmt::format(" ({})", error.what());
    }
    if (Clock::now() - start > timeout) {
      return cause;
    }
  }
}

void append_surely(Store& store, const std::string& key, const std::string& record,
                   Seconds timeout) {
  const auto cause = poll(timeout, [&] {
    store.append(key, record);
    return true;
  });
  if (cause) {
    throw StoreError(
        fmt::format("the store did not answer within {} s{}", timeout.count(), *cause));
  }
}

}  // namespace tw::dist
