// All that the tuner has found out, in a file that only grows by whole lines. A run that is killed
// resumes from it, and the other files of the output folder are made from it.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace tw::tune {

enum class Outcome { passed, refused, wrong, crashed, hung };

const char* outcome_name(Outcome outcome);

// These stand in for a kernel's name if they crash or hang, until the problem has a winner.
inline constexpr const char* untuned_step = "the untuned pick";
inline constexpr const char* final_step = "the final round";

// What came of one kernel on one problem.
struct Attempt {
  std::string device;   // its model's name
  std::string problem;  // its label
  std::string kernel;
  Outcome outcome = Outcome::passed;
  double seconds = 0;
  std::string detail = {};

  // A kernel that declines a problem has done no wrong.
  [[nodiscard]] bool is_failure() const { return outcome > Outcome::refused; }

  [[nodiscard]] bool is_of_an_edit() const;

  [[nodiscard]] std::string line() const;
  static Attempt parse(std::string_view line);
};

struct Winner {
  std::string device;
  std::string problem;
  std::string origin = {};
  std::string forks = {};  // a hash of each set that was asked for
  std::string key = {};    // MatmulKey::text()
  double operations = 0;
  std::string untuned = {};  // the library's own pick
  double untuned_seconds = 0;
  std::string kernel = {};
  double seconds = 0;

  // On a GPU:
  std::string files = {};        // the name of its source and assembly, without their endings
  std::string edit = {};         // the binary that is served in its place, if any
  std::string edited_from = {};  // a hash of what that was made from
  double edit_seconds = 0;
};

// Hashes that tell whether a kernel's files have been edited.
struct KernelHashes {
  std::string files;
  std::string source = {};    // when it was last compiled
  std::string compiled = {};  // the assembly that this gave
  std::string original = {};  // the library's own assembly
};

class Journal {
 public:
  // Reads the folder's journal, or starts one. A last line that is cut short is dropped.
  explicit Journal(const std::filesystem::path& folder);

  // Each replaces an earlier one of the same device, problem and kernel, or of the same files.
  void add(const Attempt& attempt);
  void add(const Winner& winner);
  void add(const KernelHashes& kernel);

  using Place = std::pair<std::string, std::string>;  // a device and a problem
  std::map<Place, std::map<std::string, Attempt>> attempts;
  std::map<Place, Winner> winners;
  std::map<std::string, KernelHashes> hashes;

 private:
  void append(const std::string& line);
  void take(std::string_view line);

  std::filesystem::path path_;
};

}  // namespace tw::tune
