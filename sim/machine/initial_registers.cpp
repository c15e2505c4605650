// A wave's first state, as LLVM's "User Guide for AMDGPU Backend" lays it down.
#include "base/failure.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "machine/work_group.h"

namespace tw::sim {
namespace {

// Gives the number of bytes to skip at the kernel's entry.
int set_user_registers(Wave& wave) {
  const Dispatch& dispatch = wave.group->dispatch;
  const auto scratch = reinterpret_cast<uint64_t>(wave.scratch.data());
  constexpr uint64_t swizzled = uint64_t{1} << 63;
  constexpr uint64_t adds_lane = uint64_t{1} << 55;
  uint32_t* next = wave.scalars.data();
  const auto push = [&](int property, uint64_t value, int words) {
    if (has_bit(dispatch.descriptor.properties, property)) {
      std::memcpy(next, &value, 4 * words);
      next += words;
    }
  };
  push(0, scratch | swizzled, 2);
  push(0, adds_lane | ~0U, 2);
  push(1, reinterpret_cast<uint64_t>(&dispatch.packet), 2);
  push(2, dispatch.queue, 2);
  push(3, dispatch.packet.arguments, 2);
  push(4, dispatch.id, 2);
  push(5, scratch, 2);
  push(6, dispatch.private_bytes, 1);

  const uint32_t preloaded = field(dispatch.descriptor.preload, 0, 7);
  const uint64_t first = dispatch.packet.arguments + 4 * field(dispatch.descriptor.preload, 7, 9);
  if (preloaded == 0) {
    return 0;
  }
  if (preloaded > 32 || dispatch.packet.arguments == 0) {
    stop("the kernel's descriptor asks for {} words of arguments in registers", preloaded);
  }
  std::memcpy(next, reinterpret_cast<const void*>(first), 4 * preloaded);
  // The code before this loads the same arguments where the firmware does not.
  return 256;
}

void set_system_registers(Wave& wave, int wave_count) {
  const WorkGroup& group = *wave.group;
  const uint32_t resources = group.dispatch.descriptor.resources_2;
  uint32_t* next = &wave.scalars[field(resources, 1, 5)];
  for (int axis = 0; axis < 3; ++axis) {
    if (has_bit(resources, 7 + axis)) {
      *next++ = group.id[axis];
    }
  }
  if (has_bit(resources, 10)) {
    *next = (wave.index == 0 ? 1U << 31 : 0) | wave.index << 20 | wave_count;
  }
  if (settings().target.generation == 12) {
    uint32_t* temporaries = &wave.scalars[reg::trap_temporaries];
    temporaries[7] = group.id[1] | group.id[2] << 16;
    temporaries[8] = wave.index << 25;
    temporaries[9] = group.id[0];
  }
}

}  // namespace

void initialize_registers(Wave& wave, int wave_count) {
  const Dispatch& dispatch = wave.group->dispatch;
  const KernelDescriptor& descriptor = dispatch.descriptor;
  const int skipped = set_user_registers(wave);
  set_system_registers(wave, wave_count);

  const uint32_t axes = low_bits(10 * (static_cast<int>(field(descriptor.resources_2, 11, 2)) + 1));
  for (int lane = 0; lane < wave.lanes; ++lane) {
    const auto [x, y, z] = wave.group->work_item(wave, lane);
    wave.vectors[0][lane] = (x | y << 10 | z << 20) & axes;
  }
  const uint32_t resources = descriptor.resources_1;
  const bool clamps_nan = settings().target.generation == 12 || has_bit(resources, 21);
  wave.mode = field(resources, 12, 8) | (clamps_nan ? 1U << mode::clamps_nan : 0) |
              field(resources, 23, 1) << mode::ieee |
              field(resources, 26, 1) << mode::saturates_f16;
  wave.scc = false;
  wave.next = &dispatch.program.at(dispatch.packet.kernel + descriptor.entry_offset + skipped);
}

}  // namespace tw::sim
