// Memory pools, allocation and copies.
#include "hsa/pools.h"

#include <array>

#include "hsa/signal.h"

namespace tw::sim::hsa {
namespace {

struct Link {
  std::array<uint32_t, 4> latency_and_bandwidth = {};
  std::array<bool, 3> atomics_and_coherence = {true, true, true};  // printf needs the atomics
  uint32_t type = 2;                                               // PCIe
  uint32_t distance = 20;
};

struct PointerInfo {
  uint32_t size;
  uint32_t type;
  uint64_t device_address;
  uint64_t host_address;
  uint64_t bytes;
  void* user;
  Agent owner;
  uint32_t flags;
};

struct Pitched {
  char* base;
  size_t row_bytes;
  size_t slice_bytes;
};

using Triple = std::array<uint32_t, 3>;

Pitched offset_by(Pitched block, const Triple& offset) {
  block.base += offset[0] + offset[1] * block.row_bytes + offset[2] * block.slice_bytes;
  return block;
}

}  // namespace

TW_HSA Status hsa_amd_agent_iterate_memory_pools(Agent agent, Visit<uint64_t> visit, void* user) {
  const bool is_host = agent == Agent::host;
  const std::array<uint32_t, 3> host_pools = {fine_grained, fine_grained | for_arguments,
                                              coarse_grained};
  const std::array<uint32_t, 3> gpu_pools = {coarse_grained, fine_grained, 0};
  for (const uint32_t flags : is_host ? host_pools : gpu_pools) {
    if (const Status status = visit(static_cast<uint64_t>(agent) << 8 | flags, user);
        status != Status::success) {
      return status;
    }
  }
  return Status::success;
}

TW_HSA Status hsa_amd_memory_pool_get_info(uint64_t handle, uint32_t attribute, void* to) {
  const Pool pool = {handle};
  switch (attribute) {
    case 0:  // segment
      return answer<uint32_t>(to, pool.is_shared() ? 3 : 0);
    case 1:
      return answer<uint32_t>(to, pool.flags());
    case 2:
    case 16:  // largest allocation
      return answer<size_t>(to, pool.bytes());
    case 5:  // can be allocated from
      return answer<bool>(to, !pool.is_shared());
    case 6:  // granule, alignment, best granule
    case 7:
    case 18:
      return answer<size_t>(to, pool.is_shared() ? 0 : page_bytes);
    case 15:  // all agents reach it
      return answer<bool>(to, pool.gpu() == no_gpu);
    case 17:  // location
      return answer<uint32_t>(to, pool.gpu() == no_gpu ? 0 : 1);
    default:
      return Status::invalid_argument;
  }
}

TW_HSA Status hsa_amd_agent_memory_pool_get_info(Agent agent, uint64_t handle, uint32_t attribute,
                                                 void* to) {
  enum Reach : uint32_t { never, always, on_request };
  const bool is_own = Pool{handle}.gpu() == gpu_of(agent);
  // If HIP knew that the host can write a GPU's memory, --check would miss those writes.
  const Reach others = agent == Agent::host ? never : on_request;
  switch (attribute) {
    case 0:
      return answer<Reach>(to, is_own ? always : others);
    case 1:  // links on the way
      return answer<uint32_t>(to, is_own ? 0 : 1);
    case 2:
      return answer<Link>(to, {});
    default:
      return Status::invalid_argument;
  }
}

TW_HSA Status hsa_amd_memory_pool_allocate(uint64_t handle, size_t bytes, uint32_t /*flags*/,
                                           void** block) {
  const Pool pool = {handle};
  if (bytes == 0 || pool.is_shared()) {
    return Status::invalid_argument;
  }
  *block = memory::allocate({.bytes = bytes, .gpu = pool.gpu(), .flags = pool.flags()});
  return *block == nullptr ? Status::out_of_resources : Status::success;
}

TW_HSA Status hsa_amd_memory_pool_free(void* block) {
  return block == nullptr || memory::release(block) ? Status::success : Status::invalid_allocation;
}

TW_HSA Status hsa_amd_memory_lock_to_pool(void* block, size_t bytes, Agent* /*agents*/,
                                          int /*count*/, uint64_t /*pool*/, uint32_t /*flags*/,
                                          void** device_address) {
  memory::lock(block, bytes);
  *device_address = block;
  return Status::success;
}

TW_HSA Status hsa_amd_memory_unlock(void* block) {
  memory::unlock(block);
  return Status::success;
}

TW_HSA Status hsa_amd_pointer_info(const void* pointer, void* to, void* /*allocate*/,
                                   uint32_t* agent_count, Agent** agents) {
  const auto address = reinterpret_cast<uint64_t>(pointer);
  const Region region = memory::find(address).value_or(Region{});
  const uint32_t size = std::min<uint32_t>(*static_cast<uint32_t*>(to), sizeof(PointerInfo));
  PointerInfo info = {};
  if (!region.is_freed && address - region.begin < region.bytes) {
    info = {size,    region.is_locked ? 2U : 1U, region.begin, region.begin, region.bytes,
            nullptr, agent_of(region.gpu),       region.flags};
  }
  info.size = size;
  std::memcpy(to, &info, size);
  if (agent_count != nullptr && agents != nullptr) {
    *agent_count = 0;
    *agents = nullptr;
  }
  return Status::success;
}

TW_HSA Status hsa_memory_copy(void* to, const void* from, size_t bytes) {
  memory::copy(to, from, bytes);
  return Status::success;
}

TW_HSA Status hsa_amd_memory_async_copy(void* to, Agent /*to_agent*/, const void* from,
                                        Agent /*from_agent*/, size_t bytes, uint32_t count,
                                        Signal* const* dependencies, Signal* completion) {
  perform_later({dependencies, count}, completion, [=] { memory::copy(to, from, bytes); });
  return Status::success;
}

TW_HSA Status hsa_amd_memory_async_copy_on_engine(void* to, Agent to_agent, const void* from,
                                                  Agent from_agent, size_t bytes, uint32_t count,
                                                  Signal* const* dependencies, Signal* completion,
                                                  uint32_t /*engine*/, bool /*is_forced*/) {
  return hsa_amd_memory_async_copy(to, to_agent, from, from_agent, bytes, count, dependencies,
                                   completion);
}

TW_HSA Status hsa_amd_memory_async_copy_rect(const void* to_block, const Triple* to_offset,
                                             const void* from_block, const Triple* from_offset,
                                             const Triple* range, Agent /*agent*/,
                                             uint32_t /*direction*/, uint32_t count,
                                             Signal* const* dependencies, Signal* completion) {
  const Pitched to = offset_by(*static_cast<const Pitched*>(to_block), *to_offset);
  const Pitched from = offset_by(*static_cast<const Pitched*>(from_block), *from_offset);
  perform_later({dependencies, count}, completion, [to, from, size = *range] {
    for (uint32_t z = 0; z < size[2]; ++z) {
      for (uint32_t y = 0; y < size[1]; ++y) {
        memory::copy(offset_by(to, {0, y, z}).base, offset_by(from, {0, y, z}).base, size[0]);
      }
    }
  });
  return Status::success;
}

TW_HSA Status hsa_amd_memory_copy_engine_status(Agent /*to*/, Agent /*from*/, uint32_t* engines) {
  return answer<uint32_t>(engines, 1);
}

TW_HSA Status hsa_amd_memory_get_preferred_copy_engine(Agent to, Agent from, uint32_t* engines) {
  return hsa_amd_memory_copy_engine_status(to, from, engines);
}

}  // namespace tw::sim::hsa
