// The subcommands. Each adds itself to its parent, runs from a callback, and fails by throwing.
#pragma once

#include <CLI/CLI.hpp>

namespace tw::cli {

void add_info(CLI::App& app);
void add_bench(CLI::App& app);
void add_inspect(CLI::App& app);
void add_tokenize(CLI::App& app);
void add_quantize(CLI::App& app);
void add_run(CLI::App& app);
void add_chat(CLI::App& app);
void add_sim(CLI::App& app);

}  // namespace tw::cli
