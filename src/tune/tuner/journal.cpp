// A line is the record's kind and then its fields, with tabs between them.
#include "tune/tuner/journal.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <tuple>

#include "core/error.h"
#include "core/split.h"
#include "core/whole_file.h"
#include "select/tuned_picks.h"

namespace tw::tune {
namespace {

constexpr std::string_view first_line = "tilewright-journal 1";  // the format's version
constexpr std::array outcome_names = {"passed", "refused", "wrong", "crashed", "hung"};

auto tied(Attempt& one) {
  return std::tie(one.device, one.problem, one.kernel, one.outcome, one.seconds, one.detail);
}

auto tied(Winner& one) {
  return std::tie(one.device, one.problem, one.origin, one.forks, one.key, one.operations,
                  one.untuned, one.untuned_seconds, one.kernel, one.seconds, one.files, one.edit,
                  one.edited_from, one.edit_seconds);
}

auto tied(KernelHashes& one) {
  return std::tie(one.files, one.source, one.compiled, one.original);
}

std::string text_of(std::string text) {
  std::ranges::replace_if(
      text, [](char letter) { return letter >= 0 && letter < ' '; }, ' ');
  return text;
}

std::string text_of(double number) {
  return fmt::to_string(number);
}

std::string text_of(Outcome outcome) {
  return outcome_name(outcome);
}

bool read(std::string_view text, std::string& field) {
  field = text;
  return true;
}

// Apple's libc++ has no from_chars for floats.
bool read(std::string_view text, double& field) {
  const std::string number(text);
  char* end = nullptr;
  field = std::strtod(number.c_str(), &end);
  return end != number.c_str();
}

bool read(std::string_view text, Outcome& field) {
  const auto* name = std::ranges::find(outcome_names, text);
  field = static_cast<Outcome>(name - outcome_names.begin());
  return name != outcome_names.end();
}

template <class Record>
std::string line_of(std::string kind, Record record) {
  std::apply([&](auto&... fields) { ((kind += '\t' + text_of(fields)), ...); }, tied(record));
  return kind;
}

template <class Record>
Record record_of(std::string_view line) {
  const std::vector<std::string_view> texts = fields_of(line, "\t");
  const auto read_all = [&](auto&... fields) {
    size_t index = 0;
    return texts.size() == 1 + sizeof...(fields) && (read(texts[++index], fields) && ...);
  };
  Record record;
  if (!std::apply(read_all, tied(record))) {
    fail(TW_ERROR_FORMAT, "this line is damaged");
  }
  return record;
}

}  // namespace

const char* outcome_name(Outcome outcome) {
  return outcome_names.at(static_cast<size_t>(outcome));
}

bool Attempt::is_of_an_edit() const {
  return kernel.find(select::edit_marker) != std::string::npos;
}

std::string Attempt::line() const {
  return line_of("attempt", *this);
}

Attempt Attempt::parse(std::string_view line) {
  return record_of<Attempt>(line);
}

Journal::Journal(const std::filesystem::path& folder) : path_(folder / "journal.txt") {
  if (!exists(path_)) {
    if (const auto picks = folder / select::TunedPicks::file_name; exists(picks)) {
      fail(TW_ERROR_FILE,
           "{} has no journal beside it, and would be lost; expected another folder, as "
           "TILEWRIGHT_TUNED can list both",
           picks.string());
    }
    write_whole_file(path_, fmt::format("{}\n", first_line));
  }
  const std::string contents = read_whole_file(path_);
  const std::vector<std::string_view> lines = lines_of(contents);
  if (lines.size() < 2 || lines[0] != first_line) {
    fail(TW_ERROR_FORMAT, "{}:1: expected {:?}", path_.string(), first_line);
  }
  for (size_t line = 1; line + 1 < lines.size(); ++line) {
    try {
      take(lines[line]);
    } catch (const Error& error) {
      fail(TW_ERROR_FORMAT, "{}:{}: {}; delete that line", path_.string(), line + 1, error.what());
    }
  }
  resize_file(path_, contents.rfind('\n') + 1);
}

void Journal::add(const Attempt& attempt) {
  append(attempt.line());
}

void Journal::add(const Winner& winner) {
  append(line_of("winner", winner));
}

void Journal::add(const KernelHashes& kernel) {
  append(line_of("hashes", kernel));
}

void Journal::append(const std::string& line) {
  std::ofstream file(path_, std::ios::app | std::ios::binary);
  if (!(file << line << '\n' << std::flush)) {
    fail(TW_ERROR_FILE, "cannot write {}: {}", path_.string(), std::strerror(errno));
  }
  take(line);
}

void Journal::take(std::string_view line) {
  if (line.starts_with("winner\t")) {
    const auto winner = record_of<Winner>(line);
    winners[{winner.device, winner.problem}] = winner;
    std::erase_if(attempts[{winner.device, winner.problem}], [](const auto& attempt) {
      return attempt.first == untuned_step || attempt.first == final_step;
    });
  } else if (line.starts_with("hashes\t")) {
    const auto kernel = record_of<KernelHashes>(line);
    hashes[kernel.files] = kernel;
  } else {
    const Attempt attempt = Attempt::parse(line);
    attempts[{attempt.device, attempt.problem}][attempt.kernel] = attempt;
  }
}

}  // namespace tw::tune
