#include "tune/tuner/job.h"

#include "core/error.h"

namespace tw::tune {

void Job::add(Problem problem) {
  const auto [place, is_new] = places_.emplace(problem.label, problems.size());
  if (!is_new) {
    problems[place->second].forks.merge(problem.forks);
  } else if (problems.size() < max_problems) {
    problems.push_back(std::move(problem));
  } else {
    fail(TW_ERROR_FORMAT, "{}: this is over the limit of {} problems", problem.origin,
         max_problems);
  }
}

}  // namespace tw::tune
