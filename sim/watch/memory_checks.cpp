#include "watch/memory_checks.h"

#include <algorithm>

#include "base/failure.h"
#include "base/settings.h"
#include "watch/marks.h"
#include "watch/report.h"

namespace tw::sim {
namespace {

constexpr const char* written_by_other = "which another wave wrote with no barrier between";
constexpr const char* read_by_other = "which another wave read with no barrier between";

std::string describe(Use use, int bytes) {
  constexpr std::array names = {"read", "write", "atomic update"};
  return formatted("{} of {} bytes", names[static_cast<int>(use)], bytes);
}

std::string describe(const Access& access) {
  return describe(access.use, access.bytes);
}

std::string describe_outside(const Access& access, int lane, const char* segment, uint32_t size) {
  return formatted("{} at offset {} of the kernel's {} bytes of {}", describe(access),
                   static_cast<int32_t>(access.addresses[lane]), size, segment);
}

// Calls `body` with the size as a constant, if it is one that vector instructions have.
template <class Body>
void with_size(int bytes, Body body) {
  switch (bytes) {
    case 2:
      return body(std::integral_constant<size_t, 2>{});
    case 4:
      return body(std::integral_constant<size_t, 4>{});
    case 8:
      return body(std::integral_constant<size_t, 8>{});
    case 16:
      return body(std::integral_constant<size_t, 16>{});
    default:
      return body(static_cast<size_t>(bytes));
  }
}

[[gnu::noinline]] SuspectLoad& suspect(Wave& wave, const Access& access, int lane, uint64_t offset,
                                       uint64_t allocation_bytes) {
  std::shared_ptr<SuspectLoad>& load = start_marking(wave).arriving;
  if (!load) {
    load = std::make_shared<SuspectLoad>(
        SuspectLoad{wave.current, access.use, access.bytes, allocation_bytes});
  }
  load->lanes |= LaneMask{1} << lane;
  load->offsets[lane] = offset;
  return *load;
}

// Compilers copy padding and widen loads, so one written byte is enough to make a read right.
void check_written(Wave& wave, const Access& access, LaneMask lanes, const Window& window) {
  const auto flags = [&](int lane) {
    return window.written + (access.addresses[lane] - window.begin);
  };
  if (access.use != Use::write) {
    for_each_lane(lanes, [&](int lane) {
      if (*flags(lane) == 0 && std::memchr(flags(lane), 1, access.bytes) == nullptr &&
          !wave.group->dispatch.is_runtime_kernel()) {
        suspect(wave, access, lane, flags(lane) - window.written, window.bytes);
      }
    });
  }
  if (access.use != Use::read) {
    with_size(access.bytes, [&](auto bytes) {
      for_each_lane(lanes, [&](int lane) { std::memset(flags(lane), 1, bytes); });
    });
  }
}

// LDS serves at once as many consecutive lanes as can fill its banks. Each further word that they
// want from one bank costs a cycle.
int bank_conflicts(const Wave& wave, const Access& access, LaneMask lanes) {
  const int banks = settings().target.chip == Chip::gfx950 ? 64 : 32;
  const int words = (access.bytes + 3) / 4;
  const int lanes_at_once = banks / static_cast<int>(std::bit_ceil<unsigned>(words));
  int conflicts = 0;
  for (int first = 0; first < wave.lanes; first += lanes_at_once) {
    std::array<uint32_t, 64> wanted = {};
    std::array<int, 64> depths = {};
    auto end = wanted.begin();
    for_each_lane(lanes & ~LaneMask{0} >> (64 - lanes_at_once) << first, [&](int lane) {
      for (int index = 0; index < words; ++index) {
        const uint32_t word = static_cast<uint32_t>(access.addresses[lane]) / 4 + index;
        if (std::find(wanted.begin(), end, word) == end) {
          *end++ = word;
          ++depths[word % banks];
        }
      }
    });
    conflicts += std::max(std::ranges::max(depths) - 1, 0);
  }
  return conflicts;
}

void count_bytes(Statistics::Traffic& traffic, const Access& access, LaneMask lanes) {
  const uint64_t bytes = access.bytes * std::popcount(lanes);
  traffic.read += access.use == Use::write ? 0 : bytes;
  traffic.written += access.use == Use::read ? 0 : bytes;
}

// Waves that all store the same value do not race.
bool changes_nothing(const Wave& wave, const Access& access, int lane, uint32_t offset) {
  std::array<uint32_t, 4> data = {};
  for (int word = 0; 4 * word < access.bytes; ++word) {
    data[word] = access.data[word][lane];
  }
  return std::memcmp(data.data(), &wave.group->shared[offset], access.bytes) == 0;
}

[[gnu::noinline]] void explain(Wave& wave, const Access& access, int lane) {
  SharedShadow& shadow = wave.group->shadow;
  const auto offset = static_cast<uint32_t>(access.addresses[lane]);
  const SharedShadow::Past past = shadow.view(wave.index).past(offset, access.bytes);
  if (access.use == Use::read || (access.use == Use::atomic && !past.has_other_writer)) {
    suspect(wave, access, lane, offset, 0).racing_lanes |= LaneMask{past.has_other_writer} << lane;
  } else if (access.use == Use::write && past.was_written &&
             changes_nothing(wave, access, lane, offset)) {
    shadow.forget_writers(offset, access.bytes);
  } else if (is_new_report(wave, "LDS race")) {
    report(wave, "LDS race",
           formatted("{} at LDS offset {}, {}", describe(access), offset,
                     past.has_other_writer ? written_by_other : read_by_other),
           lane);
  }
}

template <Use use, class Size>
void check_shared(Wave& wave, const Access& access, LaneMask lanes, Size bytes) {
  const SharedShadow::View shadow = wave.group->shadow.view(wave.index);
  for_each_lane(lanes, [&](int lane) {
    const auto offset = static_cast<uint32_t>(access.addresses[lane]);
    const SharedShadow::Past past = shadow.past(offset, bytes);
    if (past.has_other_writer || (use == Use::write ? past.has_other_reader : !past.was_written)) {
      explain(wave, access, lane);
    }
    // Atomic updates race neither with each other nor with the read that starts a retry loop.
    if (use == Use::read) {
      shadow.note_read(offset, bytes);
    } else if (use == Use::write) {
      shadow.note_write(offset, bytes);
    } else {
      shadow.note_update(offset, bytes);
    }
  });
}

}  // namespace

void watch_global(Wave& wave, const Access& access, LaneMask lanes, const Window& window) {
  count_bytes(wave.group->statistics.global, access, lanes);
  if (window.written != nullptr) {
    check_written(wave, access, lanes, window);
  }
}

void watch_shared(Wave& wave, const Access& access, LaneMask lanes, LaneMask valid) {
  WorkGroup& group = *wave.group;
  if (group.is_counted) {
    count_bytes(group.statistics.shared, access, valid);
    group.statistics.bank_conflicts += bank_conflicts(wave, access, valid);
  }
  if (!group.is_checked) {
    return;
  }
  // AMD's GEMM kernels read this address on purpose, as a quick way to zero registers.
  constexpr uint32_t source_of_zeros = 0xf00000;
  for_each_lane(lanes & ~valid, [&](int lane) {
    if ((access.use != Use::read || access.addresses[lane] != source_of_zeros) &&
        is_new_report(wave, "out of bounds")) {
      report(wave, "out of bounds",
             describe_outside(access, lane, "LDS", group.dispatch.shared_bytes), lane);
    }
  });
  with_size(access.bytes, [&](auto bytes) {
    if (access.use == Use::read) {
      check_shared<Use::read>(wave, access, valid, bytes);
    } else if (access.use == Use::write) {
      check_shared<Use::write>(wave, access, valid, bytes);
    } else {
      check_shared<Use::atomic>(wave, access, valid, bytes);
    }
  });
}

void report_bad_address(const Wave& wave, const Access& access, int lane,
                        const std::optional<Region>& nearest) {
  const uint64_t address = access.addresses[lane];
  const char* kind = nearest && nearest->is_freed ? "use after free" : "out of bounds";
  const auto detail = [&] {
    if (!nearest) {
      return formatted("{} at {:#x}, which is in no allocation", describe(access), address);
    }
    return formatted("{} at offset {} of an allocation of {} bytes", describe(access),
                     static_cast<int64_t>(address - nearest->begin), nearest->bytes);
  };
  if (!wave.group->is_checked || !nearest) {
    stop_kernel(wave, formatted("{}: {}", kind, detail()), lane);
  }
  if (is_new_report(wave, kind)) {
    report(wave, kind, detail(), lane);
  }
}

void report_outside_scratch(const Wave& wave, const Access& access, int lane) {
  const Dispatch& dispatch = wave.group->dispatch;
  const std::string detail = describe_outside(access, lane, "scratch", dispatch.private_bytes);
  if (access.use != Use::read && dispatch.descriptor.has_dynamic_stack()) {
    stop_kernel(wave, formatted("stack overflow: {} (hipLimitStackSize sets that)", detail), lane);
  }
  if (wave.group->is_checked) {
    report(wave, "out of bounds", detail, lane);
  } else if (access.use != Use::read) {
    stop_kernel(wave, "out of bounds: " + detail, lane);
  }
}

void report_suspect_load(const Wave& wave, const SuspectLoad& load, int lane, const char* use) {
  // The value may have come from another lane.
  lane = has_lane(load.lanes, lane) ? lane : std::countr_zero(load.lanes);
  const bool is_race = has_lane(load.racing_lanes, lane);
  const char* kind = is_race ? "LDS race" : "uninitialised read";
  if (!is_new_report(wave, kind, load.instruction)) {
    return;
  }
  const std::string place = load.allocation_bytes == 0
                                ? formatted("LDS offset {}", load.offsets[lane])
                                : formatted("offset {} of an allocation of {} bytes",
                                            load.offsets[lane], load.allocation_bytes);
  report(wave, kind,
         formatted("{} at {}, {}; the value {}", describe(load.use, load.bytes), place,
                   is_race ? written_by_other : "where nothing was written", use),
         lane, load.instruction);
}

}  // namespace tw::sim
