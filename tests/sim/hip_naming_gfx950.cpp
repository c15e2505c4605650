// A HIP runtime that is another in all but the name of the GPU. conda-forge's is older than gfx950
// and must take it for a gfx942, whose FP8 is not the same, so the library has to hear the truth.
#include <dlfcn.h>

// NOLINTNEXTLINE(readability-identifier-naming): it is HIP's name
extern "C" int hipGetDevicePropertiesR0600(char* properties, int device) {
  constexpr int offset_of_target = 1160;
  const auto real = reinterpret_cast<int (*)(char*, int)>(dlsym(RTLD_NEXT, __func__));
  const int result = real(properties, device);
  __builtin_memcpy(properties + offset_of_target, "gfx950", 6);  // its features follow
  return result;
}
