#include "select/conv_pick.h"

#include <algorithm>

#include "core/dtype.h"
#include "core/error.h"
#include "select/config_text.h"
#include "select/gemm_cost.h"
#include "select/gemm_pick.h"
#include "select/gemm_rules.h"

namespace tw::select {
namespace {

int64_t pitch_for(const ConvShape& shape, MainLoop loop) {
  const int bytes = loop == MainLoop::hopper ? hopper::row_bytes : 16;
  return round_up(shape.channels, bytes / info(shape.dtype).size);
}

// TMA loads 64 channels at a time. With groups, any that are left over would be the next group's.
bool suits_hopper(const ConvShape& shape) {
  const int64_t pitch = pitch_for(shape, MainLoop::hopper);
  const int64_t most = shape.groups > 1 ? shape.channels : 2 * pitch_for(shape, MainLoop::portable);
  return shape.suits_tma && info(shape.dtype).size == 2 && pitch <= most;
}

GemmShape as_product(const ConvShape& shape, int64_t pitch) {
  const bool is_forward = !shape.is_weight_gradient;
  const OperandShape operand = {.k_major = is_forward, .padded = true, .copies = shape.groups};
  return {.m = is_forward ? shape.places : shape.taps * pitch,
          .n = shape.filters,
          .k = is_forward ? shape.taps * pitch : shape.places,
          .batch_inner = shape.groups,
          .dtype = shape.dtype,
          .out_dtype = shape.out_dtype,
          .a = operand,
          .b = operand,
          .simple_output = shape.is_matrix};
}

// Of the tiles that matmul has room for. Finding the windows takes further registers.
bool spills(const GemmConfig& config, const ConvShape& shape, const GpuTarget& target) {
  const int sums = config.tile_m * config.tile_n;
  if (shape.dtype != DType::f32) {
    return target.is_nvidia() && !target.is_hopper() && sums > 128 * 128;
  }
  // On RDNA 1 and 2, two waves have no room for their share of a weight gradient's copies.
  const bool is_cramped = target.is_rdna() && !target.has_matrix_step(DType::f16) &&
                          shape.is_weight_gradient && config.multiplying_warps() == 2;
  // Each sum has a second register, for its total so far.
  return sums > 64 * 64 || is_cramped;
}

// The windows are always A.
bool can_serve(const GemmPlan& plan, const ConvShape& shape, const GpuTarget& target) {
  const GemmConfig& config = plan.config;
  return !spills(config, shape, target) && config.swap == 0 && config.cluster_n == 1 &&
         !plan.layout.has_extras() && !plan.relays_a() && !plan.relays_b();
}

// Matmul's tiles that are as narrow as 64 filters are low too. Higher ones share each load of the
// filters, or of y, among more windows: measured, that gains 1.4 times.
std::optional<GemmConfig> high_tile(const ConvShape& shape, const GpuTarget& target) {
  if (shape.filters > 64 || shape.groups * shape.places < int64_t{256} * target.processors) {
    return std::nullopt;
  }
  if (!shape.is_weight_gradient) {
    return GemmConfig{
        .tile_m = 128, .tile_n = shape.filters > 32 ? 64 : 32, .teams = 2, .stages = 8};
  }
  GemmConfig config = {.tile_m = 192, .tile_n = 64, .warps_m = 12, .stages = 6};
  const int64_t tiles =
      shape.groups * divide_up(shape.taps * pitch_for(shape, MainLoop::hopper), config.tile_m);
  config.slices = static_cast<int>(std::max<int64_t>(target.processors / tiles, 1));
  return config;
}

std::optional<ConvPlan> best_plan(const ConvShape& shape, const GpuTarget& target, MainLoop loop,
                                  const std::optional<GemmConfig>& asked) {
  const int64_t pitch = pitch_for(shape, loop);
  const GemmShape product = as_product(shape, pitch);
  std::vector<GemmPlan> plans =
      asked ? std::vector{plan_gemm(product, *asked)} : gemm_candidates(product, target, loop);
  std::erase_if(plans, [&](const GemmPlan& plan) {
    return !can_serve(plan, shape, target) || broken_rule(plan, product, target) != nullptr;
  });
  if (plans.empty()) {
    return std::nullopt;
  }
  GemmPlan best = std::ranges::min(
      plans, {}, [&](const GemmPlan& plan) { return estimate_seconds(plan, product, target); });
  if (!shape.has_chunks && (shape.is_weight_gradient || best.config.slices == 1)) {
    best.layout.store = GemmStore::columns;
  }
  return ConvPlan{best, pitch};
}

}  // namespace

WindowBounds::WindowBounds(const Conv& problem)
    : has_depth(problem.input[1] > 1 || problem.output[1] > 1 || problem.taps[1] > 1 ||
                problem.padding[1] != 0) {
  // The corners and a tap's reach share 16 bits among the axes.
  const int64_t range = has_depth ? 32 : 256;
  const auto fits = [&](int64_t corner) { return corner >= -range / 2 && corner < range / 2; };
  for (int axis = 1; axis < conv_axes; ++axis) {
    lower[axis] = -problem.padding[axis];
    upper[axis] =
        lower[axis] + (problem.output[axis] - 1) * problem.stride[axis] - (problem.input[axis] - 1);
    suits_tma = suits_tma && fits(lower[axis]) && fits(upper[axis]) && problem.stride[axis] <= 8 &&
                (problem.taps[axis] - 1) * problem.dilation[axis] < range;
  }
}

bool has_aligned_channels(const ConvTensor& tensor, int64_t channels) {
  const int64_t size = info(tensor.dtype).size;
  const auto is_whole = [&](int64_t elements) { return elements * size % 16 == 0; };
  return tensor.channel_stride == 1 && reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0 &&
         is_whole(channels) && is_whole(tensor.group_stride) &&
         std::ranges::all_of(tensor.strides, is_whole);
}

ConvShape shape_of(const Conv& problem) {
  const ConvTensor& y = problem.y;
  const bool is_forward = !problem.is_weight_gradient;
  const int64_t places = product(problem.output);
  const bool has_chunks =
      is_forward && problem.filters % 8 == 0 && has_aligned_channels(y, problem.filters);
  const std::optional<int64_t> stride = y.joined_stride(problem.output);
  return {.is_weight_gradient = problem.is_weight_gradient,
          .places = places,
          .taps = product(problem.taps),
          .groups = problem.groups,
          .channels = problem.channels,
          .filters = problem.filters,
          .dtype = problem.multiplied(),
          .out_dtype = is_forward ? y.dtype : DType::f32,
          .suits_tma = WindowBounds(problem).suits_tma,
          .has_chunks = has_chunks,
          .is_matrix = has_chunks && stride &&
                       has_aligned_rows({y.data, y.dtype, *stride, 1, 0, y.group_stride}, places,
                                        problem.filters)};
}

ConvPlan pick_conv(const ConvShape& shape, const GpuTarget& target, std::string_view kernel) {
  const GemmConfig asked = parse_config(kernel, target);
  std::optional<ConvPlan> plan;
  if (asked.loop == MainLoop::portable || suits_hopper(shape)) {
    if (kernel.find('=') != std::string_view::npos) {
      plan = best_plan(shape, target, asked.loop, asked);
    }
    if (!plan && asked.loop == MainLoop::hopper) {
      plan = best_plan(shape, target, asked.loop, high_tile(shape, target));
    }
    plan = plan ? plan : best_plan(shape, target, asked.loop, std::nullopt);
  }
  plan = plan ? plan : best_plan(shape, target, MainLoop::portable, std::nullopt);
  if (!plan) {
    fail(TW_ERROR_ARGUMENT, "{} groups of {} places by {} filters are over 2^31 - 1 tiles",
         shape.groups, shape.places, shape.filters);
  }
  return *plan;
}

}  // namespace tw::select
