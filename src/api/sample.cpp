// The C function of sampling, and the one check of its arguments.
#include "api/sample.h"

#include <algorithm>

#include "api/boundary.h"
#include "api/operands.h"
#include "common/sample.h"
#include "core/device.h"

namespace tw::api {
namespace {

void require_within(double value, const char* name, double limit) {
  if (std::isnan(value) || value < 0 || value > limit) {
    fail(TW_ERROR_ARGUMENT, "{} is {}; expected 0 to {}", name, value, limit);
  }
}

void check_logits(const Tensor& logits) {
  logits.require_type(DType::f32);
  const Shape shape = logits.shape();
  if (logits.rank() != 2 || shape[1] < 1 || std::max(shape[0], shape[1]) > TW_MAX_SAMPLE_SIZE) {
    fail(TW_ERROR_ARGUMENT, "logits has shape {}; expected [M, V], with V from 1 and both up to {}",
         shape_text(shape), TW_MAX_SAMPLE_SIZE);
  }
  if (shape[0] > 0 && shape[1] > 1 && logits.strides()[1] != 1) {
    fail(TW_ERROR_ARGUMENT, "logits has a last stride of {}; expected 1", logits.strides()[1]);
  }
}

void read_sampling(const tw_sampling& sampling, Sample& problem) {
  check_sampling(sampling);
  // Below this, 1 / temperature would overflow, and no noise could change a logit's last bit.
  if (sampling.temperature > 1e-30) {
    problem.temperature = static_cast<float>(sampling.temperature);
    problem.top_k = sampling.top_k < problem.size ? static_cast<int>(sampling.top_k) : 0;
    problem.top_p = static_cast<float>(sampling.top_p);
    problem.seed = sampling.seed;
  }
}

void read_outputs(const tw_sample_args& args, Operands& operands, Sample& problem) {
  const auto add = [&](const tw_tensor* view, const char* name, Shape shape) {
    const Tensor tensor = operands.add(view, name, DType::i32, shape, Access::write);
    return TokenRows{static_cast<int32_t*>(tensor.data()), tensor.strides().front(),
                     tensor.strides().back()};
  };
  const std::array<int64_t, 1> rows = {problem.rows};
  problem.out = add(args.out, "out", rows);
  if (args.positions != nullptr) {
    problem.positions = add(args.positions, "positions", rows);
  }
  if (args.lengths != nullptr) {
    problem.lengths = add(args.lengths, "lengths", rows);
  }
  if (args.history != nullptr) {
    const int64_t size =
        std::clamp<int64_t>(Tensor(args.history, "history").size_from_end(0), 1, INT32_MAX);
    problem.history = add(args.history, "history", std::array{rows[0], size});
    problem.history_size = size;
  }
}

void sample(const tw_context* context, const tw_sample_args& args) {
  const Call call = read_context(context, Tensor(args.logits, "logits").device());
  Operands operands(call.device);
  const Tensor logits = operands.add(args.logits, "logits");
  check_logits(logits);
  Sample problem;
  problem.rows = static_cast<int>(logits.shape()[0]);
  problem.size = static_cast<int>(logits.shape()[1]);
  problem.logits = static_cast<const float*>(logits.data());
  problem.row_stride = logits.strides()[0];
  read_sampling(args.sampling, problem);
  read_outputs(args, operands, problem);
  const char* kernel =
      problem.rows == 0 ? "none" : backend_for(call.device).sample(call.context, problem);
  set_last_kernel(kernel);
  if (is_logging()) {
    fmt::print(stderr, "tilewright: sample device={} m={} v={} -> {}\n", device_name(call.device),
               problem.rows, problem.size, kernel);
  }
}

}  // namespace

void check_sampling(const tw_sampling& sampling) {
  require_within(sampling.temperature, "temperature", 1e6);
  require_within(sampling.top_p, "top_p", 1);
  if (sampling.top_k < 0) {
    fail(TW_ERROR_ARGUMENT, "top_k is {}; expected a count, or 0 for all", sampling.top_k);
  }
}

}  // namespace tw::api

tw_sample_args tw_default_sample_args(const tw_tensor* logits, const tw_tensor* out) {
  tw_sample_args args = {};
  args.struct_size = sizeof(args);
  args.logits = logits;
  args.out = out;
  args.sampling.top_p = 1;
  return args;
}

tw_status tw_sample(const tw_context* context, const tw_sample_args* args) {
  return tw::api::guard([&] { tw::api::sample(context, tw::api::require_struct(args, "args")); });
}
