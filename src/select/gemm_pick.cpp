#include "select/gemm_pick.h"

#include <algorithm>
#include <array>
#include <span>

#include "core/dtype.h"
#include "core/error.h"
#include "select/config_text.h"
#include "select/gemm_cost.h"
#include "select/gemm_rules.h"

namespace tw::select {
namespace {

// tile_k is given in bytes here, and stages is an upper limit.
constexpr std::array hopper_tiles = {
    GemmConfig{.tile_m = 128, .tile_n = 256, .tile_k = 128, .warps_m = 8},
    GemmConfig{.tile_m = 128, .tile_n = 192, .tile_k = 128, .warps_m = 8, .stages = 5},
    GemmConfig{
        .tile_m = 128, .tile_n = 192, .tile_k = 128, .teams = 2, .store_slots = 1, .stages = 5},
    GemmConfig{.tile_m = 128, .tile_n = 128, .tile_k = 128, .warps_m = 8, .stages = 6},
    GemmConfig{.tile_m = 64, .tile_n = 128, .tile_k = 128, .stages = 8},
    GemmConfig{.tile_m = 64, .tile_n = 64, .tile_k = 128, .stages = 13},
    GemmConfig{.tile_m = 64, .tile_n = 64, .tile_k = 128, .stages = 6},
    GemmConfig{.tile_m = 64, .tile_n = 32, .tile_k = 128, .stages = 8},
    GemmConfig{.tile_m = 64, .tile_n = 16, .tile_k = 128, .stages = 8},
};

// For sums that are promoted, whose partial sums take registers too.
constexpr std::array promoting_tiles = {
    GemmConfig{.tile_m = 256, .tile_n = 128, .tile_k = 128, .warps_m = 8, .store_slots = 1},
    GemmConfig{
        .tile_m = 128, .tile_n = 192, .tile_k = 128, .warps_m = 8, .store_slots = 1, .stages = 5},
    GemmConfig{.tile_m = 128, .tile_n = 128, .tile_k = 128, .warps_m = 8, .stages = 6},
    GemmConfig{.tile_m = 64, .tile_n = 128, .tile_k = 128, .stages = 8},
    GemmConfig{.tile_m = 64, .tile_n = 64, .tile_k = 128, .stages = 13},
    GemmConfig{.tile_m = 64, .tile_n = 64, .tile_k = 128, .stages = 6},
    GemmConfig{.tile_m = 64, .tile_n = 32, .tile_k = 128, .stages = 8},
    GemmConfig{.tile_m = 64, .tile_n = 16, .tile_k = 128, .stages = 8},
};

constexpr GemmConfig portable_tile(int m, int n, int k_bytes, int warps_m, int warps_n) {
  return {.loop = MainLoop::portable,
          .tile_m = m,
          .tile_n = n,
          .tile_k = k_bytes,
          .warps_m = warps_m,
          .warps_n = warps_n};
}

constexpr std::array matrix_step_tiles = {
    portable_tile(128, 256, 64, 2, 4), portable_tile(128, 128, 64, 2, 4),
    portable_tile(64, 64, 128, 2, 2),  portable_tile(64, 16, 128, 4, 1),
    portable_tile(128, 32, 64, 4, 1),
};

// The patches of NVIDIA's largest tile would not fit in 64 KiB, so here it stands upright.
constexpr std::array amd_step_tiles = {portable_tile(256, 128, 64, 2, 4), matrix_step_tiles[1],
                                       matrix_step_tiles[2], matrix_step_tiles[3]};

constexpr std::array plain_step_tiles = {
    portable_tile(128, 64, 64, 4, 1), portable_tile(64, 64, 64, 2, 2),
    portable_tile(32, 64, 128, 1, 2), portable_tile(16, 128, 128, 1, 4),
    portable_tile(128, 32, 64, 4, 1),
};

constexpr std::array f64_tiles = {
    portable_tile(128, 128, 128, 2, 4), portable_tile(128, 64, 128, 4, 2),
    portable_tile(64, 64, 128, 2, 2),   portable_tile(32, 64, 128, 2, 2),
    portable_tile(64, 16, 128, 4, 1),
};

std::span<const GemmConfig> tiles_for(MainLoop loop, const GemmShape& shape,
                                      const GpuTarget& target) {
  if (loop == MainLoop::hopper) {
    if (summing_of(shape, loop) == GemmSumming::direct) {
      return hopper_tiles;
    }
    return promoting_tiles;
  }
  if (shape.dtype == DType::f64) {
    return f64_tiles;
  }
  if (!target.has_matrix_step(shape.dtype)) {
    return plain_step_tiles;
  }
  if (target.is_nvidia()) {
    return matrix_step_tiles;
  }
  return amd_step_tiles;
}

// Over a short K, plain multiply-adds err less. The parts take half as much room again as the
// operands do, which a huge product might not have.
bool suits_splitting(const GemmShape& shape) {
  constexpr double most_bytes = 0x1p33;
  const double lines = static_cast<double>(shape.m) * static_cast<double>(shape.a.copies) +
                       static_cast<double>(shape.n) * static_cast<double>(shape.b.copies);
  return shape.k >= 128 && 6 * lines * static_cast<double>(shape.k) <= most_bytes;
}

class Candidates {
 public:
  Candidates(const GemmShape& shape, const GpuTarget& target) : shape_(shape), target_(target) {}

