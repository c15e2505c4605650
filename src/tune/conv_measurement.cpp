#include "tune/conv_measurement.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/device.h"
#include "tune/text.h"
#include "tune/timing.h"

namespace tw::tune {
namespace {

std::vector<std::string> names_of(const ConvOutputs& outputs) {
  std::vector<std::string> names(outputs.size());
  std::ranges::transform(outputs, names.begin(), role_name);
  return names;
}

}  // namespace

double ConvWork::products() const {
  return static_cast<double>(std::ssize(outputs) - std::ranges::count(outputs, ConvRole::d_bias));
}

ConvMeasurement measure_conv(const tw_context& context, const ConvWork& work, bool is_cold) {
  constexpr double checked_terms = 2e6;
  require_room_for_operands(context.device, 2 * work.shape.bytes());
  const int copies = is_cold ? copies_for_cold_cache(context.device, work.shape.bytes()) : 1;
  ConvTrial trial(context.device, work.shape, copies);
  const Call call = [&](int copy) { require_ok(trial.call(copy).run(context, work.outputs)); };
  call(0);
  require_ok(tw_synchronize(&context));
  ConvMeasurement measurement = {
      work, context.device, {tw_last_kernel(), trial.check(work.outputs, checked_terms)}};
  if (measurement.ours.verdict.passed()) {
    measurement.ours.seconds = time_calls(context, {call}, copies).front();
  }
  return measurement;
}

std::string ConvMeasurement::label() const {
  return fmt::format("{}: {}", problem.shape.label(), fmt::join(names_of(problem.outputs), " "));
}

std::string ConvMeasurement::rate_text(const Result& result) const {
  return quantity_text(problem.operations() / result.seconds, "FLOP/s");
}

nlohmann::ordered_json ConvMeasurement::to_json() const {
  const ConvCase& shape = problem.shape;
  nlohmann::ordered_json json = {{"op", "conv"},
                                 {"device", device_name(device)},
                                 {"dtype", info(shape.dtype).name},
                                 {"x", shape.x_shape()},
                                 {"weight", shape.weight_shape()},
                                 {"stride", shape.stride},
                                 {"padding", shape.padding},
                                 {"dilation", shape.dilation},
                                 {"groups", shape.groups},
                                 {"bias", shape.bias},
                                 {"channels_last", shape.x.is_channels_last},
                                 {"outputs", names_of(problem.outputs)}};
  ours.add_to(json, problem.operations(), problem.bytes());
  return json;
}

}  // namespace tw::tune
