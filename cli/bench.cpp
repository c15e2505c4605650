// tilewright bench OP: checks an op against its reference, then times it.
#include "bench.h"

#include "commands.h"
#include "core/device.h"
#include "core/error.h"
#include "tune/chosen_device.h"
#include "tune/text.h"

namespace tw::cli {

void BenchOptions::add_to(CLI::App& op) {
  op.add_option("--device", device_text, "cpu, cuda[:N] or hip[:N]; by default a GPU, if any");
  op.add_option("--kernel", kernel, "Force a kernel family that `info` lists, or one kernel");
  op.add_flag("--cold", cold, "Keep operands out of the CPU's cache, as is always done on a GPU");
  op.add_flag("--json", json, "Print a JSON array");
}

tw_device BenchOptions::device() const {
  return tune::chosen_device(device_text);
}

void Report::add_row(const std::string& label, const tune::Result& result, const std::string& rate,
                     double bytes) {
  if (!result.verdict.passed()) {
    failures_ += fmt::format("\n  {}: {}", label, result.verdict.failure);
  }
  if (options_.json) {
    return;
  }
  constexpr std::string_view row = "{:<{}} {:>8} {:>13} {:>10}  {:<6} {:>7}  {}\n";
  if (rows_.empty()) {
    const tw_device device = options_.device();
    fmt::print("{} on {}: {}\n", op_, device_name(device), tune::describe(device).name);
    fmt::print(row, heading_, width_, "time", "rate", "memory", "check", "error", "kernel");
  }
  if (result.verdict.passed()) {
    fmt::print(row, label, width_, tune::quantity_text(result.seconds, "s"), rate,
               tune::quantity_text(bytes / result.seconds, "B/s"), "ok",
               fmt::format("{:.1e}", result.verdict.relative_error), result.name);
  } else {
    fmt::print(row, label, width_, "-", "-", "-", "FAILED", "-", result.name);
  }
  flush_output();
}

void Report::finish() const {
  if (options_.json) {
    fmt::print("{}\n", rows_.dump(2));
  }
  if (!failures_.empty()) {
    fail(TW_ERROR_INTERNAL, "a result is wrong:{}", failures_);
  }
}

void add_bench(CLI::App& app) {
  CLI::App* bench = app.add_subcommand("bench", "Check an op's result, then time it");
  bench->require_subcommand(0, 1);
  add_bench_matmul(*bench);
  add_bench_linear(*bench);
  add_bench_attention(*bench);
  add_bench_conv(*bench);
  add_bench_rows(*bench);
}

}  // namespace tw::cli