  void add_tile(GemmConfig config) {
    config.tile_k /= element_size(shape_, config.loop);
    if (!target_.is_nvidia()) {
      config.stages = 2;  // copies do not run in the background, so more would only take room
    }
    // Rows are in steps of 64 on Hopper, so a few of them go better along N.
    config.swap = config.tile_n < config.tile_m && config.tile_m <= 128 && shape_.m < shape_.n &&
                          shape_.groups == 0
                      ? 1
                      : 0;
    if (config.loop == MainLoop::portable && target_.is_nvidia()) {
      add_gathers(config);
    }
    add_splits(config);
    if (config.loop == MainLoop::hopper) {
      const GemmPlan alone = plan_gemm(shape_, config);
      GemmConfig along_m = config;
      along_m.cluster_m = 2;
      GemmConfig along_n = config;
      along_n.cluster_n = 2;
      if (alone.cluster_rows > 1) {
        add_splits(along_m);
      }
      if (alone.cluster_columns > 1) {
        add_splits(along_n);
      }
    }
  }

  std::vector<GemmPlan> plans;

 private:
  // Gathered elements wait in registers, which the largest tiles lack, and in place of stages.
  void add_gathers(GemmConfig config) {
    if (config.tile_m * config.tile_n > 128 * 128 || shape_.dtype == DType::f64) {
      return;
    }
    for (config.gather = 1; config.gather <= 3; ++config.gather) {
      const GemmLayout layout = plan_gemm(shape_, config).layout;
      if (config.gather == (layout.gathers_a ? 1 : 0) + (layout.gathers_b ? 2 : 0)) {
        config.stages = 3;
        add_splits(config);
      }
    }
  }

  // K is split only to give idle processors work, and only into parts of a few steps or more.
  void add_splits(const GemmConfig& whole) {
    add(whole);
    const GemmPlan plan = plan_gemm(shape_, whole);
    const int64_t blocks = plan.clusters * whole.cluster_size();
    // With a narrow tile, two processors in five already draw all that memory delivers, so a second
    // block on each would only add to the work.
    const bool is_saturated = whole.loop == MainLoop::hopper && whole.tile_n < 64 &&
                              5 * blocks >= int64_t{2} * target_.processors;
    const int64_t per_processor = is_saturated ? 1 : (whole.gather != 0 ? 4 : 2);
    const int64_t most = std::min(per_processor * target_.processors / blocks, plan.steps / 2);
    for (const int parts : {2, 3, 4, 6, 8}) {
      GemmConfig in_cluster = whole;
      in_cluster.cluster_k = parts;
      if (parts <= most) {
        add(in_cluster);
      }
    }
    for (int64_t parts = most; !is_saturated && parts > 1 && parts >= most / 4; parts /= 2) {
      GemmConfig in_slices = whole;
      in_slices.slices = static_cast<int>(parts);
      add(in_slices);
    }
    add_streams(whole, plan.steps, blocks);
  }

  // Stream-K repays its further kernel and its pieces only if a long loop ends in a thin wave.
  // Small tiles are picked for products that memory limits, and there it never has.
  void add_streams(GemmConfig config, int64_t steps, int64_t blocks) {
    const int64_t waves = divide_up(blocks, target_.processors);
    const int64_t idle = waves * target_.processors - blocks;
    if (shape_.is_fallback || config.gather != 0 || config.tile_m * config.tile_n < 128 * 128 ||
        4 * blocks < target_.processors || steps * idle < int64_t{12} * target_.processors ||
        25 * idle < blocks) {
      return;
    }
    for (config.stream_k = 1; config.stream_k <= std::min<int64_t>(waves, 2); ++config.stream_k) {
      add(config);
    }
  }

  // As much as memory delivers in the two microseconds between one kernel's last load and the next
  // one's first. More than the ring holds would hold up the loads that follow.
  [[nodiscard]] int prefetch_steps(const GemmPlan& plan) const {
    constexpr int64_t bytes = 13 << 19;
    const GemmConfig& config = plan.config;
    const int64_t lines = (plan.m + plan.n) * shape_.batch() * config.cluster_k * config.slices;
    return static_cast<int>(
        std::min({bytes / hopper::row_bytes / lines, plan.steps, int64_t{config.stages}}));
  }

