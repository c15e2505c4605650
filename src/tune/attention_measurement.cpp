#include "tune/attention_measurement.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/device.h"
#include "tune/attention_trial.h"
#include "tune/text.h"
#include "tune/timing.h"

namespace tw::tune {

AttentionMeasurement measure_attention(const tw_context& context, const AttentionCase& problem,
                                       bool cold) {
  require_room_for_operands(context.device, problem.bytes());
  cold = cold || context.device.kind != TW_CPU;
  const int copies = cold ? copies_for_cold_cache(context.device, problem.bytes()) : 1;
  AttentionTrial trial(context.device, problem, copies);
  std::vector<AttentionCall> calls;
  calls.reserve(copies);
  for (int copy = 0; copy < copies; ++copy) {
    calls.push_back(trial.call(copy));
    calls.back().run(context);  // a backward pass needs each copy's out and lse
  }
  AttentionMeasurement measurement = {problem, context.device, cold, {tw_last_kernel(), {}}};
  require_ok(tw_synchronize(&context));
  measurement.ours.verdict = trial.check();
  if (measurement.ours.verdict.passed()) {
    const Call timed = [&](int copy) {
      problem.backward ? calls[copy].run_backward(context) : calls[copy].run_forward(context);
    };
    measurement.ours.seconds = time_calls(context, {timed}, copies).front();
  }
  return measurement;
}

std::string AttentionMeasurement::label() const {
  std::string text =
      fmt::format("{} B{} H{}", info(problem.dtype).name, problem.batch, problem.heads);
  text += problem.key_heads ? fmt::format("/{}", *problem.key_heads) : "";
  text += fmt::format(" S{}", problem.queries);
  text += problem.keys != problem.queries ? fmt::format("x{}", problem.keys) : "";
  text += fmt::format(" D{}", problem.head_size);
  text += problem.causal ? " causal" : "";
  text += problem.block_mask ? fmt::format(" {:g}%", 100 * problem.block_mask->kept) : "";
  text += problem.eight_bit ? " 8bit" : "";
  text += problem.backward ? " backward" : "";
  return text + (cold && device == cpu_device ? " cold" : "");
}

std::string AttentionMeasurement::rate_text(const Result& result) const {
  return quantity_text(problem.operations() / result.seconds, "FLOP/s");
}

nlohmann::ordered_json AttentionMeasurement::to_json() const {
  nlohmann::ordered_json json = {{"op", "attention"},
                                 {"device", device_name(device)},
                                 {"dtype", info(problem.dtype).name},
                                 {"batch", problem.batch},
                                 {"heads", problem.heads},
                                 {"key_heads", problem.key_heads.value_or(problem.heads)},
                                 {"queries", problem.queries},
                                 {"keys", problem.keys},
                                 {"head_size", problem.head_size},
                                 {"causal", problem.causal},
                                 {"backward", problem.backward},
                                 {"precision", problem.eight_bit ? "8bit" : "full"},
                                 {"blocks", problem.block_mask ? problem.block_mask->kept : 1},
                                 {"cold", cold}};
  ours.add_to(json, problem.operations(), problem.bytes());
  return json;
}

}  // namespace tw::tune
