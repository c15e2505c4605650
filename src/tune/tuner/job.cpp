#include "tune/tuner/job.h"

#include "core/error.h"

namespace tw::tune {

void Job::add(Problem problem) {
  const MatmulCase& matmul = problem.matmul;
  count_pieces(problem.forks.size() + matmul.group_ends.size() + matmul.group_rows.size(),
               problem.origin);
  const auto [place, is_new] = places_.emplace(problem.label, problems.size());
  if (is_new) {
    problems.push_back(std::move(problem));
  } else {
    problems[place->second].forks.merge(problem.forks);
  }
}

void Job::count_sizes(size_t count, std::string_view origin) {
  sizes_ += count;
  if (sizes_ > max_sizes) {
    fail(TW_ERROR_FORMAT, "{}: this is over the limit of 100,000 sizes", origin);
  }
}

void Job::count_pieces(size_t count, std::string_view origin) {
  pieces_ += count;
  if (pieces_ > max_pieces) {
    fail(TW_ERROR_FORMAT, "{}: this is over the limit of two million forks and groups", origin);
  }
}

void Job::unless_refused(const std::function<void()>& read) {
  try {
    read();
  } catch (const Error& error) {
    if (error.status() != TW_ERROR_TYPE) {
      throw;
    }
    if (refused_.insert(error.what()).second) {
      refusals.emplace_back(error.what());
    }
  }
}

}  // namespace tw::tune
