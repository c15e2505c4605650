#include "tune/tuner/job.h"

#include <algorithm>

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

void Job::unless_refused(const std::function<void()>& read) {
  try {
    read();
  } catch (const Error& error) {
    if (error.status() != TW_ERROR_TYPE) {
      throw;
    }
    if (std::ranges::count(refusals, error.what()) == 0) {
      refusals.emplace_back(error.what());
    }
  }
}

}  // namespace tw::tune
