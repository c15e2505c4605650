// tilewright bench OP: checks an op against its reference, then times it.
#include "bench.h"

#include "commands.h"
#include "core/device.h"
#include "tune/resources.h"

namespace tw::cli {

void BenchOptions::add_to(CLI::App& op) {
  op.add_option("--device", device_text, "cpu, cuda[:N] or hip[:N]; by default a GPU, if any");
  op.add_option("--kernel", kernel, "Force a kernel family that `info` lists, or one kernel");
  op.add_flag("--cold", cold, "Keep operands out of the CPU's cache, as is always done on a GPU");
  op.add_flag("--json", json, "Print a JSON array");
}

tw_device BenchOptions::device() const {
  if (!device_text.empty()) {
    return parse_device(device_text);
  }
  const std::vector<tw_device> devices = tune::available_devices();
  return devices.size() > 1 ? devices[1] : cpu_device;
}

void add_bench(CLI::App& app) {
  CLI::App* bench = app.add_subcommand("bench", "Check an op's result, then time it");
  bench->require_subcommand(0, 1);
  add_bench_matmul(*bench);
}

}  // namespace tw::cli
