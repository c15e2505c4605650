// The tilewright command. Results go to stdout and errors to stderr.
#include <fmt/format.h>

#include "commands.h"
#include "os/process.h"
#include "tilewright/base.h"

namespace {

constexpr int exit_failure = 1;
constexpr int exit_usage = 2;

// Whether the arguments stop at a group, such as `bench`. CLI11's own check would neither list the
// choices nor name a misspelt one.
bool lacks_a_subcommand(const CLI::App& app) {
  const std::vector<CLI::App*> given = app.get_subcommands();
  return given.empty() ? !app.get_subcommands({}).empty() : lacks_a_subcommand(*given.front());
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Tensor kernels for CPUs and GPUs.", "tilewright");
  app.set_version_flag("--version", fmt::format("tilewright {}", tw_version()));
  app.require_subcommand(0, 1);
  tw::cli::add_info(app);
  tw::cli::add_bench(app);
  tw::cli::add_inspect(app);
  tw::cli::add_tokenize(app);
  tw::cli::add_quantize(app);
  tw::cli::add_run(app);
  tw::cli::add_chat(app);
#ifdef TW_HAS_TUNER
  tw::cli::add_compile(app);
  tw::cli::add_tune(app);
  tw::cli::add_rebuild(app);
#endif
#ifdef TW_HAS_SIM
  tw::cli::add_sim(app);
#endif
  const std::vector<std::string> arguments = tw::os::start_program(argc, argv);
  try {
    // CLI11 takes them last to first.
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
    tw::cli::flush_output();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : exit_usage;
  } catch (const std::exception& error) {
    fmt::print(stderr, "tilewright: {}\n", error.what());
    return exit_failure;
  }
  if (lacks_a_subcommand(app)) {
    fmt::print(stderr, "{}", app.help());
    return exit_usage;
  }
  return 0;
}
