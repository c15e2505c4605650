// What --check and --stats do at each access to memory.
#pragma once

#include "machine/access.h"

namespace tw::sim {

// For lanes that lie in the window.
void watch_global(Wave& wave, const Access& access, LaneMask lanes, const Window& window);

// The addresses are still offsets into LDS, and those of `valid` are in range.
void watch_shared(Wave& wave, const Access& access, LaneMask lanes, LaneMask valid);

// Without --check this is a memory fault, and stops the kernel.
void report_bad_address(const Wave& wave, const Access& access, int lane,
                        const std::optional<Region>& nearest);

// A write that is dropped would give a wrong result, so this too may stop the kernel.
void report_outside_scratch(const Wave& wave, const Access& access, int lane);

}  // namespace tw::sim
