// Picks among the ports that this machine can run.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cpu/kernels.h"

namespace tw::cpu {

// Separated by spaces, fastest first.
std::string family_names();

// The fastest kernels for a type that go by `name`, or null. The name is a family, a full
// Kernels::name, or empty for any.
const Kernels* find_kernels(DType dtype, std::string_view name);

// The names that find_kernels knows for a type, separated by commas.
std::string kernel_choices(DType dtype);

// What context.kernel asks for. A whole name is a Kernels::name and a loop: "avx512 bf16 tiled".
struct Request {
  std::string_view text;
  std::string_view name;       // without the loop
  std::optional<size_t> loop;  // its place in `loop_names`

  Request(std::string_view kernel, std::span<const std::string_view> loop_names);

  // Fails if there are none.
  [[nodiscard]] const Kernels& kernels_for(DType dtype) const;
};

// Valid until this thread asks again.
const char* full_name(const Kernels& kernels, std::string_view loop);

}  // namespace tw::cpu
