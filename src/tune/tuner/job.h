// What a config or a log asks the tuner to do.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>

#include "select/matmul_key.h"
#include "tune/matmul_case.h"

namespace tw::tune {

// A kernel that a config asks to have tried. A field of 0 is left to the tuner.
struct Fork {
  int tile_m = 0;
  int tile_n = 0;
  int tile_k = 0;
  int splits = 0;  // of K
  int band = 0;
  int stages = 0;
  int stream_k = 0;  // as in GemmConfig

  auto operator<=>(const Fork&) const = default;
};

// NaN or an infinity that an input is to hold everywhere. With 0, it holds random numbers.
struct SpecialValues {
  double a = 0;
  double b = 0;
  double c = 0;
  double bias = 0;
};

struct Problem {
  std::string label;  // tells it from every other
  MatmulCase matmul = {};
  uint64_t indirect = 0;  // bits of tw_indirect
  SpecialValues special = {};
  std::optional<select::MatmulKey> key = {};  // of the logged call that it stands for
  std::string origin = {};                    // "FILE:LINE"
  std::set<Fork> forks = {};
};

class Job {
 public:
  static constexpr size_t max_sizes = 100'000;
  static constexpr size_t max_pieces = 2'000'000;

  // Joins it with an earlier one of the same label.
  void add(Problem problem);

  // Counts what reading takes, as a short text can stand for a product of long lists. These fail
  // past a limit on the sum. A piece is a fork of a problem or of a product, or a group of rows.
  void count_sizes(size_t count, std::string_view origin);
  void count_pieces(size_t count, std::string_view origin);

  // Calls read(). If that asks for what the library lacks, notes it once, and goes on.
  void unless_refused(const std::function<void()>& read);

  std::vector<Problem> problems;
  std::string device;                 // that our own log names first, if any
  std::set<std::string> idle_keys;    // that mean nothing here, and do not change a result
  std::set<std::string> notes;        // on what is done in another way than was asked
  std::vector<std::string> refusals;  // of problems that need what the library lacks

 private:
  std::map<std::string, size_t> places_;
  std::set<std::string> refused_;
  size_t sizes_ = 0;
  size_t pieces_ = 0;
};

// These fail on a malformed file, naming it, the line and the key.
Job read_tensile_config(const std::filesystem::path& path);
Job read_log(const std::filesystem::path& path);

// Makes up a call of this kind and size.
Problem logged_problem(const select::MatmulKey& key);

}  // namespace tw::tune
