#include "tune/linear_measurement.h"

#include <nlohmann/json.hpp>

#include "core/device.h"
#include "tune/linear_trial.h"
#include "tune/text.h"
#include "tune/timing.h"

namespace tw::tune {

LinearMeasurement measure_linear(const tw_context& context, const LinearCase& problem) {
  const double bytes = problem.bytes() +
                       element_count({problem.m, problem.k, info(problem.x_dtype).size}) +
                       element_count({problem.m, problem.n, info(problem.out_dtype).size});
  require_room_for_operands(context.device, bytes);
  const int copies = copies_for_cold_cache(context.device, bytes);
  LinearTrial trial(context, problem, copies);
  const Call call = [&](int copy) { trial.call(copy).run(context); };
  call(0);
  require_ok(tw_synchronize(&context));
  LinearMeasurement measurement = {problem, context.device, {tw_last_kernel(), trial.check()}};
  if (measurement.ours.verdict.passed()) {
    measurement.ours.seconds = time_calls(context, {call}, copies).front();
  }
  return measurement;
}

std::string LinearMeasurement::rate_text(const Result& result) const {
  return quantity_text(problem.operations() / result.seconds, "FLOP/s");
}

nlohmann::ordered_json LinearMeasurement::to_json() const {
  nlohmann::ordered_json json = {{"op", "linear"},
                                 {"device", device_name(device)},
                                 {"type", problem.weight_type().name},
                                 {"dtype", info(problem.x_dtype).name},
                                 {"out_dtype", info(problem.out_dtype).name},
                                 {"m", problem.m},
                                 {"n", problem.n},
                                 {"k", problem.k},
                                 {"norm", std::array{"none", "rms", "layer"}.at(problem.norm)},
                                 {"bias", problem.bias},
                                 {"activation", activation_name(problem.activation)},
                                 {"gated", problem.is_gated},
                                 {"residual", problem.residual != Residual::none},
                                 {"rope", problem.rope.has_value()}};
  ours.add_to(json, problem.operations(), problem.bytes());
  return json;
}

}  // namespace tw::tune
