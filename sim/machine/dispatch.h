// One launch of a kernel.
#pragma once

#include <array>

#include "machine/code_object.h"

namespace tw::sim {

// As it lies in an HSA queue.
struct DispatchPacket {
  uint16_t header;
  uint16_t setup;
  std::array<uint16_t, 3> group_size;
  uint16_t reserved;
  std::array<uint32_t, 3> grid_size;  // in work-items
  uint32_t private_bytes;
  uint32_t shared_bytes;
  uint64_t kernel;
  uint64_t arguments;
  uint64_t more_reserved;
  uint64_t completion_signal;
};
static_assert(sizeof(DispatchPacket) == 64);

struct Dispatch {
  const DispatchPacket& packet;
  uint64_t queue;  // the address that the kernel may ask for
  uint64_t id;
  const KernelDescriptor& descriptor;
  CodeObject& code;
  Program& program;
  std::string name;
  int lanes;
  std::array<uint32_t, 3> group_counts;
  uint32_t shared_bytes;
  uint32_t private_bytes;
  bool is_traced;
  mutable std::atomic<uint64_t> grid_arrivals = 0;

  // HIP's own copies and fills, which may move bytes that nobody wrote.
  [[nodiscard]] bool is_runtime_kernel() const { return name.starts_with("__amd_rocclr_"); }
};

// Runs every work-group, on all cores. If the kernel cannot go on, the process ends.
void run_kernel(const DispatchPacket& packet, uint64_t queue, uint64_t id);

}  // namespace tw::sim
