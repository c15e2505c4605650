// tilewright tune CONFIG OUT, and tilewright rebuild OUT
#include "commands.h"
#include "tune/tuner/tuner.h"

namespace tw::cli {
namespace {

struct Options : tune::TunerOptions {
  std::string input;
  std::string folder;
  bool is_log = false;
  bool only_checks = false;
};

void add_shared_options(CLI::App& command, Options& options) {
  command.add_option("--device", options.device,
                     "cpu, cuda[:N] or hip[:N]; by default a log's own, else a GPU, if any");
  command
      .add_option("--timeout", options.timeout, "Seconds until a small candidate counts as hung")
      ->check(CLI::Range(1.0, 1e6))
      ->capture_default_str();
}

void exit_with(int status) {
  if (status != 0) {
    std::exit(status);
  }
}

void run_tune(Options& options) {
  if (options.folder.empty() && !options.only_checks) {
    throw CLI::RequiredError("out");
  }
  options.out = options.folder;
  const tune::Job job =
      options.is_log ? tune::read_log(options.input) : tune::read_tensile_config(options.input);
  options.device = options.device.empty() ? job.device : options.device;
  exit_with(options.only_checks ? tune::check_job(job, options) : tune::tune_job(job, options));
}

}  // namespace

void add_tune(CLI::App& app) {
  CLI::App* command = app.add_subcommand("tune", "Find the fastest matmul kernel for each problem");
  const auto options = std::make_shared<Options>();
  command->add_option("config", options->input, "A TensileLite config, or a log")->required();
  command->add_option("out", options->folder, "The folder for the results; a run resumes in it");
  command->add_flag("--from-log", options->is_log,
                    "The file is stderr of TILEWRIGHT_LOG=1, or has hipblaslt-bench lines");
  command->add_flag("--check-only", options->only_checks,
                    "Check the library's pick on each problem; time and write nothing");
  add_shared_options(*command, *options);
  command->callback([options] { run_tune(*options); });
}

void add_rebuild(CLI::App& app) {
  CLI::App* command = app.add_subcommand("rebuild", "Assemble, check and serve edited kernels");
  const auto options = std::make_shared<Options>();
  command->add_option("out", options->folder, "A folder that tune wrote")->required();
  command->add_option("--assembler", options->assembler, "A ptxas, or for AMD a clang");
  command->add_option("--assembler-arg", options->assembler_arguments, "One more argument for it")
      ->allow_extra_args(false);
  command->add_option("--linker-arg", options->linker_arguments, "One for AMD's linker")
      ->allow_extra_args(false);
  add_shared_options(*command, *options);
  command->callback([options] {
    options->out = options->folder;
    exit_with(tune::rebuild(*options));
  });
}

}  // namespace tw::cli
