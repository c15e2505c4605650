// The tilewright command. Results go to stdout and errors to stderr.
#include <fmt/format.h>

#include "commands.h"
#include "tilewright/base.h"

namespace {

constexpr int exit_failure = 1;
constexpr int exit_usage = 2;

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Tensor kernels for CPUs and GPUs.", "tilewright");
  app.set_version_flag("--version", fmt::format("tilewright {}", tw_version()));
  app.require_subcommand(0, 1);
  tw::cli::add_info(app);
  tw::cli::add_bench(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : exit_usage;
  } catch (const std::exception& error) {
    fmt::print(stderr, "tilewright: {}\n", error.what());
    return exit_failure;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return exit_usage;
  }
  return 0;
}
