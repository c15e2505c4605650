// Times our matmul beside a peer's: on the same buffers, in alternating replays, after a check.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdio>
#include <map>
#include <nlohmann/json.hpp>

#include "common/arithmetic.h"
#include "core/error.h"
#include "core/text.h"
#include "matmul_peer.h"
#include "tune/random.h"
#include "tune/text.h"
#include "tune/timing.h"

namespace tw::bench {
namespace {

struct Options {
  std::vector<std::string> shapes;
  int random_count = 0;
  uint64_t seed = 1;
  int64_t multiple = 1;
  std::vector<std::string> dtypes;
  std::string layout = "both";
  std::string kernel;
  bool packed = false;
  bool cold = false;
  bool json = false;
};

void add_options(CLI::App& app, Options& options) {
  app.add_option("shapes", options.shapes, "MxNxK ...; by default, a standard set");
  app.add_option("--random", options.random_count, "This many random shapes");
  app.add_option("--seed", options.seed, "Of the random shapes");
  app.add_option("--multiple", options.multiple, "Round random sizes up to a multiple of this")
      ->check(CLI::PositiveNumber);
  app.add_option("--dtype", options.dtypes, "Only these types, separated by commas")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--layout", options.layout, "How b lies in memory; nk is a linear layer's")
      ->check(CLI::IsMember({"kn", "nk", "both"}));
  app.add_option("--kernel", options.kernel, "Force this kernel family, or this kernel");
  app.add_flag("--packed", options.packed, "Pack b beforehand, where the peer can do so too");
  app.add_flag("--cold", options.cold, "Keep operands out of the CPU's cache");
  app.add_flag("--json", options.json, "Print a JSON array");
}

tune::MatmulCase parse_shape(const std::string& text) {
  std::vector<int64_t> sizes;
  std::istringstream parts(lower_case(text));
  for (std::string part; std::getline(parts, part, 'x');) {
    sizes.push_back(parse_integer(part).value_or(0));
  }
  if (sizes.size() != 3 || std::ranges::min(sizes) <= 0) {
    fail(TW_ERROR_ARGUMENT, "the shape is '{}'; expected MxNxK, such as 16x4096x4096", text);
  }
  return {.m = sizes[0], .n = sizes[1], .k = sizes[2]};
}

// Sizes are spread evenly over their logarithms. Only M goes down to 1, as it does in models.
std::vector<tune::MatmulCase> requested_shapes(const Options& options, int64_t max_size) {
  std::vector<tune::MatmulCase> shapes;
  std::ranges::transform(options.shapes, std::back_inserter(shapes), parse_shape);
  tune::Random random(options.seed);
  const auto size = [&](double least) {
    const double share = static_cast<double>(random.between(0, 1000)) / 1000;
    const double exact = least * std::pow(static_cast<double>(max_size) / least, share);
    return round_up(std::llround(exact), options.multiple);
  };
  for (int index = 0; index < options.random_count; ++index) {
    shapes.push_back({.m = size(1), .n = size(64), .k = size(64)});
  }
  return shapes;
}

std::vector<Row> choose_rows(const Options& options, const PeerLibrary& library) {
  std::vector<DType> dtypes;
  std::ranges::transform(options.dtypes, std::back_inserter(dtypes), parse_dtype);
  dtypes = dtypes.empty() ? library.dtypes : dtypes;
  std::vector<Row> rows;
  for (tune::MatmulCase problem : requested_shapes(options, library.max_random_size)) {
    for (const DType dtype : dtypes) {
      problem.dtype = dtype;
      rows.push_back({problem});
    }
  }
  std::vector<Row> chosen;
  for (Row row : rows.empty() ? library.rows : rows) {
    row.cold = row.cold || options.cold;
    row.kernel = options.kernel.empty() ? row.kernel : options.kernel.c_str();
    row.problem.packed = options.packed;
    for (const std::string_view layout : {"kn", "nk"}) {
      row.problem.b.transposed = layout == "nk";
      if ((options.layout == "both" || options.layout == layout) &&
          std::ranges::count(dtypes, row.problem.dtype) > 0) {
        chosen.push_back(row);
      }
    }
  }
  return chosen;
}

void print_row(const tune::MatmulMeasurement& measurement) {
  const tune::Result& ours = measurement.ours;
  std::string line = fmt::format("{:<29}", measurement.label());
  if (ours.verdict.passed()) {
    line += fmt::format(" {:>8} {:>12} {:.1e}", tune::quantity_text(ours.seconds, "s"),
                        measurement.rate_text(ours), ours.verdict.relative_error);
  } else {
    line += " FAILED: " + ours.verdict.failure;
  }
  for (const tune::Result& peer : measurement.peers) {
    line += fmt::format(" | {} {:>8} {:.1e} {:5.2f}x", peer.name,
                        tune::quantity_text(peer.seconds, "s"), peer.verdict.relative_error,
                        peer.seconds / ours.seconds);
  }
  fmt::print("{} | {}\n", line, ours.name);
  std::fflush(stdout);
}

void print_summary(const std::vector<tune::MatmulMeasurement>& measurements) {
  std::map<std::string, std::vector<double>> speedups;
  for (const tune::MatmulMeasurement& measurement : measurements) {
    for (const tune::Result& peer : measurement.peers) {
      speedups[peer.name].push_back(peer.seconds / measurement.ours.seconds);
    }
  }
  for (const auto& [name, values] : speedups) {
    double log_sum = 0;
    for (const double value : values) {
      log_sum += std::log(value);
    }
    fmt::print("speed-up over {}: geometric mean {:.2f}, least {:.2f}\n", name,
               std::exp(log_sum / static_cast<double>(values.size())), std::ranges::min(values));
  }
}

// Returns whether all our results were right.
bool run(const Options& options, const PeerLibrary& library) {
  const std::vector<Row> rows = choose_rows(options, library);
  const tune::TimedStream stream(library.device);
  if (!options.json) {
    fmt::print("Beside {} on {}\n", library.name, tune::describe(library.device).name);
    fmt::print("MxNxK: our time, rate and error | peer's time, error, our speed-up | our kernel\n");
  }
  std::vector<tune::MatmulMeasurement> measurements;
  auto json = nlohmann::ordered_json::array();
  for (const Row& row : rows) {
    const tw_context context = stream.context(row.kernel);
    const auto peers = std::bind_front(make_peers, context);
    measurements.push_back(tune::measure_matmul(context, row.problem, row.cold, peers));
    if (options.json) {
      json.push_back(measurements.back().to_json());
    } else {
      print_row(measurements.back());
    }
  }
  if (options.json) {
    fmt::print("{}\n", json.dump(2));
  } else {
    print_summary(measurements);
  }
  return std::ranges::all_of(measurements, [](auto& each) { return each.ours.verdict.passed(); });
}

}  // namespace
}  // namespace tw::bench

int main(int argc, char** argv) {
  const tw::bench::PeerLibrary library = tw::bench::peer_library();
  CLI::App app(fmt::format("Times matmul beside {}.", library.name));
  tw::bench::Options options;
  add_options(app, options);
  CLI11_PARSE(app, argc, argv);
  if (tw_device_count(library.device.kind) == 0) {
    fmt::print(stderr, "Skipped {}: {}\n", library.name, tw_last_error());
    return 0;
  }
  try {
    return run(options, library) ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
