#include "machine/access.h"

#include "base/failure.h"
#include "watch/memory_checks.h"

namespace tw::sim {
namespace {

bool holds(const Window& window, uint64_t address, uint64_t bytes) {
  return bytes <= window.bytes && address - window.begin <= window.bytes - bytes;
}

[[gnu::noinline]] const Window* open_window(Wave& wave, const Access& access, int lane) {
  WorkGroup& group = *wave.group;
  const uint64_t address = access.addresses[lane];
  const std::optional<Region> region = memory::find(address);
  if (region && !region->is_freed) {
    const uint64_t margin = group.is_checked ? 0 : region->margin;
    const Window window = {region->begin - margin, region->bytes + 2 * margin, region->written};
    if (holds(window, address, access.bytes)) {
      return &(group.windows[group.next_window++ % group.windows.size()] = window);
    }
  }
  report_bad_address(wave, access, lane, region);
  return nullptr;
}

const Window* find_window(Wave& wave, const Access& access, int lane) {
  for (const Window& window : wave.group->windows) {
    if (holds(window, access.addresses[lane], access.bytes)) {
      return &window;
    }
  }
  return open_window(wave, access, lane);
}

bool is_watched(const Wave& wave) {
  return wave.group->is_checked || wave.group->is_counted;
}

// One test serves all the lanes that lie in the same region.
LaneMask resolve_global(Wave& wave, Access& access, LaneMask lanes) {
  LaneMask valid = 0;
  while (lanes != 0) {
    const Window* window = find_window(wave, access, std::countr_zero(lanes));
    if (window == nullptr) {
      lanes &= lanes - 1;
      continue;
    }
    const uint64_t begin = window->begin;
    const uint64_t last = window->bytes - access.bytes;
    const LaneMask inside = lanes & lanes_where(wave.lanes, [&](long lane) {
                              return access.addresses[lane] - begin <= last;
                            });
    if (is_watched(wave)) {
      watch_global(wave, access, inside, *window);
    }
    valid |= inside;
    lanes &= ~inside;
  }
  return valid;
}

// The lanes whose address's low half, as an offset, leaves room for the access in `size` bytes.
LaneMask lanes_within(const Wave& wave, const Access& access, uint32_t size) {
  const uint32_t bytes = access.bytes;
  return size < bytes ? 0 : lanes_where(wave.lanes, [&](long lane) {
    return static_cast<uint32_t>(access.addresses[lane]) <= size - bytes;
  });
}

void rebase(const Wave& wave, Access& access, LaneMask lanes, const char* base, uint64_t stride) {
  for_lanes(wave.lanes, lanes, [&](long lane, uint64_t is_chosen) {
    const uint64_t address = access.addresses[lane];
    const uint64_t host = reinterpret_cast<uint64_t>(base) + lane * stride + (address & ~0U);
    access.addresses[lane] = address ^ ((address ^ host) & (0 - is_chosen));
  });
}

// The hardware ignores an access past the end of LDS, and some vendor kernels count on that.
LaneMask resolve_shared(Wave& wave, Access& access, LaneMask lanes) {
  const LaneMask valid = lanes & lanes_within(wave, access, wave.group->usable_shared_bytes);
  if (is_watched(wave)) {
    watch_shared(wave, access, lanes, valid);
  }
  rebase(wave, access, valid, wave.group->shared.data(), 0);
  return valid;
}

LaneMask resolve_scratch(Wave& wave, Access& access, LaneMask lanes) {
  const uint32_t size = wave.group->dispatch.private_bytes;
  const LaneMask valid = lanes & lanes_within(wave, access, size);
  if (valid != lanes) {
    report_outside_scratch(wave, access, std::countr_zero(lanes & ~valid));
  }
  rebase(wave, access, valid, wave.scratch.data(), size);
  return valid;
}

LaneMask resolve_flat(Wave& wave, Access& access, LaneMask lanes) {
  const auto in_aperture = [&](uint32_t aperture) {
    return lanes & lanes_where(wave.lanes,
                               [&](long lane) { return access.addresses[lane] >> 32 == aperture; });
  };
  const LaneMask shared = in_aperture(shared_aperture);
  const LaneMask scratch = in_aperture(private_aperture);
  LaneMask valid = resolvers().global(wave, access, lanes & ~shared & ~scratch);
  valid |= shared == 0 ? 0 : resolvers().shared(wave, access, shared);
  valid |= scratch == 0 ? 0 : resolvers().scratch(wave, access, scratch);
  return valid;
}

}  // namespace

const Resolvers& resolvers() {
  static const Resolvers best = {vectorized<resolve_global>(), vectorized<resolve_shared>(),
                                 vectorized<resolve_scratch>(), vectorized<resolve_flat>()};
  return best;
}

bool resolve_scalar(Wave& wave, uint64_t address, int bytes, Use use) {
  // Reports then name a work-item that is active.
  const int lane = std::countr_zero(wave.exec()) % max_lanes;
  Access access;
  access.addresses[lane] = address;
  access.use = use;
  // Compilers round the size of a scalar load up, so only its start must be in bounds.
  access.bytes = use == Use::read ? 1 : bytes;
  const Window* window = find_window(wave, access, lane);
  if (window == nullptr) {
    return false;
  }
  access.bytes = std::min<uint64_t>(bytes, window->begin + window->bytes - address);
  if (is_watched(wave)) {
    watch_global(wave, access, LaneMask{1} << lane, *window);
  }
  if (wave.spin.wants_accesses()) {
    wave.spin.note_access(wave, access, LaneMask{1} << lane, use == Use::atomic);
  }
  return true;
}

}  // namespace tw::sim
