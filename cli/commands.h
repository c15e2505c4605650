// The subcommands. Each adds itself to its parent, runs from a callback, and fails by throwing.
#pragma once

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace tw::cli {

void add_info(CLI::App& app);
void add_bench(CLI::App& app);
void add_inspect(CLI::App& app);
void add_tokenize(CLI::App& app);
void add_quantize(CLI::App& app);
void add_run(CLI::App& app);
void add_chat(CLI::App& app);
void add_compile(CLI::App& app);
void add_tune(CLI::App& app);
void add_rebuild(CLI::App& app);
void add_sim(CLI::App& app);

// Fails if what has been printed cannot be written, as on a full disk.
inline void flush_output() {
  if (std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
}

}  // namespace tw::cli
