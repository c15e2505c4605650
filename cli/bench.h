// What the ops under `tilewright bench` share.
#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "tilewright/device.h"

namespace tw::cli {

struct BenchOptions {
  std::string device_text;
  std::string kernel;
  bool cold = false;
  bool json = false;

  void add_to(CLI::App& op);

  // The one asked for, else the first GPU, else the CPU.
  [[nodiscard]] tw_device device() const;
};

void add_bench_matmul(CLI::App& bench);

}  // namespace tw::cli
