// A log of calls: the library's own, or hipBLASLt's. Any other lines may stand between them.
#include <array>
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
std::optional<Problem> read_our_line(std::string_view call, Job& job) {
  const size_t start = call.find(' ');
  const size_t end = call.find(" -> ");
  if (end == std::string_view::npos) {
    job.notes.insert("a line that is cut short is left out");
    return std::nullopt;
  }
  job.device = job.device.empty() ? call.substr(0, start) : job.device;
  if (job.device != call.substr(0, start)) {
    job.notes.insert("the log has calls on several devices, and all are tuned on one");
  }
  const auto key = select::MatmulKey::parse(call.substr(start, end - start));
  const bool sums_a_bias_gradient = key.kind.find(":ones") != std::string::npos;
  if (key.sizes[2] == 0 || sums_a_bias_gradient) {
    return std::nullopt;
  }
  return logged_problem(key);
}

void read_line(const std::string& call, const std::string& origin, Job& job) {
  job.count_sizes(1, origin);
  std::optional<Problem> ours;
  try {
    if (call.starts_with(our_mark)) {
      ours = read_our_line(std::string_view(call).substr(our_mark.size()), job);
    } else {
      add_blas_problem(job, read_bench_line(call.substr(bench_mark.size()), job), origin);
    }
  } catch (const Error& error) {
    if (error.status() != TW_ERROR_TYPE) {
      fail(TW_ERROR_FORMAT, "{}: {}", origin, error.what());
    }
    job.refusals.push_back(fmt::format("{}: {}", origin, error.what()));
  }
  if (ours) {
    ours->origin = origin;
    job.add(std::move(*ours));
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

// Reads a file of any size, a line at a time.
class Lines {
 public:
  explicit Lines(const std::filesystem::path& path) : path_(path.string()), file_(path) {}

  // In lower case.
  std::optional<std::string> next() {
    ++number_;
    std::string line;
    while (file_.get(piece_.data(), std::ssize(piece_)).gcount() > 0) {
      line.append(piece_.data(), file_.gcount());
      require_short(line.size());
    }
    if (!file_.is_open() || file_.bad()) {
      fail(TW_ERROR_FILE, "cannot read {}: {}", path_, std::strerror(errno));
    }
    if (file_.eof() && line.empty()) {
      return std::nullopt;
    }
    file_.clear();
    file_.ignore();  // the line's end
    return lower_case(line);
  }

  // As a shell does.
  void join_continued(std::string& line) {
    for (size_t last = line.find_last_not_of(" \t\r"); line[last] == '\\';
         last = line.find_last_not_of(" \t\r")) {
      line.resize(last);
      line += " " + next().value_or("");
      require_short(line.size());
    }
  }

  [[nodiscard]] std::string origin() const { return fmt::format("{}:{}", path_, number_); }

 private:
  // A progress bar that redraws itself makes a long line.
  static constexpr size_t most_bytes = 16U << 20;

  void require_short(size_t bytes) const {
    if (bytes > most_bytes) {
      fail(TW_ERROR_FORMAT, "{}: this line is over the limit of 16 MiB", origin());
    }
  }

  std::string path_;
  std::ifstream file_;
  std::array<char, 4096> piece_ = {};
  int64_t number_ = 0;
};

}  // namespace

Job read_log(const std::filesystem::path& path) {
  Lines lines(path);
  Job job;
  std::set<std::string> seen;  // a model's log has the same few lines many times over
  while (std::optional<std::string> line = lines.next()) {
    const size_t start = std::min(line->find(our_mark), find_command(*line));
    if (start == std::string::npos) {
      continue;
    }
    const std::string origin = lines.origin();
    lines.join_continued(*line);
    if (seen.insert(line->substr(start)).second) {
      read_line(line->substr(start), origin, job);
    }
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
