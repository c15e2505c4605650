#include "base/simd.h"

#include <cstdlib>
#include <string_view>

namespace tw::sim {
namespace {

Simd find_simd() {
#if defined(__x86_64__)
  const char* variable = std::getenv("TILEWRIGHT_SIM_SIMD");
  const std::string_view limit = variable == nullptr ? "" : variable;
  if (limit != "baseline" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    const bool has_avx512 =
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return has_avx512 && limit != "avx2" ? Simd::avx512 : Simd::avx2;
  }
#endif
  return Simd::baseline;
}

}  // namespace

Simd host_simd() {
  static const Simd simd = find_simd();
  return simd;
}

}  // namespace tw::sim
