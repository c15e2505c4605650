// The parts of a TensileLite config.
#pragma once

#include "tune/tuner/blas_problem.h"
#include "tune/tuner/yaml.h"

namespace tw::tune {

// What all problems of a ProblemType share. Sizes, bias and activation come with each size group.
BlasProblem read_problem_type(const Yaml& type, const Yaml& globals, Job& job);

// A code such as "H", or "F8B8", which is one type for A and another for B.
std::array<DType, 2> read_type_code(const Yaml& code);

// `problem` in each size of a ProblemSizes list that the library takes.
std::vector<BlasProblem> read_sizes(const Yaml& sizes, const BlasProblem& problem, bool is_batched,
                                    Job& job);

// The different forks of a size group, in the axes of the transposed product.
std::set<Fork> read_forks(const Yaml& group, Job& job);

}  // namespace tw::tune
