// The tuner's commands. Each prints results on stdout, and progress and failures on stderr, and
// returns an exit status.
#pragma once

#include "tune/tuner/job.h"

namespace tw::tune {

struct TunerOptions {
  std::string device;  // empty: a GPU, if there is one
  std::filesystem::path out;
  double timeout = 30;  // seconds for a candidate, before any allowance for its size

  // For rebuild. With no assembler, NVIDIA's driver takes the PTX, and ROCm's clang AMD's assembly.
  std::string assembler;
  std::vector<std::string> assembler_arguments;
  std::vector<std::string> linker_arguments;
};

// Checks the library's pick on each problem.
int check_job(const Job& job, const TunerOptions& options);

int tune_job(const Job& job, const TunerOptions& options);

// Assembles, checks and times the kernels in `out` that have been edited.
int rebuild(const TunerOptions& options);

}  // namespace tw::tune
