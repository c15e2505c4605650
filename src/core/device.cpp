#include "core/device.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/text.h"

namespace tw {
namespace {

constexpr std::array<std::string_view, 3> kind_names = {"cpu", "cuda", "hip"};

}  // namespace

std::string device_name(tw_device device) {
  if (device == cpu_device) {
    return "cpu";
  }
  if (device.kind < 0 || device.kind >= std::ssize(kind_names)) {
    return fmt::format("a device of unknown kind {}", device.kind);
  }
  return fmt::format("{}:{}", kind_names[device.kind], device.index);
}

tw_device parse_device(std::string_view name) {
  const size_t colon = name.find(':');
  const auto kind = std::ranges::find(kind_names, lower_case(name.substr(0, colon)));
  const int index =
      colon == std::string_view::npos ? 0 : parse_integer(name.substr(colon + 1)).value_or(-1);
  if (kind == kind_names.end() || index < 0) {
    fail(TW_ERROR_ARGUMENT, "unknown device '{}'; expected cpu, cuda[:N] or hip[:N]", name);
  }
  return {static_cast<int32_t>(kind - kind_names.begin()), index};
}

}  // namespace tw
