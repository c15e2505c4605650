#include "cpu/families.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "cpu/isa/ports.h"

namespace tw::cpu {
namespace {

// Fastest first.
const std::vector<const Kernels*>& available_kernels() {
  // Never destroyed, so that ops work until the process is gone.
  static const auto* const available = [] {
    auto* found = new std::vector<const Kernels*>;
    for (const auto port : ports) {
      for (const Kernels& kernels : port()) {
        if (kernels.is_available()) {
          found->push_back(&kernels);
        }
      }
    }
    return found;
  }();
  return *available;
}

void add_once(std::vector<std::string_view>& names, std::string_view name) {
  if (std::ranges::find(names, name) == names.end()) {
    names.push_back(name);
  }
}

}  // namespace

std::string family_names() {
  std::vector<std::string_view> names;
  for (const Kernels* kernels : available_kernels()) {
    add_once(names, kernels->family());
  }
  return fmt::to_string(fmt::join(names, " "));
}

const Kernels* find_kernels(DType dtype, std::string_view name) {
  for (const Kernels* kernels : available_kernels()) {
    if (kernels->dtype == dtype && kernels->goes_by(name)) {
      return kernels;
    }
  }
  return nullptr;
}

std::string kernel_choices(DType dtype) {
  std::vector<std::string_view> names;
  for (const Kernels* kernels : available_kernels()) {
    if (kernels->dtype == dtype) {
      add_once(names, kernels->family());
      add_once(names, kernels->name);
    }
  }
  return fmt::to_string(fmt::join(names, ", "));
}

}  // namespace tw::cpu
