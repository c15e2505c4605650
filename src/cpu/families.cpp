#include "cpu/families.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "core/dtype.h"
#include "core/error.h"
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

Request::Request(std::string_view kernel, std::span<const std::string_view> loop_names)
    : text(kernel), name(kernel) {
  const size_t space = kernel.rfind(' ');
  if (space != std::string_view::npos && space > 0) {
    const auto known = std::ranges::find(loop_names, kernel.substr(space + 1));
    if (known != loop_names.end()) {
      name = kernel.substr(0, space);
      loop = known - loop_names.begin();
    }
  }
}

const Kernels& Request::kernels_for(DType dtype) const {
  const Kernels* kernels = find_kernels(dtype, name);
  if (kernels == nullptr) {
    fail(TW_ERROR_ARGUMENT, "context.kernel is \"{}\"; for {} on this CPU, expected one of: {}",
         text, info(dtype).name, kernel_choices(dtype));
  }
  return *kernels;
}

const char* full_name(const Kernels& kernels, std::string_view loop) {
  thread_local std::array<char, 64> text;
  char* end = std::ranges::copy(kernels.name, text.data()).out;
  *end++ = ' ';
  *std::ranges::copy(loop, end).out = '\0';
  return text.data();
}

}  // namespace tw::cpu
