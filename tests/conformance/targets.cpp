#include "conformance/targets.h"

#include "core/device.h"
#include "support/system.h"
#include "tune/resources.h"

namespace tw::test {

std::ostream& operator<<(std::ostream& stream, const Target& target) {
  std::string device = device_name(target.device);
  std::erase(device, ':');
  return stream << device << '_' << (target.family.empty() ? "default" : target.family) << '_'
                << info(target.dtype).name;
}

std::vector<Target> all_targets(const std::vector<DType>& dtypes) {
  std::vector<Target> targets;
  for (const tw_device device : tune::available_devices()) {
    // An emulator has time for the library's pick alone. tests/cpu asks for each kernel by name.
    auto families = is_emulated ? std::vector<std::string>{} : tune::kernel_families(device);
    families.emplace_back();
    for (const std::string& family : families) {
      for (const DType dtype : dtypes) {
        targets.push_back({device, family, dtype});
      }
    }
  }
  return targets;
}

std::vector<Target> cpu_targets(const std::vector<DType>& dtypes) {
  std::vector<Target> targets = all_targets(dtypes);
  std::erase_if(targets, [](const Target& target) { return target.is_gpu(); });
  return targets;
}

std::vector<Target> gpu_targets(const std::vector<DType>& dtypes) {
  std::vector<Target> targets = all_targets(dtypes);
  std::erase_if(targets, [](const Target& target) { return !target.is_gpu(); });
  return targets;
}

TEST(Conformance, RunsOnAGpu) {
  std::string reasons;
  for (const int32_t kind : {TW_CUDA, TW_HIP}) {
    if (tw_device_count(kind) > 0) {
      EXPECT_FALSE(gpu_targets({DType::f32}).empty());
      return;
    }
    reasons += std::string("\n  ") + tw_last_error();
  }
  GTEST_SKIP() << "there is no GPU, so only the CPU is checked:" << reasons;
}

}  // namespace tw::test
