// AdamW's C function, and the one check of its arguments.
#include "common/rows/adamw.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "api/row_call.h"
#include "core/overlap.h"
#include "tilewright/training.h"

namespace tw::api {
namespace {

using Op = rows::AdamW;

// By slot.
constexpr std::array names = {"exp_avg", "exp_avg_sq", "gradient", "parameter", "master"};
using Views = std::array<const tw_tensor*, names.size()>;

void require_below(double value, const char* name, double limit) {
  if (std::isnan(value) || value < 0 || value >= limit) {
    fail(TW_ERROR_ARGUMENT, "{} is {}; expected at least 0 and below {}", name, value, limit);
  }
}

RowSettings settings_for(const tw_adamw_args& args) {
  if (args.step < 1 || args.count < 1) {
    fail(TW_ERROR_ARGUMENT, "step is {} and count is {}; expected each to be at least 1", args.step,
         args.count);
  }
  require_below(args.learning_rate, "learning_rate", INFINITY);
  require_below(args.weight_decay, "weight_decay", INFINITY);
  require_below(args.beta1, "beta1", 1);
  require_below(args.beta2, "beta2", 1);
  const auto correction = [&](double beta) { return 1 - std::pow(beta, args.step); };
  return {.epsilon = check_epsilon(args.epsilon),
          .adamw = {.learning_rate = static_cast<float>(args.learning_rate),
                    .weight_decay = static_cast<float>(args.weight_decay),
                    .decay = static_cast<float>(1 - args.learning_rate * args.weight_decay),
                    .mean_gain = static_cast<float>(1 - args.beta1),
                    .beta2 = static_cast<float>(args.beta2),
                    .square_gain = static_cast<float>(1 - args.beta2),
                    .mean_correction = static_cast<float>(1 / correction(args.beta1)),
                    .root_correction = static_cast<float>(1 / std::sqrt(correction(args.beta2))),
                    .step = static_cast<float>(args.step),
                    .log_beta1 = static_cast<float>(std::log(args.beta1)),
                    .log_beta2 = static_cast<float>(std::log(args.beta2))}};
}

// The length of the one row that the tensors are, if they fill their memory in the same order.
std::optional<int64_t> flat_length(const Views& views) {
  const Tensor first(views[0], names[0]);
  for (int axis = 0; axis < first.rank() && !first.is_empty(); ++axis) {
    for (const tw_tensor* view : views) {
      if (view != nullptr &&
          Tensor(view, "").stride_from_end(axis) != first.stride_from_end(axis)) {
        return std::nullopt;
      }
    }
  }
  const std::optional<int64_t> length = dense_length(first);
  return length <= TW_MAX_ROW_SIZE ? length : std::nullopt;
}

// Checks an entry, and adds its written tensors to `written`.
void check_entry(Operands& operands, const Views& views, std::vector<Tensor>& written) {
  const Shape shape = Tensor(views[Op::parameter], names[Op::parameter]).shape();
  for (size_t slot = 0; slot < views.size(); ++slot) {
    if (slot != Op::master || views.at(slot) != nullptr) {
      const Access access = slot == Op::gradient ? Access::read : Access::write;
      const Tensor tensor = operands.add(views.at(slot), names.at(slot), access);
      tensor.require_float();
      tensor.require_shape(shape);
      if (access == Access::write && !tensor.is_empty()) {
        written.push_back(tensor);
      }
    }
  }
}

RowProblem describe(tw_device device, const Views& views, const RowSettings& settings) {
  const std::optional<int64_t> length = flat_length(views);
  const auto view_of = [&](int slot) {
    const tw_tensor& view = *views.at(slot);
    return length ? tw_dense_tensor(view.data, view.dtype, device, 1, &*length) : view;
  };
  Operands operands(device);
  const tw_tensor first = view_of(0);
  RowPart part(operands, RowOp::adamw, &first, names[0]);
  for (int slot = 1; slot < std::ssize(views); ++slot) {
    if (views.at(slot) != nullptr) {
      const tw_tensor view = view_of(slot);
      part.bind(slot, Tensor(&view, names.at(slot)));
    }
  }
  part.finish();
  RowProblem problem = part.problem();
  // Half a unit in the parameter's last place, and a little more. Only f16's subnormals matter.
  const DType dtype = problem.operands[Op::parameter].dtype;
  problem.settings = settings;
  problem.settings.adamw.rounding = std::ldexp(1.001F, -info(dtype).precision);
  problem.settings.adamw.least_rounding = dtype == DType::f16 ? 0x1.01p-25F : 0;
  return problem;
}

// A tensor that is listed twice would take two steps, or on a GPU race with itself.
void require_all_apart(std::vector<Tensor>& written) {
  std::ranges::sort(written, {}, [](const Tensor& tensor) {
    return reinterpret_cast<intptr_t>(tensor.data()) + tensor.extent().begin;
  });
  for (size_t index = 1; index < written.size(); ++index) {
    require_apart(written[index - 1], written[index]);
  }
}

void adamw(const tw_context* context, const tw_adamw_args& args) {
  const RowSettings settings = settings_for(args);
  const std::span entries(&require_pointer(args.tensors, "tensors"), args.count);
  const Call call = read_context(context, Tensor(entries[0].parameter, "parameter").device());
  std::vector<RowProblem> problems;
  std::vector<Tensor> written;
  problems.reserve(entries.size());
  for (const tw_adamw_tensors& entry : entries) {
    const Views views = {entry.exp_avg, entry.exp_avg_sq, entry.gradient, entry.parameter,
                         entry.master};
    Operands operands(call.device);
    const std::array scalars = {
        add_scalar(operands, entry.step_offset, "step_offset"),
        add_scalar(operands, args.gradient_scale, "gradient_scale"),
        add_scalar(operands, args.learning_rate_override, "learning_rate_override")};
    check_entry(operands, views, written);
    if (!Tensor(entry.parameter, "parameter").is_empty()) {
      problems.push_back(describe(call.device, views, settings));
      std::ranges::copy(scalars, &problems.back().operands[Op::step_offset]);
    }
  }
  require_all_apart(written);
  run_rows(call, problems);
}

}  // namespace
}  // namespace tw::api

tw_status tw_adamw(const tw_context* context, const tw_adamw_args* args) {
  return tw::api::guard([&] { tw::api::adamw(context, tw::api::require_struct(args, "args")); });
}
