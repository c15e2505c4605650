// A log of calls: the library's own, or hipBLASLt's. Any other lines may stand between them.
#include <cstring>
#include <fstream>

#include "core/error.h"
#include "core/split.h"
#include "core/text.h"
#include "tune/tuner/bench_line.h"

namespace tw::tune {
namespace {

constexpr std::string_view our_mark = "tilewright: matmul device=";
constexpr std::string_view bench_mark = "hipblaslt-bench";

// `call` runs from the device's name to the kernel's.
void read_our_line(std::string_view call, const std::string& origin, Job& job) {
  const size_t start = call.find(' ');
  const size_t end = call.find(" -> ");
  if (end == std::string_view::npos) {
    job.notes.insert("a line that is cut short is left out");
    return;
  }
  job.device = job.device.empty() ? call.substr(0, start) : job.device;
  if (job.device != call.substr(0, start)) {
    job.notes.insert("the log has calls on several devices, and all are tuned on one");
  }
  const auto key = select::MatmulKey::parse(call.substr(start, end - start));
  const bool sums_a_bias_gradient = key.kind.find(":ones") != std::string::npos;
  if (key.sizes[2] > 0 && !sums_a_bias_gradient) {
    Problem problem = logged_problem(key);
    problem.origin = origin;
    job.add(std::move(problem));
  }
}

void read_line(const std::string& call, const std::string& origin, Job& job) {
  try {
    if (call.starts_with(our_mark)) {
      read_our_line(std::string_view(call).substr(our_mark.size()), origin, job);
    } else {
      add_blas_problem(job, read_bench_line(call.substr(bench_mark.size()), job), origin);
    }
  } catch (const Error& error) {
    if (error.status() != TW_ERROR_TYPE) {
      fail(TW_ERROR_FORMAT, "{}: {}", origin, error.what());
    }
    job.refusals.push_back(fmt::format("{}: {}", origin, error.what()));
  }
}

// Where a command starts that has options and is no comment.
size_t find_command(std::string_view line) {
  const size_t start = line.find(bench_mark);
  if (start == std::string_view::npos || words_of(line).front().starts_with('#')) {
    return std::string_view::npos;
  }
  const std::vector words = words_of(line.substr(start));
  const bool has_options = words.size() > 1 && words[1].find_first_of("-\\") == 0;
  return words[0] == bench_mark && has_options ? start : std::string_view::npos;
}

// As a shell does. Returns how many lines it added.
int join_continued(std::string& line, std::istream& file) {
  for (int count = 0;; ++count) {
    const size_t last = line.find_last_not_of(" \t\r");
    std::string next;
    if (line[last] != '\\' || !std::getline(file, next)) {
      return count;
    }
    line.replace(last, std::string::npos, " " + lower_case(next));
  }
}

}  // namespace

Job read_log(const std::filesystem::path& path) {
  std::ifstream file(path);
  Job job;
  std::set<std::string> seen;  // a model's log has the same few lines many times over
  std::string line;
  for (int64_t number = 1; std::getline(file, line); ++number) {
    line = lower_case(line);
    const size_t start = std::min(line.find(our_mark), find_command(line));
    if (start == std::string::npos) {
      continue;
    }
    const int64_t first = number;
    number += join_continued(line, file);
    if (seen.insert(line.substr(start)).second) {
      read_line(line.substr(start), fmt::format("{}:{}", path.string(), first), job);
    }
  }
  if (!file.eof()) {
    fail(TW_ERROR_FILE, "cannot read {}: {}", path.string(), std::strerror(errno));
  }
  if (job.problems.empty() && job.refusals.empty()) {
    fail(TW_ERROR_FORMAT,
         "{} has no matmul; expected stderr of a run with TILEWRIGHT_LOG=1, or hipblaslt-bench "
         "command lines",
         path.string());
  }
  return job;
}

}  // namespace tw::tune
