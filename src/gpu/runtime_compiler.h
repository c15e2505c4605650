// NVRTC or hipRTC: the same calls under other names.
#pragma once

#include "gpu/kernel_source.h"
#include "gpu/shared_library.h"
#include "tilewright/device.h"

namespace tw::gpu {

struct Compiled {
  std::string binary;
  std::string log;  // registers, spills and warnings
  std::string ptx;  // from NVRTC
};

struct RuntimeCompiler {
  using Program = void*;

  // `target` serves only the message if it fails.
  [[nodiscard]] Compiled compile(const KernelSource& kernel, const std::string& target,
                                 const std::vector<const char*>& options) const;

  [[nodiscard]] SharedLibrary::Symbol either(const char* cuda, const char* hip) const {
    return library[kind == TW_CUDA ? cuda : hip];
  }

  tw_device_kind kind;
  SharedLibrary library;

  int (*version)(int*, int*) = either("nvrtcVersion", "hiprtcVersion");
  int (*create)(Program*, const char*, const char*, int, const char* const*,
                const char* const*) = either("nvrtcCreateProgram", "hiprtcCreateProgram");
  int (*destroy)(Program*) = either("nvrtcDestroyProgram", "hiprtcDestroyProgram");
  int (*run)(Program, int, const char* const*) = either("nvrtcCompileProgram",
                                                        "hiprtcCompileProgram");
  int (*log_size)(Program, size_t*) = either("nvrtcGetProgramLogSize", "hiprtcGetProgramLogSize");
  int (*log)(Program, char*) = either("nvrtcGetProgramLog", "hiprtcGetProgramLog");
  int (*binary_size)(Program, size_t*) = either("nvrtcGetCUBINSize", "hiprtcGetCodeSize");
  int (*binary)(Program, char*) = either("nvrtcGetCUBIN", "hiprtcGetCode");
  const char* (*error_text)(int) = either("nvrtcGetErrorString", "hiprtcGetErrorString");
};

}  // namespace tw::gpu
