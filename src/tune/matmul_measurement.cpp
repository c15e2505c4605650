#include "tune/matmul_measurement.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "core/device.h"
#include "tune/text.h"

namespace tw::tune {
namespace {

Verdict run_and_check(const tw_context& context, MatmulTrial& trial, const Call& call) {
  trial.reset_output();
  call(0);
  require_ok(tw_synchronize(&context));
  return trial.check();
}

// The batch axes of the output.
Sizes batch_shape(MatmulCase problem) {
  problem.a_is_vector = true;
  problem.b_is_vector = true;
  return problem.out_shape();
}

}  // namespace

MatmulMeasurement measure_matmul(const tw_context& context, const MatmulCase& problem, bool cold,
                                 const MakePeers& make_peers) {
  require_room_for_operands(context.device, problem.bytes());
  cold = cold || context.device.kind != TW_CPU;
  const int copies = cold ? copies_for_cold_cache(context.device, problem.bytes()) : 1;
  MatmulTrial trial(context, problem, copies);
  std::vector<MatmulCall> views;
  views.reserve(copies);
  for (int copy = 0; copy < copies; ++copy) {
    views.push_back(trial.call(copy));
  }
  std::vector<Call> calls = {[&](int copy) { views[copy].run(context); }};

  MatmulMeasurement measurement = {problem, context.device, cold, {}, {}};
  measurement.ours.verdict = run_and_check(context, trial, calls.front());
  measurement.ours.name = tw_last_kernel();
  if (!measurement.ours.verdict.passed()) {
    return measurement;
  }
  for (const Peer& peer : make_peers ? make_peers(trial, copies) : std::vector<Peer>{}) {
    measurement.peers.push_back({peer.name, run_and_check(context, trial, peer.call)});
    calls.push_back(peer.call);
  }
  const std::vector<double> seconds = time_calls(context, calls, copies);
  measurement.ours.seconds = seconds.front();
  for (size_t peer = 0; peer < measurement.peers.size(); ++peer) {
    measurement.peers[peer].seconds = seconds[peer + 1];
  }
  return measurement;
}

std::string MatmulMeasurement::label() const {
  Sizes sizes = batch_shape(problem);
  sizes.insert(sizes.end(), {problem.m, problem.n, problem.k});
  std::string text = info(problem.dtype).name;
  if (problem.out_dtype) {
    text += fmt::format("->{}", info(*problem.out_dtype).name);
  }
  text += fmt::format(" {}", fmt::join(sizes, "x"));
  text += problem.a.transposed ? " a.T" : "";
  text += problem.b.transposed ? " b.T" : "";
  text += problem.packed ? " packed" : "";
  text += problem.bias ? " bias" : "";
  if (problem.activation != TW_ACTIVATION_NONE) {
    text += fmt::format(" {}", activation_name(problem.activation));
  }
  return text + (cold && device == cpu_device ? " cold" : "");
}

std::string MatmulMeasurement::rate_text(const Result& result) const {
  return quantity_text(problem.operations() / result.seconds,
                       info(problem.dtype).is_any_float() ? "FLOP/s" : "OP/s");
}

nlohmann::ordered_json MatmulMeasurement::to_json() const {
  nlohmann::ordered_json json = {{"op", "matmul"},
                                 {"device", device_name(device)},
                                 {"dtype", info(problem.dtype).name},
                                 {"out_dtype", info(problem.output_type()).name},
                                 {"batch", batch_shape(problem)},
                                 {"m", problem.m},
                                 {"n", problem.n},
                                 {"k", problem.k},
                                 {"transpose_a", problem.a.transposed},
                                 {"transpose_b", problem.b.transposed},
                                 {"packed", problem.packed},
                                 {"bias", problem.bias.has_value()},
                                 {"activation", activation_name(problem.activation)},
                                 {"cold", cold}};
  ours.add_to(json, problem.operations(), problem.bytes());
  for (const Result& peer : peers) {
    json["peers"].push_back({{"name", peer.name},
                             {"relative_error", peer.verdict.relative_error},
                             {"seconds", peer.seconds},
                             {"speedup", peer.seconds / ours.seconds}});
  }
  return json;
}

}  // namespace tw::tune
