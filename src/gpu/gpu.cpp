#include "gpu/gpu.h"

#include "core/error.h"
#include "core/fault.h"

namespace tw::gpu {

Function Gpu::function(const KernelSource& kernel) {
  std::unique_lock table_lock(mutex_);
  Slot& slot = functions_[kernel.type + kernel.edited_binary];
  table_lock.unlock();

  const std::lock_guard slot_lock(slot.mutex);
  if (slot.function == nullptr) {
    slot.function = obtain(kernel);
  }
  return slot.function;
}

uint64_t* Gpu::fault_word() {
  if (uint64_t* word = fault_word_; word != nullptr) {
    return word;
  }
  const std::lock_guard lock(mutex_);
  if (fault_word_ == nullptr) {
    fault_memory_ = allocate_mapped(sizeof(uint64_t));
    fault_word_ = new (fault_memory_.get()) uint64_t{0};
  }
  return fault_word_;
}

void Gpu::report_fault() {
  uint64_t* word = fault_word_;
  if (word == nullptr || __atomic_load_n(word, __ATOMIC_RELAXED) == 0) {
    return;
  }
  if (const uint64_t flag = __atomic_exchange_n(word, 0, __ATOMIC_RELAXED); flag != 0) {
    fail_with_fault(static_cast<Fault>(static_cast<int32_t>(flag)), static_cast<int>(flag >> 32));
  }
}

void Gpu::discard(void* buffer) noexcept {
  try {
    release(buffer);
  } catch (const Error&) {
    return;
  }
}

Scratch::Scratch(Gpu& gpu, const Context& context, size_t bytes) : gpu_(gpu), context_(context) {
  if (bytes == 0) {
    return;
  }
  const tw_allocator* allocator = context.allocator;
  block_ = allocator == nullptr ? gpu.allocate_on(context.stream, bytes)
                                : allocator->allocate(allocator->user, bytes, context.stream);
  if (block_ == nullptr) {
    fail(TW_ERROR_MEMORY, "out of GPU memory: the allocator has no {} bytes of scratch", bytes);
  }
}

Scratch::~Scratch() {
  if (block_ == nullptr) {
    return;
  }
  if (context_.allocator == nullptr) {
    gpu_.release_on(context_.stream, block_);
  } else {
    context_.allocator->release(context_.allocator->user, block_, context_.stream);
  }
}

}  // namespace tw::gpu
