// What the ops under `tilewright bench` share.
#pragma once

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>
#include <string>

#include "tilewright/device.h"
#include "tune/result.h"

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

// Prints measurements: as the rows of a table while they come, or as JSON at the end.
class Report {
 public:
  // `heading` and `width` are those of the first column.
  Report(const BenchOptions& options, const char* op, const char* heading, int width)
      : options_(options), op_(op), heading_(heading), width_(width) {}

  template <class Measurement>
  void add(const Measurement& measurement) {
    const tune::Result& ours = measurement.ours;
    add_row(measurement.label(), ours, ours.verdict.passed() ? measurement.rate_text(ours) : "",
            measurement.problem.bytes());
    rows_.push_back(measurement.to_json());
  }

  // Fails if a result was wrong.
  void finish() const;

 private:
  void add_row(const std::string& label, const tune::Result& result, const std::string& rate,
               double bytes);

  const BenchOptions& options_;
  const char* op_;
  const char* heading_;
  int width_;
  nlohmann::ordered_json rows_ = nlohmann::ordered_json::array();
  std::string failures_;
};

void add_bench_attention(CLI::App& bench);
void add_bench_conv(CLI::App& bench);
void add_bench_linear(CLI::App& bench);
void add_bench_matmul(CLI::App& bench);
void add_bench_rows(CLI::App& bench);

}  // namespace tw::cli
