// A caller's allocator that watches how an op uses it.
#pragma once

#include <limits>
#include <map>
#include <vector>

#include "tune/resources.h"

namespace tw::test {

// Hands out poisoned blocks, until it has given `limit` of them.
class CountingAllocator {
 public:
  explicit CountingAllocator(tw_device device, size_t limit = std::numeric_limits<size_t>::max())
      : device_(device), limit_(limit) {}

  [[nodiscard]] tw_allocator functions() { return {allocate, release, this}; }
  [[nodiscard]] size_t given() const { return blocks_.size(); }
  [[nodiscard]] size_t given_bytes() const { return bytes_; }

  // Whether each block came back once, on the stream that it was taken for.
  [[nodiscard]] bool is_balanced() const { return held_.empty() && !misused_; }

 private:
  static void* allocate(void* user, size_t bytes, tw_stream stream) {
    auto& self = *static_cast<CountingAllocator*>(user);
    if (self.given() == self.limit_) {
      return nullptr;
    }
    void* block = self.blocks_.emplace_back(tune::allocate(self.device_, bytes)).get();
    const std::vector<uint8_t> poison(bytes, 0xff);
    tune::copy_now(self.device_, block, poison.data(), bytes);
    self.bytes_ += bytes;
    self.held_[block] = stream;
    return block;
  }

  static void release(void* user, void* block, tw_stream stream) {
    auto& self = *static_cast<CountingAllocator*>(user);
    const auto held = self.held_.extract(block);
    self.misused_ = self.misused_ || held.empty() || held.mapped() != stream;
  }

  tw_device device_;
  size_t limit_;
  size_t bytes_ = 0;
  std::vector<tune::Buffer> blocks_;  // kept to the end, since queued kernels still use them
  std::map<void*, tw_stream> held_;
  bool misused_ = false;
};

}  // namespace tw::test
