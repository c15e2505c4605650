// What the conformance suite runs on: each device, under each of its kernel families and under the
// library's own pick, in each type. Test names end in all three, as in cuda0_hopper_bf16 and
// cpu_default_f32, so that --gtest_filter can choose among them.
#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "tilewright/device.h"

namespace tw::test {

struct Target {
  tw_device device;
  std::string family;  // empty: the library picks
  DType dtype;

  [[nodiscard]] bool is_gpu() const { return device.kind != TW_CPU; }
  [[nodiscard]] const char* kernel() const { return family.empty() ? nullptr : family.c_str(); }
};

std::ostream& operator<<(std::ostream& stream, const Target& target);

std::vector<Target> all_targets(const std::vector<DType>& dtypes);
std::vector<Target> cpu_targets(const std::vector<DType>& dtypes);
std::vector<Target> gpu_targets(const std::vector<DType>& dtypes);

class TargetTest : public testing::TestWithParam<Target> {
 protected:
  static DType dtype() { return GetParam().dtype; }
  static tw_device device() { return GetParam().device; }

  // On the default stream.
  static tw_context context() {
    tw_context context = tw_default_context(device());
    context.kernel = GetParam().kernel();
    return context;
  }
};

}  // namespace tw::test
