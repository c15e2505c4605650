// tilewright compile --target T OUT: kernels for a GPU that need not be there.
#include "tune/compile/compile.h"

#include "commands.h"
#include "core/error.h"

namespace tw::cli {
namespace {

struct Options : tune::CompileOptions {
  std::string folder;
  std::string model_file;
  bool only_lists = false;
};

void print_report(const std::vector<tune::KernelReport>& reports) {
  constexpr std::string_view row = "{:>9} {:>7} {:>7} {:>7}  {}\n";
  fmt::print(row, "registers", "shared", "spills", "matrix", "kernel");
  int spilling = 0;
  for (const tune::KernelReport& report : reports) {
    const tune::KernelFigures& figures = report.figures;
    fmt::print(row, figures.registers, report.kernel.shared_bytes, figures.spill_bytes,
               figures.matrix_instructions, report.file);
    if (!figures.warnings.empty()) {
      fmt::print(stderr, "{}: {}\n", report.file, figures.warnings);
    }
    spilling += figures.spill_bytes > 0 ? 1 : 0;
  }
  fmt::print("{} kernels, of which {} spill\n", reports.size(), spilling);
}

void run(Options& options) {
  options.out = options.folder;
  options.model = options.model_file;
  if (options.only_lists) {
    for (const tune::KernelReport& report : tune::list_kernels(options)) {
      fmt::print("{}  {}\n", report.file, report.kernel.source.type);
    }
    return;
  }
  if (options.folder.empty()) {
    throw CLI::RequiredError("out");
  }
  print_report(tune::compile_kernels(options, [](size_t done, size_t count) {
    if (done % 16 == 0) {
      fmt::print(stderr, "[{}/{}]\n", done, count);
    }
  }));
}

}  // namespace

void add_compile(CLI::App& app) {
  CLI::App* command = app.add_subcommand("compile", "Compile kernels for a GPU, with none present");
  const auto options = std::make_shared<Options>();
  const std::string targets = fmt::to_string(fmt::join(tune::known_target_names(), ", "));
  command->add_option("out", options->folder, "The folder, which is then a kernel cache too");
  command->add_option("--target", options->target, targets)->required();
  command->add_option("--op", options->ops, "Only this op, such as gemm; may be repeated")
      ->allow_extra_args(false);
  command->add_option("--dtype", options->types, "Only this type; may be repeated")
      ->allow_extra_args(false);
  command->add_option("--model", options->model_file, "The kernels that this GGUF file runs on");
  command->add_option("--processors", options->processors, "As `info` shows them on the GPU")
      ->check(CLI::Range(1, 4096));
  command->add_option("--sample", options->sample, "At most so many kernels of each op")
      ->check(CLI::PositiveNumber);
  command->add_option("--compiler", options->clang, "The clang for an AMD target");
  command->add_flag("--list", options->only_lists, "Name the kernels, and compile none");
  command->callback([options] { run(*options); });
}

}  // namespace tw::cli
