// Address ranges and the blocks that are mapped into them. From ROCm 7, hipMallocAsync needs these.
//
// A range counts as one allocation from the start, whatever is mapped in it.
#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "base/numbers.h"
#include "hsa/pools.h"
#include "machine/memory.h"

namespace tw::sim::hsa {
namespace {

// Each handle and each mapping keeps its block.
struct Blocks {
  std::mutex mutex;
  std::multimap<void*, std::shared_ptr<void>> handles;
  std::map<void*, std::shared_ptr<void>> mappings;
};

Blocks& blocks() {
  static Blocks& all = *new Blocks;
  return all;
}

bool replace_pages(void* address, size_t bytes, int sharing) {
  return mmap(address, bytes, PROT_READ | PROT_WRITE,
              sharing | MAP_FIXED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

Status status_of(bool succeeded) {
  return succeeded ? Status::success : Status::invalid_argument;
}

}  // namespace

TW_HSA Status hsa_amd_vmem_address_reserve_align(uint64_t* address, size_t bytes, uint64_t /*hint*/,
                                                 uint64_t alignment, uint64_t /*flags*/) {
  alignment = std::max(alignment, page_bytes);
  void* range = memory::allocate({.bytes = bytes + alignment - page_bytes});
  *address = round_up(reinterpret_cast<uint64_t>(range), alignment);
  return range == nullptr ? Status::out_of_resources : Status::success;
}

TW_HSA Status hsa_amd_vmem_address_reserve(uint64_t* address, size_t bytes, uint64_t hint,
                                           uint64_t flags) {
  return hsa_amd_vmem_address_reserve_align(address, bytes, hint, page_bytes, flags);
}

TW_HSA Status hsa_amd_vmem_address_free(uint64_t address, size_t /*bytes*/) {
  return status_of(
      memory::release(reinterpret_cast<void*>(memory::find(address).value_or(Region{}).begin)));
}

TW_HSA Status hsa_amd_vmem_handle_create(uint64_t pool, size_t bytes, uint32_t /*type*/,
                                         uint64_t /*flags*/, void** handle) {
  const std::shared_ptr<void> block(memory::allocate({.bytes = bytes, .gpu = Pool{pool}.gpu()}),
                                    memory::release);
  // Only shared pages can be mapped a second time.
  if (!block || !replace_pages(block.get(), bytes, MAP_SHARED)) {
    return Status::out_of_resources;
  }
  const std::scoped_lock lock(blocks().mutex);
  *handle = blocks().handles.emplace(block.get(), block)->first;
  return Status::success;
}

TW_HSA Status hsa_amd_vmem_handle_release(void* handle) {
  const std::scoped_lock lock(blocks().mutex);
  return status_of(!blocks().handles.extract(handle).empty());
}

TW_HSA Status hsa_amd_vmem_retain_alloc_handle(void** handle, void* address) {
  const std::scoped_lock lock(blocks().mutex);
  const auto mapping = blocks().mappings.find(address);
  if (mapping == blocks().mappings.end()) {
    return Status::invalid_argument;
  }
  *handle = blocks().handles.emplace(mapping->second.get(), mapping->second)->first;
  return Status::success;
}

TW_HSA Status hsa_amd_vmem_map(void* address, size_t bytes, size_t offset, void* handle,
                               uint64_t /*flags*/) {
  const std::scoped_lock lock(blocks().mutex);
  const auto block = blocks().handles.find(handle);
  if (block == blocks().handles.end() ||
      mremap(static_cast<char*>(handle) + offset, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
             address) == MAP_FAILED) {
    return Status::invalid_argument;
  }
  blocks().mappings[address] = block->second;
  return Status::success;
}

TW_HSA Status hsa_amd_vmem_unmap(char* address, size_t bytes) {
  const std::scoped_lock lock(blocks().mutex);
  auto& mappings = blocks().mappings;
  if (!mappings.contains(address)) {
    return Status::invalid_argument;
  }
  mappings.erase(mappings.find(address), mappings.lower_bound(address + bytes));
  return status_of(replace_pages(address, bytes, MAP_PRIVATE));
}

TW_HSA Status hsa_amd_vmem_get_access(void* /*address*/, uint32_t* permission, Agent /*agent*/) {
  constexpr uint32_t read_and_write = 3;
  return answer<uint32_t>(permission, read_and_write);
}

}  // namespace tw::sim::hsa
