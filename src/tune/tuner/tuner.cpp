#include "tune/tuner/tuner.h"

#include "core/error.h"
#include "tune/chosen_device.h"
#include "tune/text.h"
#include "tune/tuner/kernel_files.h"
#include "tune/tuner/outputs.h"
#include "tune/tuner/search.h"
#include "tune/tuner/testbed.h"

namespace tw::tune {
namespace {

void print_notes(const Job& job) {
  if (!job.idle_keys.empty()) {
    fmt::print(stderr, "note: these have no meaning here: {}\n", fmt::join(job.idle_keys, ", "));
  }
  for (const std::string& note : job.notes) {
    fmt::print(stderr, "note: {}\n", note);
  }
}

std::string about(const Problem& problem, std::string_view failure) {
  return fmt::format("{}: {}: {}", problem.origin, problem.label, failure);
}

int finish(const std::vector<std::string>& failures) {
  std::fflush(stdout);
  for (const std::string& failure : failures) {
    fmt::print(stderr, "tilewright: {}\n", failure);
  }
  return failures.empty() ? EXIT_SUCCESS : EXIT_FAILURE;
}

void print_winners(const std::vector<Winner>& winners, size_t problems) {
  constexpr std::string_view row = "{:>9} {:>13} {:>8}  {} -> {}\n";
  fmt::print(row, "time", "rate", "speed-up", "problem", "kernel");
  for (const Winner& winner : winners) {
    fmt::print(row, quantity_text(winner.seconds, "s"),
               quantity_text(winner.operations / winner.seconds, "FLOP/s"),
               fmt::format("{:.2f}", winner.untuned_seconds / winner.seconds), winner.problem,
               winner.kernel);
  }
  const double share = untuned_share(winners);
  fmt::print("{} of {} problems tuned{}\n", winners.size(), problems,
             share > 0
                 ? fmt::format("; untuned, they have {:.1f}% of this speed on average", 100 * share)
                 : "");
}

int tune_in(Worker& worker, const Job& job, const TunerOptions& options) {
  const tw_device device = chosen_device(options.device);
  const std::string device_model = describe(device).name;
  std::vector<Winner> winners;
  std::vector<std::string> failures = job.refusals;
  size_t number = 0;
  for (const Problem& problem : job.problems) {
    fmt::print(stderr, "[{}/{}] {}\n", ++number, job.problems.size(), problem.label);
    try {
      if (const std::optional<Winner> winner = search(worker, device, problem, options.timeout)) {
        winners.push_back(*winner);
      }
    } catch (const Error& error) {
      if (error.status() == TW_ERROR_FILE) {
        throw;
      }
      failures.push_back(about(problem, error.what()));
    }
  }
  keep_assemblies(worker, device);
  write_outputs(worker.folder, worker.journal, failures);
  for (const Problem& problem : job.problems) {
    for (const auto& [kernel, attempt] : worker.journal.attempts[{device_model, problem.label}]) {
      if (attempt.is_failure() && !attempt.is_of_an_edit()) {
        failures.push_back(fmt::format("{}: {}", problem.origin, failure_text(attempt)));
      }
    }
  }
  label_simulated_times(device_model);
  print_winners(winners, job.problems.size());
  return finish(failures);
}

}  // namespace

int check_job(const Job& job, const TunerOptions& options) {
  print_notes(job);
  const tw_device device = chosen_device(options.device);
  const std::string device_model = describe(device).name;
  std::vector<std::string> failures = job.refusals;
  for (const Problem& problem : job.problems) {
    std::string failure;
    try {
      failure = Testbed(device, problem, false).check("").failure;
    } catch (const Error& error) {
      failure = error.what();
    }
    fmt::print("{:<6} {}\n", failure.empty() ? "ok" : "FAILED", problem.label);
    std::fflush(stdout);
    if (!failure.empty()) {
      failures.push_back(about(problem, failure));
    }
  }
  const size_t count = job.problems.size() + job.refusals.size();
  fmt::print("{} of {} problems pass on {}\n", count - failures.size(), count, device_model);
  return finish(failures);
}

int tune_job(const Job& job, const TunerOptions& options) {
  print_notes(job);
  return Worker::supervise(options.out,
                           [&](Worker& worker) { return tune_in(worker, job, options); });
}

}  // namespace tw::tune
