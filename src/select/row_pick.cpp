#include "select/row_pick.h"

#include <algorithm>
#include <bit>

#include "common/rows/quantize.h"
#include "core/dtype.h"

namespace tw::select {
namespace {

constexpr int access_bytes = 16;
constexpr int least_threads = 128;

bool has_columns(const RowOperand& operand) {
  return operand.dtype != no_type && !operand.is_scalar;
}

bool is_aligned(const RowOperand& operand, int width) {
  if (!has_columns(operand)) {
    return true;
  }
  int64_t strides = operand.place_stride;
  for (const int64_t stride : operand.strides) {
    strides |= stride;
  }
  const int size = info(operand.dtype).size;
  width = operand.dtype == DType::e2m1_x2 ? width / 2 : width;
  const int64_t bytes = reinterpret_cast<intptr_t>(operand.data) | strides * size;
  return operand.column_stride == 1 && bytes % std::min(width * size, access_bytes) == 0;
}

// As many columns as fill an access to the first operand, if all of them allow it.
int width_for(const RowProblem& problem) {
  int width = access_bytes / info(problem.operands[0].dtype).size;
  const auto fits = [&](const RowOperand& operand) { return is_aligned(operand, width); };
  while (width > 1 && ((problem.columns | problem.settings.pairs) % width != 0 ||
                       !std::ranges::all_of(problem.operands, fits))) {
    width /= 2;
  }
  return width;
}

int lanes_for(int64_t accesses, int steps, int most) {
  return static_cast<int>(
      std::min<uint64_t>(std::bit_ceil<uint64_t>(divide_up(accesses, steps)), most));
}

void shape_team(RowConfig& config, const RowProblem& problem, const GpuTarget& target) {
  const int64_t accesses = problem.columns / config.width;
  if (problem.op == RowOp::rope) {
    // A lane takes both halves of its pairs. With no barrier, q, k and v can share a block size.
    config.lanes = lanes_for(accesses, 2, target.lanes);
    return;
  }
  // Narrow accesses need more of them in flight. A few rows are done soonest by many threads.
  const int narrowness = config.width > 2 ? 1 : 4;
  const bool is_small = accesses * problem.rows <= int64_t{target.processors} * 512;
  // Cross-entropy waits for its target before it can use the row.
  const int usual = problem.op == RowOp::cross_entropy ? 4 : 2;
  const int wanted = is_small ? 1 : usual * narrowness;
  // Column sums and the next row take registers that 1024 threads do not have.
  const int most_lanes = problem.is_elementwise ? least_threads : config.sums != 0 ? 512 : 1024;
  config.lanes = lanes_for(accesses, wanted, most_lanes);
  if (problem.op == RowOp::cross_entropy) {
    config.lanes = std::max(config.lanes, target.lanes);
  }
  const int64_t steps = divide_up(accesses, config.lanes);
  if (problem.is_elementwise) {
    config.steps = static_cast<int>(std::min<int64_t>(steps, wanted));
  } else if (steps <= (config.sums != 0 ? 2 : 4) * narrowness) {
    config.steps = static_cast<int>(steps);
  }
}

// A quantiser waits for a peak between its loads and its stores, so it wants more loads in flight.
void shape_quantizer_team(RowConfig& config, const RowProblem& problem, const GpuTarget& target) {
  const int64_t accesses = problem.columns / config.width;
  const int narrowness = config.width > 2 ? 1 : 2;
  const bool is_small = accesses * problem.rows <= int64_t{target.processors} * 512;
  // Five steps fit widths such as 5120 and 8960 with no idle warp.
  const int wanted = is_small ? 1 : (problem.is_elementwise ? 4 : 5) * narrowness;
  config.lanes = lanes_for(accesses, wanted, problem.is_elementwise ? least_threads : 1024);
  // A group lies in part of a warp, or else in the whole team.
  const int group_lanes = config.quantizer.group / config.width;
  config.lanes = group_lanes > target.lanes ? group_lanes : std::max(config.lanes, group_lanes);
  const int64_t steps = divide_up(accesses, config.lanes);
  if (problem.is_elementwise) {
    config.steps = static_cast<int>(std::min<int64_t>(steps, wanted));
  } else if (steps <= std::max(wanted, 4)) {
    config.steps = static_cast<int>(steps);
  }
  // With no branch between the steps, they share their addresses and their loads overlap. That
  // takes registers, which neither large blocks nor a second input leave.
  const auto has = [&](int slot) { return problem.operands[slot].dtype != no_type; };
  const bool has_counts = problem.op == RowOp::quantize && has(rows::Quantize::row_counts);
  config.is_full = config.lanes > target.lanes && config.lanes <= 256 && !has(1) && !has_counts &&
                   config.steps > 0 && accesses % (int64_t{config.lanes} * config.steps) == 0;
}

// All but the shape of the team.
RowConfig describe(const RowProblem& problem) {
  RowConfig config = {.width = width_for(problem),
                      .axes = problem.axes,
                      .variant = problem.variant,
                      .quantizer = problem.settings.quantizing.form};
  for (int slot = 0; slot < max_row_operands; ++slot) {
    const RowOperand& operand = problem.operands[slot];
    config.types |= static_cast<uint64_t>(operand.dtype) << RowConfig::type_bits * slot;
    config.is_strided |= has_columns(operand) && operand.column_stride != 1;
  }
  for (int sum = 0; sum < max_column_sums; ++sum) {
    config.sums |= problem.sums[sum].groups > 0 ? 1U << sum : 0;
  }
  return config;
}

}  // namespace

RowConfig pick_rows(const RowProblem& problem, const GpuTarget& target) {
  RowConfig config = describe(problem);
  const bool quantizes = problem.op == RowOp::quantize || problem.op == RowOp::norm_quantize;
  (quantizes ? shape_quantizer_team : shape_team)(config, problem, target);
  config.threads = config.lanes > target.lanes ? config.lanes : least_threads;
  return config;
}

RowConfig pick_row_list(const RowProblem& problem) {
  RowConfig config = describe(problem);
  config.threads = config.lanes = 256;
  config.steps = problem.is_elementwise ? 2 : 0;
  return config;
}

}  // namespace tw::select