  // Kernels that are right, but need more registers than there are.
  [[nodiscard]] bool spills(const GemmPlan& plan) const {
    const GemmConfig& config = plan.config;
    const int sums_per_thread = config.tile_m * config.tile_n /
                                (config.warps_m * config.warps_n * target_.lanes) *
                                (shape_.dtype == DType::f64 ? 2 : 1);
    const bool finishes_in_f64 =
        plan.out_dtype == DType::i32 && plan.layout.store != GemmStore::tma;
    const bool is_whole = plan.layout.finish == GemmFinish::whole &&
                          (shape_.dtype != DType::f64 || !target_.is_hopper());
    const bool is_looped = plan.layout.is_streamed && config.loop == MainLoop::portable;
    // RDNA has half of CDNA's registers, and its narrower waves need more for each fragment.
    const int most_sums = target_.is_nvidia() ? 192 : (target_.is_rdna() ? 32 : 64);
    // Plain steps keep 16-bit operands widened, which leaves two waves no room for their copies.
    const bool is_cramped = target_.is_rdna() && !target_.has_matrix_step(shape_.dtype) &&
                            info(shape_.dtype).size == 2 && config.multiplying_warps() == 2;
    return sums_per_thread > most_sums || is_cramped ||
           ((finishes_in_f64 || plan.layout.has_extras()) && sums_per_thread > 128) ||
           ((is_whole || is_looped || plan.layout.summing == GemmSumming::column_scaled) &&
            sums_per_thread > 96);
  }

  void add(GemmConfig config) {
    GemmPlan plan = plan_gemm(shape_, config);
    while (plan.config.stages > 2 && shared_bytes(plan) > target_.shared_bytes) {
      --plan.config.stages;
    }
    if (config.loop == MainLoop::hopper && !plan.layout.may_have_no_tiles()) {
      plan.config.prefetch = prefetch_steps(plan);
    }
    // Sharing loads does not repay a cluster's slower launch in a short loop.
    const int64_t waves = divide_up(plan.clusters * config.cluster_size(), target_.processors);
    const bool is_pointless = config.cluster_m * config.cluster_n > 1 && waves * plan.steps < 24;
    if (!is_pointless && !spills(plan) && broken_rule(plan, shape_, target_) == nullptr) {
      plans.push_back(plan);
    }
  }

  const GemmShape& shape_;
  const GpuTarget& target_;
};

}  // namespace

std::vector<GemmPlan> gemm_candidates(const GemmShape& shape, const GpuTarget& target,
                                      MainLoop loop) {
  Candidates candidates(shape, target);
  for (const GemmConfig& tile : tiles_for(loop, shape, target)) {
    candidates.add_tile(tile);
  }
  return std::move(candidates.plans);
}

std::vector<GemmPlan> family_candidates(const GemmShape& shape, const GpuTarget& target,
                                        MainLoop loop) {
  const bool is_split = summing_of(shape, loop) == GemmSumming::split;
  std::vector<GemmPlan> plans;
  if (!is_split || suits_splitting(shape)) {
    plans = gemm_candidates(shape, target, loop);
  }
  const bool takes_all = is_split || plans.empty();
  if (takes_all || (loop == MainLoop::hopper && !(shape.a.aligned && shape.b.aligned) &&
                    shape.dtype != DType::f32)) {
    std::ranges::copy_if(
        gemm_candidates(shape, target, MainLoop::portable), std::back_inserter(plans),
        [&](const GemmPlan& plan) { return takes_all || plan.config.gather != 0; });
  }
  return plans;
}

GemmPlan pick_gemm(const GemmShape& shape, const GpuTarget& target, std::string_view kernel) {
  const GemmConfig asked = parse_config(kernel, target);
  if (kernel.find('=') != std::string_view::npos) {
    const GemmPlan plan = plan_gemm(shape, asked);
    if (const char* rule = broken_rule(plan, shape, target)) {
      fail(TW_ERROR_ARGUMENT, "the kernel '{}' cannot run this call: {}", kernel, rule);
    }
    return plan;
  }
  const std::vector<GemmPlan> plans = family_candidates(shape, target, asked.loop);
  if (plans.empty()) {
    fail(TW_ERROR_ARGUMENT, "a batch of {} outputs of {} x {} is over the limit of 2^31 - 1 tiles",
         shape.batch(), shape.m, shape.n);
  }
  return std::ranges::min(
      plans, {}, [&](const GemmPlan& plan) { return estimate_seconds(plan, shape, target); });
}

}  // namespace tw::select
