// The text that a GPU kernel is compiled from.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

namespace tw::gpu {

// How kernels are compiled, whatever the target.
inline constexpr std::array nvrtc_options = {"--std=c++20", "-default-device", "--minimal",
                                             "--ptxas-options=-v"};
inline constexpr std::array hip_options = {"-std=c++20", "-O3", "-mcode-object-version=5"};

struct SourceFile {
  const char* name;  // as it is included: "hopper/gemm.h"
  const char* text;
};

// Every file of kernels/.
std::span<const SourceFile> embedded_headers();

// One instance of a kernel template.
struct KernelSource {
  std::string name;    // of its entry point, as profilers show it
  std::string header;  // that defines the template
  std::string type;    // the instance, as C++ inside namespace tw
  // Its blocks are to run beside those of other kernels. A processor's split between shared memory
  // and L1 changes only when it is empty, so such kernels all ask for the same: the most shared
  // memory.
  bool shares_processors = false;

  // If not empty, these stand in for text() and for what it compiles to.
  std::string edited_text = {};
  std::string edited_binary = {};

  [[nodiscard]] std::string text() const;
};

// Those that its text includes, directly or not, whatever conditions stand around the directives.
std::vector<const SourceFile*> included_headers(const KernelSource& kernel);

}  // namespace tw::gpu
