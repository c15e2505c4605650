// tilewright sim: runs a program with the simulator in place of AMD's HSA runtime.
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "child_process.h"
#include "commands.h"

namespace tw::cli {
namespace {

namespace fs = std::filesystem;
namespace variable = sim::variable;

struct Options {
  std::string gpu = "gfx942";
  std::string config;
  bool check = false;
  bool stats = false;
  std::string trace;
  uint64_t trace_group = 0;
  int trace_wave = 0;
  double patience = 30;
  std::vector<std::string> command;
};

template <class T>
void set(const char* name, const T& value) {
  setenv(name, fmt::format("{}", value).c_str(), 1);
}

std::vector<std::string> target_names() {
  std::vector<std::string> names;
  names.reserve(sim::targets.size());
  for (const sim::Target& target : sim::targets) {
    names.emplace_back(target.name);
  }
  return names;
}

// Removes the key from the config.
int64_t take_number(nlohmann::json& config, const char* key, int64_t otherwise, int64_t most) {
  const nlohmann::json value = config.value(key, nlohmann::json(otherwise));
  config.erase(key);
  if (!value.is_number_integer() || value < 1 || value > most) {
    throw std::runtime_error(
        fmt::format("\"{}\" is {}; expected a whole number from 1 to {}", key, value.dump(), most));
  }
  return value;
}

const sim::Target& take_target(nlohmann::json& config, const char* key,
                               std::string_view otherwise) {
  const nlohmann::json name = config.value(key, nlohmann::json(otherwise));
  config.erase(key);
  const sim::Target* target =
      name.is_string() ? sim::find_target(name.get<std::string>()) : nullptr;
  if (target == nullptr) {
    throw std::runtime_error(fmt::format(R"("{}" is {}; expected one of {})", key, name.dump(),
                                         fmt::join(target_names(), ", ")));
  }
  return *target;
}

void describe_gpus(nlohmann::json config) {
  const sim::Target& target = take_target(config, "target", "");
  set(variable::target, target.name);
  const sim::Target& known_as = take_target(config, "known_as", target.name);
  // HIP runs kernels of its own, made for that name, and other chips would misread them.
  if (known_as.chip != target.chip &&
      (target.chip != sim::Chip::gfx950 || known_as.chip != sim::Chip::gfx942)) {
    throw std::runtime_error(fmt::format("{} cannot be known as {}; only gfx950 can, as gfx942",
                                         target.name, known_as.name));
  }
  set(variable::known_as, known_as.name);
  set(variable::count, take_number(config, "count", 1, 16));
  set(variable::compute_units, take_number(config, "compute_units", target.compute_units, 1024));
  set(variable::memory_bytes, take_number(config, "memory_mib", target.memory_gib << 10, 1 << 22)
                                  << 20);
  if (!config.empty()) {
    throw std::runtime_error(fmt::format(
        "\"{}\" is unknown; expected target, count, compute_units, memory_mib or known_as",
        config.begin().key()));
  }
}

// All in lower case.
nlohmann::json read_config(const std::string& path) {
  constexpr size_t most_bytes = 4096;
  std::string text(most_bytes + 1, '\0');
  text.resize(std::ifstream(path).read(text.data(), most_bytes + 1).gcount());
  if (text.size() > most_bytes) {
    throw std::runtime_error(fmt::format("it is too long; expected {} bytes at most", most_bytes));
  }
  nlohmann::json config = nlohmann::json::parse(CLI::detail::to_lower(text));
  if (!config.is_object()) {
    throw std::runtime_error(
        fmt::format("it holds a JSON {}; expected an object", config.type_name()));
  }
  return config;
}

void pass_settings(const Options& options) {
  try {
    describe_gpus(options.config.empty() ? nlohmann::json{{"target", options.gpu}}
                                         : read_config(options.config));
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{}: {}", options.config, error.what()));
  }
  set(variable::check, options.check ? 1 : 0);
  set(variable::stats, options.stats ? 1 : 0);
  set(variable::trace, options.trace);
  set(variable::trace_group, options.trace_group);
  set(variable::trace_wave, options.trace_wave);
  set(variable::patience, options.patience);
}

// A folder for one run, with a link to the simulator and the file that collects reports. The loader
// cannot take a path with a space or a colon in LD_PRELOAD, and the simulator's own may have one.
class RunFolder {
 public:
  RunFolder() {
    const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
    const fs::path library = prefix / "lib/tilewright/libtilewright_sim.so";
    if (!fs::exists(library)) {
      throw std::runtime_error(fmt::format("the simulator is missing: {}", library.string()));
    }
    std::string pattern = fs::temp_directory_path() / "tilewright-sim-XXXXXX";
    if (pattern.find_first_of(" :") != std::string::npos) {
      pattern = "/tmp/tilewright-sim-XXXXXX";
    }
    if (mkdtemp(pattern.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), "cannot create " + pattern);
    }
    path_ = fs::absolute(pattern);
    fs::create_symlink(library, path_ / library.filename());
    std::ofstream(path_ / "failures").flush();
    set(variable::failures, (path_ / "failures").string());
    // The program's own come first: a sanitizer's runtime insists on that.
    const char* others = std::getenv("LD_PRELOAD");
    set("LD_PRELOAD", fmt::format("{} {}", others == nullptr ? "" : others,
                                  (path_ / library.filename()).string()));
  }
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  // The first line of each report.
  [[nodiscard]] std::vector<std::string> failures() const {
    std::vector<std::string> lines;
    std::ifstream file(path_ / "failures");
    for (std::string line; std::getline(file, line);) {
      if (!line.starts_with(' ')) {
        lines.push_back(line.substr(line.find(": ") + 2));
      }
    }
    return lines;
  }

 private:
  fs::path path_;
};

int simulate(const Options& options) {
  pass_settings(options);
  const RunFolder folder;
  const int status = run_program(options.command);
  // A test runner may have kept the reports themselves from the terminal.
  const std::vector<std::string> failures = folder.failures();
  if (failures.empty()) {
    return status;
  }
  fmt::print(stderr, "tilewright sim: {} report{}; the first: {}\n", failures.size(),
             failures.size() == 1 ? "" : "s", failures[0]);
  return status == 0 ? W_EXITCODE(sim::exit_kernel_bug, 0) : status;
}

}  // namespace

void add_sim(CLI::App& app) {
  const auto options = std::make_shared<Options>();
  CLI::App& command = *app.add_subcommand("sim", "Run a HIP program on a simulated AMD GPU");
  CLI::Option* gpu = command.add_option("--gpu", options->gpu, "The GPU")
                         ->transform(CLI::IsMember(target_names(), CLI::ignore_case))
                         ->capture_default_str();
  command
      .add_option("--config", options->config,
                  "A JSON file with target, count, compute_units and memory_mib")
      ->check(CLI::ExistingFile)
      ->excludes(gpu);
  command.add_flag("--check", options->check, "Report the bugs that hardware hides");
  command.add_flag("--stats", options->stats, "Print each kernel's counts at the end");
  CLI::Option* trace = command.add_option(
      "--trace", options->trace, "Print one wave of the first kernel with this in its name");
  command.add_option("--trace-group", options->trace_group, "Its work-group, from 0")->needs(trace);
  command.add_option("--trace-wave", options->trace_wave, "The wave, from 0")->needs(trace);
  command.add_option("--patience", options->patience, "Seconds of waiting that make a deadlock")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  command.add_option("program", options->command, "The program and its arguments, after --")
      ->required();
  command.callback([options] { end_like(simulate(*options)); });
}

}  // namespace tw::cli
