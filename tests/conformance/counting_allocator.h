// A caller's allocator that watches how an op uses it, and the check that every op passes with it.
#pragma once

#include <functional>
#include <limits>
#include <map>
#include <vector>

#include "conformance/targets.h"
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

// One call of an op, on a context that is yet to be given.
using OpCall = std::function<tw_status(const tw_context&)>;

// Runs `call` to its end on a side stream with `allocator`, and expects every block back.
tw_status run_with(CountingAllocator& allocator, const Target& target, const OpCall& call);

struct ScratchTrial {
  std::function<void()> reset;  // comes before each call
  OpCall call;
  std::function<void()> expect_right_result;
  std::function<void()> expect_outputs_untouched;
};

// Expects the right result with all the scratch memory that the call asks for. Then makes each of
// those requests fail in turn, and expects TW_ERROR_MEMORY. Returns how many there were.
size_t expect_allocator_may_fail(const Target& target, const ScratchTrial& trial);

}  // namespace tw::test
