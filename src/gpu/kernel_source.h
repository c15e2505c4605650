// The text that a GPU kernel is compiled from.
#pragma once

#include <span>
#include <string>

namespace tw::gpu {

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

  [[nodiscard]] std::string text() const;
};

}  // namespace tw::gpu
