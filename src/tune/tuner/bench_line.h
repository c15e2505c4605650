// A hipblaslt-bench command line, as hipBLASLt logs one for each call.
#pragma once

#include "tune/tuner/blas_problem.h"

namespace tw::tune {

// `arguments` follow the program's name. Fails with TW_ERROR_TYPE on an option that asks for what
// the library lacks, and with TW_ERROR_FORMAT on a bad value.
BlasProblem read_bench_line(std::string_view arguments, Job& job);

}  // namespace tw::tune
