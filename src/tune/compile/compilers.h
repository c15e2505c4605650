// Compiles kernels to files with no GPU, and reads what the compiler says of them.
#pragma once

#include <filesystem>

#include "gpu/kernel_source.h"
#include "tune/compile/known_targets.h"

namespace tw::tune {

struct KernelFigures {
  int registers = 0;    // vector registers of a lane
  int spill_bytes = 0;  // of a lane: all the private memory that it uses
  int matrix_instructions = 0;
  std::string warnings;  // NVRTC's; clang prints its own
};

// NVRTC for NVIDIA. For AMD it is clang, since hipRTC comes only with a whole ROCm and knows only
// the GPUs of its time.
class Compiler {
 public:
  // Writes the library's headers to `out`/include. `clang` may be empty: see find_amd_clang.
  Compiler(CompileTarget target, const std::filesystem::path& out, const std::string& clang);

  // Writes source, assembly and code object to `stem` and an extension each, and the kernel's
  // entry to the cache in `out`. If an earlier run left those files as this one would, they are
  // kept. Threads may compile different kernels at once.
  [[nodiscard]] KernelFigures compile(const gpu::KernelSource& kernel,
                                      const std::string& stem) const;

 private:
  // A hash of what decides a kernel's files, and of what they now hold.
  [[nodiscard]] std::string stamp(const gpu::KernelSource& kernel, const std::string& stem) const;

  void for_nvidia(const gpu::KernelSource& kernel, const std::string& stem) const;
  void for_amd(const gpu::KernelSource& kernel, const std::string& stem) const;

  CompileTarget target_;
  std::filesystem::path out_;
  std::string clang_;
  std::string version_;
  std::string binary_kind_;
};

}  // namespace tw::tune
