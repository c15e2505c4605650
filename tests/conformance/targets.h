// What the conformance suite runs on: each device, under each of its kernel families and under the
// library's own pick, in each type. Test names end in all three, as in cuda0_hopper_bf16 and
// cpu_default_f32, so that --gtest_filter can choose among them.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <ostream>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "tilewright/device.h"
#include "tune/operand.h"

namespace tw::test {

// Lines that start on 16-byte boundaries whatever their length, which vector loads and TMA can
// read in place; and lines that start anywhere, which they cannot.
inline constexpr tune::Layout aligned = {.alignment = 16};
inline constexpr tune::Layout unaligned = {.padding = 1, .offset = 1};

struct Target {
  tw_device device;
  std::string family;  // empty: the library picks
  DType dtype;

  [[nodiscard]] bool is_gpu() const { return device.kind != TW_CPU; }
  [[nodiscard]] const char* kernel() const { return family.empty() ? nullptr : family.c_str(); }

  // On the default stream.
  [[nodiscard]] tw_context context() const {
    tw_context context = tw_default_context(device);
    context.kernel = kernel();
    return context;
  }
};

std::ostream& operator<<(std::ostream& stream, const Target& target);

// Names the tests of targets that ask for a kernel by its whole name, which has spaces.
struct TargetName {
  std::string operator()(const auto& test) const {
    std::string name = testing::PrintToString(test.param);
    std::ranges::replace(name, ' ', '_');
    return name;
  }
};

std::vector<Target> all_targets(const std::vector<DType>& dtypes);
std::vector<Target> cpu_targets(const std::vector<DType>& dtypes);
std::vector<Target> gpu_targets(const std::vector<DType>& dtypes);

class TargetTest : public testing::TestWithParam<Target> {
 protected:
  static DType dtype() { return GetParam().dtype; }
  static tw_device device() { return GetParam().device; }
  static tw_context context() { return GetParam().context(); }
};

}  // namespace tw::test
