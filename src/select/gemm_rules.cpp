#include "select/gemm_rules.h"

#include <algorithm>
#include <initializer_list>
#include <limits>

#include "core/dtype.h"
#include "select/config_fields.h"

namespace tw::select {
namespace {

struct Rule {
  bool holds;
  const char* text;
};

const char* first_broken(std::initializer_list<Rule> rules) {
  const auto* broken = std::ranges::find(rules, false, &Rule::holds);
  return broken == rules.end() ? nullptr : broken->text;
}

const char* broken_hopper_rule(const GemmPlan& plan, const GpuTarget& target) {
  const GemmConfig& config = plan.config;
  const bool is_direct = plan.layout.summing == GemmSumming::direct;
  const bool is_split = plan.layout.summing == GemmSumming::split;
  const int sums_per_thread =
      config.tile_m * config.tile_n / (config.warps_m * 32) + (is_direct ? 0 : config.tile_n / 2);
  return first_broken({
      {target.is_hopper(), "the Hopper loop needs an sm_90 GPU"},
      {config.gather == 0, "gather belongs to the portable loop"},
      {plan.a_dtype != DType::f64, "wgmma does not multiply f64"},
      {config.tile_k * info(plan.a_dtype).size == hopper::row_bytes,
       "tile_k must span 128 bytes, which for f32 in full precision are of bf16"},
      {config.warps_m % 4 == 0 && config.warps_n == 1, "wgmma takes warps in fours along M"},
      {config.multiplying_warps() <= 12, "at most 12 warps can multiply"},
      {config.tile_m % (config.warps_m * hopper::warp_rows) == 0 && config.tile_m <= 256,
       "tile_m must be a multiple of 16 * warps_m, and at most 256"},
      {is_power_of_two(config.tile_n) || config.tile_n == 192,
       "tile_n must be 192 or a power of two"},
      {sums_per_thread <= (config.multiplying_warps() > 8 ? (is_direct ? 96 : 128) : 192),
       "the sums do not fit in the registers"},
      {is_power_of_two(config.cluster_m * config.cluster_n) && config.cluster_size() <= 8,
       "a cluster has at most 8 blocks, and 1, 2 or 4 along M and along N"},
      {config.tile_n % (8 * config.cluster_m) == 0, "each block must load a multiple of 8 columns"},
      {config.cluster_k == 1 || config.teams == 1, "a cluster that splits K has one team"},
      {is_direct || config.teams == 1, "FP8 and f32 in full precision have one team"},
      {!is_split || (config.tile_m == config.warps_m * hopper::warp_rows && config.stages >= 3),
       "f32 in full precision needs 16 rows for each warp, and 3 stages"},
  });
}

const char* broken_portable_rule(const GemmConfig& config, DType dtype, const GpuTarget& target) {
  const int size = info(dtype).size;
  const int threads = config.multiplying_warps() * target.lanes;
  const bool has_small_steps = target.has_matrix_step(dtype);
  return first_broken({
      {config.cluster_size() == 1 && config.teams == 1 && config.prefetch == 0,
       "clusters, teams and prefetch belong to the Hopper loop"},
      {is_power_of_two(config.tile_m) && is_power_of_two(config.tile_n) &&
           is_power_of_two(config.tile_k) && is_power_of_two(threads),
       "the tile's sizes and the number of warps must be powers of two"},
      {config.tile_k * size >= 64, "tile_k must span at least 64 bytes"},
      {config.tile_m / config.warps_m >= (has_small_steps ? 16 : target.lanes / 2) &&
           config.tile_n / config.warps_n >= (has_small_steps ? 16 : 32),
       "each warp needs at least one matrix step of the tile"},
      {std::max({config.tile_m, config.tile_n, config.tile_k}) * size <= 16 * threads,
       "the threads must cover a line of a tile"},
      {config.gather == 0 || (std::max({config.tile_m, config.tile_n, config.tile_k}) <= threads &&
                              std::min(config.tile_m, config.tile_n) * config.tile_k >= threads),
       "to gather, the threads must cover a line of a tile and no more than a tile"},
      {threads <= 1024 && config.tile_m * config.tile_n <= 128 * threads,
       "the sums do not fit in the registers"},
  });
}

}  // namespace

const char* broken_rule(const GemmPlan& plan, const GemmShape& shape, const GpuTarget& target) {
  const GemmConfig& config = plan.config;
  const char* broken = config.loop == MainLoop::hopper
                           ? broken_hopper_rule(plan, target)
                           : broken_portable_rule(config, plan.a_dtype, target);
  if (broken != nullptr) {
    return broken;
  }
  return first_broken({
      {shared_bytes(plan) <= target.shared_bytes, "the stages do not fit in shared memory"},
      {config.slices == 1 || shape.batch_outer == 1,
       "slices need the outer batch axis for themselves"},
      {plan.layout.summing != GemmSumming::split || shape.k <= 1 << 29,
       "f32 in three parts has a K of at most 2^29"},
      {shape.groups == 0 || (config.slices * config.cluster_k == 1 && config.swap == 0),
       "groups can neither split K nor swap the operands"},
      {config.stream_k == 0 ||
           (config.slices * config.cluster_k * config.teams == 1 && shape.groups == 0),
       "Stream-K has one team, no groups and no other split of K"},
      {config.stream_k == 0 ||
           plan.steps <= StreamK::max_steps / std::max<int64_t>(plan.clusters, 1),
       "Stream-K takes at most 2^30 steps in all tiles"},
      {plan.clusters * config.cluster_size() <= std::numeric_limits<int32_t>::max(),
       "one call can have at most 2^31 - 1 tiles"},
  });
}

}  // namespace tw::select
