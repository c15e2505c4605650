#include "tune/tuner/outputs.h"

#include "core/error.h"
#include "core/whole_file.h"
#include "select/tuned_picks.h"

namespace tw::tune {
namespace {

// A spreadsheet would take text that starts with one of these signs for a formula.
std::string cell(std::string_view text) {
  std::string quoted = text.find_first_of("=+-@") == 0 ? "\"'" : "\"";
  for (const char letter : text) {
    quoted.append(letter == '"' ? 2 : 1, letter);
  }
  return quoted + '"';
}

std::string picks_text(const Journal& journal) {
  select::TunedPicks picks;
  // Problems that differ only in alpha, say, share a pick. An edited kernel then goes first.
  for (const bool is_edited : {false, true}) {
    for (const auto& [place, winner] : journal.winners) {
      if (winner.edit.empty() != is_edited) {
        picks.add(winner.device, select::MatmulKey::parse(winner.key),
                  fmt::format("{}{}{}", winner.kernel, is_edited ? select::edit_marker : "",
                              winner.edit));
      }
    }
  }
  return picks.text();
}

}  // namespace

void write_outputs(const std::filesystem::path& folder, const Journal& journal,
                   const std::vector<std::string>& problems) {
  write_whole_file(folder / select::TunedPicks::file_name, picks_text(journal));
  write_whole_file(folder / "timings.csv", timings_csv(journal));
  write_whole_file(folder / "report.html", report_html(journal, problems));
}

std::string timings_csv(const Journal& journal) {
  std::string csv =
      "device,origin,problem,kernel,outcome,microseconds,gflops,untuned,winner,detail\n";
  for (const auto& [place, attempts] : journal.attempts) {
    const auto found = journal.winners.find(place);
    const Winner winner = found != journal.winners.end() ? found->second : Winner{};
    for (const auto& [kernel, attempt] : attempts) {
      const std::string figures = attempt.seconds > 0
                                      ? fmt::format("{:.3f},{:.1f}", attempt.seconds * 1e6,
                                                    winner.operations / attempt.seconds / 1e9)
                                      : ",";
      csv +=
          fmt::format("{},{},{},{},{},{},{:d},{:d},{}\n", cell(attempt.device), cell(winner.origin),
                      cell(attempt.problem), cell(kernel), outcome_name(attempt.outcome), figures,
                      kernel == winner.untuned, kernel == winner.kernel, cell(attempt.detail));
    }
  }
  return csv;
}

std::string failure_text(const Attempt& attempt) {
  return fmt::format("{}: {}: {}: {}", attempt.problem, attempt.kernel,
                     outcome_name(attempt.outcome), attempt.detail);
}

void label_simulated_times(std::string_view device) {
  if (device.starts_with("Simulated ")) {
    fmt::print("{}: these times are the simulator's, and no real GPU is served these picks\n",
               device);
  }
}

double untuned_share(const std::vector<Winner>& winners) {
  double sum = 0;
  int count = 0;
  for (const Winner& winner : winners) {
    if (winner.untuned_seconds > 0) {
      sum += winner.seconds / winner.untuned_seconds;
      ++count;
    }
  }
  return count > 0 ? sum / count : 0;
}

}  // namespace tw::tune
