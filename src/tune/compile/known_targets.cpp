#include "tune/compile/known_targets.h"

#include <array>

#include "core/error.h"
#include "core/text.h"

namespace tw::tune {
namespace {

struct Known {
  const char* name;
  int lanes;
  int processors;  // as the driver counts them: on RDNA, pairs of compute units
  int shared_kib;
  bool has_xnack = false;
};

constexpr std::array known_targets = {
    Known{"gfx900", 64, 64, 64, true},  Known{"gfx906", 64, 60, 64, true},
    Known{"gfx908", 64, 120, 64, true}, Known{"gfx90a", 64, 104, 64, true},
    Known{"gfx942", 64, 304, 64, true}, Known{"gfx950", 64, 256, 160, true},
    Known{"gfx1010", 32, 20, 64, true}, Known{"gfx1011", 32, 18, 64, true},
    Known{"gfx1012", 32, 11, 64, true}, Known{"gfx1030", 32, 40, 64},
    Known{"gfx1100", 32, 48, 64},       Known{"gfx1101", 32, 30, 64},
    Known{"gfx1102", 32, 16, 64},       Known{"gfx1200", 32, 16, 64},
    Known{"gfx1201", 32, 32, 64},       Known{"gfx1250", 32, 256, 320},
    Known{"sm_80", 32, 108, 163},       Known{"sm_86", 32, 82, 99},
    Known{"sm_89", 32, 128, 99},        Known{"sm_90a", 32, 132, 227},
    Known{"sm_100", 32, 148, 227},      Known{"sm_120", 32, 170, 99},
};

}  // namespace

std::vector<std::string> known_target_names() {
  std::vector<std::string> names;
  names.reserve(known_targets.size());
  for (const Known& known : known_targets) {
    names.emplace_back(known.name);
  }
  return names;
}

CompileTarget parse_target(std::string_view name) {
  const std::string wanted = lower_case(name);
  std::vector<const char*> with_xnack;
  for (const Known& known : known_targets) {
    for (const std::string feature : {"", ":xnack+", ":xnack-"}) {
      if (wanted == known.name + feature && (feature.empty() || known.has_xnack)) {
        return {{known.name, known.lanes, known.processors, known.shared_kib * 1024}, feature};
      }
    }
    if (known.has_xnack) {
      with_xnack.push_back(known.name);
    }
  }
  fail(TW_ERROR_ARGUMENT,
       "the target is {:?}; expected one of {}; :xnack+ or :xnack- may follow {}", name,
       fmt::join(known_target_names(), ", "), fmt::join(with_xnack, ", "));
}

}  // namespace tw::tune
