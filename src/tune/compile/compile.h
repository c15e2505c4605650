// The work of `tilewright compile`.
#pragma once

#include "tune/compile/compilers.h"
#include "tune/compile/recorder.h"

namespace tw::tune {

struct CompileOptions {
  std::string target;
  std::filesystem::path out = {};
  std::vector<std::string> ops = {};    // none: all, unless there is a model
  std::vector<std::string> types = {};  // none: all
  std::filesystem::path model = {};
  int processors = 0;  // 0: those of a common model
  int sample = 0;      // not 0: at most so many kernels of each op, evenly spread
  std::string clang = {};
};

struct KernelReport {
  std::string op;
  LaunchedKernel kernel;
  std::string file = {};  // under `out`, less the extension
  KernelFigures figures = {};
  std::string failure = {};
};

// A kernel that several ops use is listed under the first.
std::vector<KernelReport> list_kernels(const CompileOptions& options);

// Compiles those in parallel, and calls on_done(how many are done, of how many) after each.
std::vector<KernelReport> compile_kernels(const CompileOptions& options,
                                          const std::function<void(size_t, size_t)>& on_done = {});

}  // namespace tw::tune
