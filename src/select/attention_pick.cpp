#include "select/attention_pick.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/dtype.h"
#include "core/error.h"
#include "select/config_text.h"

namespace tw::select {
namespace {

// Up to here a tile of 128 rows would be mostly empty, and the time goes to reading the keys.
constexpr int few_queries = 16;

class Picker {
 public:
  Picker(const Attention& problem, const GpuTarget& target, AttentionPass pass,
         std::string_view kernel)
      : problem_(problem), target_(target) {
    config_ = {.loop = parse_loop(kernel, target),
               .pass = pass,
               .head_size = padded_head_size(problem.head_size),
               .value_size = padded_head_size(problem.value_size),
               .ragged = problem.query_starts.exists() || problem.key_starts.exists() ||
                         problem.key_lengths.exists(),
               .general = !(problem.scale > 0) || problem.soft_cap != 0 || problem.dropout != 0 ||
                          problem.alibi_slopes.data != nullptr || problem.mask.data != nullptr ||
                          has_fine_blocks(problem),
               .mask = problem.mask.data != nullptr ? problem.mask.dtype : DType::i32};
    // Over a few keys multiply-adds err less, and on many other GPUs they are faster.
    config_.splits_f32 = size_ == 4 && target.is_hopper() && problem.keys >= 16;
    is_few_ = config_.is_forward() && problem.queries <= few_queries;
    const bool has_keys =
        problem.keys > 0 && problem.k.data != nullptr;  // TMA needs something to map
    // Heads with block masks of their own cannot share a list of tiles.
    packed_ = is_few_ && problem.block_mask.data == nullptr ? group_ : 1;
    if (size_ != 2 || !has_keys || (is_few_ && few_query_tasks() > target.processors)) {
      config_.loop = MainLoop::portable;
    }
  }

  AttentionPlan plan() {
    choose_tile();
    AttentionPlan plan = {.config = config_, .packed = packed_};
    plan.slots = config_.rows_are_keys() ? problem_.key_heads : problem_.heads / plan.packed;
    const int64_t rows =
        config_.rows_are_keys() ? problem_.keys : int64_t{problem_.queries} * plan.packed;
    plan.row_tiles = divide_up(rows, config_.rows);
    if (int64_t{problem_.batch} * plan.slots * plan.row_tiles >
        std::numeric_limits<int32_t>::max()) {
      fail(TW_ERROR_ARGUMENT,
           "{} sequences of up to {} queries and {} keys are over 2^31 tiles; if they are packed, "
           "expected max_queries and max_keys near their real lengths",
           problem_.batch, problem_.queries, problem_.keys);
    }
    plan.threads = is_hopper() ? hopper::thread_count(config_) : config_.warps * target_.lanes;
    plan.shared_bytes = shared_bytes();
    if (config_.decodes()) {
      plan.splits = decode_splits();
    } else if (config_.is_forward()) {
      plan.splits = splits(plan);
    } else {
      plan.splits = slices(plan);
      plan.config.is_sliced = plan.splits > 1;
    }
    plan.band = band(plan);
    return plan;
  }

 private:
  [[nodiscard]] bool is_hopper() const { return config_.loop == MainLoop::hopper; }
  [[nodiscard]] bool has_mma() const { return target_.is_nvidia() && size_ == 2; }
  [[nodiscard]] int widest() const { return std::max(config_.head_size, config_.value_size); }

  [[nodiscard]] int64_t few_query_tasks() const {
    return int64_t{problem_.batch} * (problem_.heads / packed_) *
           divide_up(int64_t{problem_.queries} * packed_, few_queries);
  }

  // The most keys that one tile of rows sees.
  [[nodiscard]] int64_t seen_keys() const {
    return std::min<int64_t>(problem_.keys, int64_t{problem_.window_left} + problem_.window_right +
                                                problem_.sink_tokens + config_.rows);
  }

  [[nodiscard]] int shared_bytes() const {
    if (config_.decodes()) {
      return hopper::DecodeLayout::of(config_).bytes;
    }
    return is_hopper() ? hopper::shared_bytes(config_, config_.eight_bit ? 1 : size_)
                       : portable::shared_bytes(config_, size_, !has_mma() && !config_.splits_f32);
  }

  [[nodiscard]] bool fits() const { return shared_bytes() <= target_.shared_bytes; }

  // Each block but the first takes 1 KiB more.
  [[nodiscard]] int blocks_per_processor() const {
    return (target_.shared_bytes + 1024) / (shared_bytes() + 1024);
  }

  // Blocks finer than the largest tile have to be looked up score by score.
  static bool has_fine_blocks(const Attention& problem) {
    return problem.block_mask.data != nullptr &&
           1 << std::min(problem.block_row_bits, problem.block_column_bits) < 128;
  }

  void choose_tile() {
    if (is_hopper() && is_few_) {
      choose_decode_tile();
    } else if (is_hopper()) {
      choose_hopper_tile();
    } else if (config_.splits_f32) {
      choose_split_tile();
    } else {
      choose_portable_tile();
    }
    if (!fits()) {
      fail(TW_ERROR_ARGUMENT,
           "heads of {} and {} in {} need {} bytes of shared memory, and {} has {}",
           problem_.head_size, problem_.value_size, info(problem_.q.dtype).name, shared_bytes(),
           target_.name, target_.shared_bytes);
    }
  }

  // The widest tile whose scores fit in the registers beside the outputs.
  void choose_hopper_tile() {
    config_.eight_bit = problem_.eight_bit && widest() <= 128 && problem_.head_size % 8 == 0 &&
                        problem_.dropout == 0;
    if (config_.eight_bit) {
      config_.head_size = 128;
      // A third warpgroup's rows would straddle the blocks of a mask.
      config_.warps = problem_.block_mask.data == nullptr && !config_.general ? 12 : 8;
      config_.rows = config_.warps * hopper::warp_rows;
    }
    const bool is_tight = config_.general || config_.rows_are_keys();
    config_.columns = is_tight && !config_.eight_bit ? 64 : 128;
    if (widest() > 128) {
      config_.columns = config_.is_forward() ? 64 : 32;
    }
    // Loading the next task's tiles early is worth more than a third stage, but for 8 bits.
    for (const auto& [stages, resident_stages] :
         {std::pair{4, 2},
          {3, 2},
          config_.eight_bit ? std::pair{3, 1} : std::pair{2, 2},
          {4, 1},
          {3, 1},
          {2, 1}}) {
      config_.stages = stages;
      config_.resident_stages = resident_stages;
      if (fits()) {
        return;
      }
    }
  }

  // Up to heads of 128 a block has under half of a processor's shared memory and registers, so that
  // it starts beside the kernel before it, and the one after it starts beside it.
  void choose_decode_tile() {
    const int64_t tasks = few_query_tasks();
    const int64_t largest = tasks <= 4 ? 16 : 8;  // more clusters of 16 do not all find a place
    const auto blocks =
        static_cast<uint64_t>(std::clamp<int64_t>(target_.processors / tasks, 2, largest));
    config_.rows = few_queries;
    config_.columns = widest() <= 64 ? 32 : 16;
    config_.warps = 4;
    config_.cluster = static_cast<int>(std::bit_floor(blocks));
    if (is_long_for(tasks * config_.cluster)) {
      config_.cluster = 2;
    }
    config_.stages = config_.cluster > 2 && widest() <= 128 ? 3 : 2;
  }

  // Two blocks for each processor, where the keys are known to be that many.
  [[nodiscard]] int decode_splits() const {
    const int64_t tasks = few_query_tasks();
    return config_.cluster == 2 && is_long_for(2 * tasks)
               ? static_cast<int>(target_.processors / tasks)
               : 1;
  }

  // A cache that is not paged is as a rule far from full, so its capacity says nothing.
  [[nodiscard]] bool knows_length() const {
    return !problem_.key_lengths.exists() || problem_.page_table.exists();
  }

  // Whether it repays a second launch, which merges splits, to use more than so many blocks.
  [[nodiscard]] bool is_long_for(int64_t blocks) const {
    const int64_t bytes =
        few_query_tasks() * seen_keys() * (problem_.head_size + problem_.value_size) * size_;
    return knows_length() && blocks <= target_.processors && bytes > blocks * (512 << 10);
  }

  // The step takes 32 keys, and is so slow that more warps on a processor, up to the 8 that have
  // registers, gain more than a second stage.
  void choose_split_tile() {
    config_.columns = 32;
    AttentionConfig best = config_;
    int most = 0;
    const int rows = config_.rows_are_keys() ? problem_.keys : problem_.queries;
    for (config_.warps = is_few_ ? 1 : (rows > 32 ? 4 : 2); config_.warps >= 1;
         config_.warps /= 2) {
      for (config_.stages = 2; config_.stages >= 1; --config_.stages) {
        config_.rows = 16 * config_.warps;
        const int warps = std::min(blocks_per_processor() * config_.warps, is_few_ ? 1 : 8);
        if (warps > most) {
          most = warps;
          best = config_;
        }
      }
    }
    config_ = best;
  }

  void choose_portable_tile() {
    // Two bands halve the reads of K and V from shared memory, where the registers allow.
    const bool is_light = has_mma() && !is_few_ && !config_.general && widest() <= 128;
    const bool two_would_spill = target_.name == "sm_100" && config_.ragged && widest() > 64;
    const int bands = is_light && config_.is_forward() && !two_would_spill ? 2 : 1;
    const int warp_rows = step_rows() * bands;
    config_.columns = is_light && (!config_.rows_are_keys() || widest() <= 64) ? 64 : 32;
    if (is_few_ && has_mma() && widest() <= 128) {
      config_.columns = 64;  // fewer, longer streams get more from memory
    }
    config_.columns = std::min(config_.columns, unspilled_columns());
    // Only large f32 heads in 64 KiB need less than that.
    if (!fit_warps(warp_rows)) {
      config_.columns = 16;
      if (!fit_warps(warp_rows)) {
        fit_warps(warp_rows / 2);
      }
    }
  }

  // The widest tile that compiles with no spill. On Hopper the 16-bit kernels are no default pick.
  [[nodiscard]] int unspilled_columns() const {
    if (target_.is_rdna() && widest() > (config_.general ? 64 : 128)) {
      return 16;
    }
    // In 99 KiB, a wider tile of f32 leaves room for only one warp, which makes all the copies.
    if (target_.is_nvidia() && target_.shared_bytes < 128 << 10 && size_ == 4 &&
        !config_.is_forward() && widest() > 64) {
      return 16;
    }
    if (!has_mma() || target_.is_hopper() || widest() <= 64 || is_few_) {
      return 64;
    }
    if (!config_.is_forward()) {
      const bool is_tight = config_.rows_are_keys() && (config_.general || config_.ragged);
      return widest() > 128 || is_tight ? 16 : 32;
    }
    return (target_.name == "sm_80" || target_.name == "sm_100") && !config_.ragged ? 64 : 32;
  }

  // A plain step has 4 rows in each lane. The outputs of large heads leave registers for 2.
  [[nodiscard]] int step_rows() const {
    if (target_.has_matrix_step(problem_.q.dtype)) {
      return 16;
    }
    return target_.lanes / (widest() > 128 ? 4 : 2);
  }

  // Takes the most stages, and then warps, that fit. Only copies in the background need two stages.
  bool fit_warps(int warp_rows) {
    for (config_.stages = target_.is_nvidia() ? 2 : 1;; --config_.stages) {
      for (int warps = is_few_ ? 1 : 4; warps >= 1; warps /= 2) {
        config_.warps = warps;
        config_.rows = warps * warp_rows;
        if (fits()) {
          return true;
        }
      }
      if (config_.stages == 1) {
        return false;
      }
    }
  }

  // Keys are split to give idle processors work, into parts of at least a few tiles.
  [[nodiscard]] int splits(const AttentionPlan& plan) const {
    const int per_processor = is_hopper() ? 1 : blocks_per_processor();
    const int64_t room =
        int64_t{target_.processors} * std::clamp(per_processor, 1, is_few_ ? 8 : 2);
    const int64_t tasks = int64_t{problem_.batch} * plan.slots * plan.row_tiles;
    const int64_t tiles = seen_keys() / config_.columns;
    const bool is_slow = is_few_ || config_.splits_f32;
    const bool is_idle = is_hopper() && 8 * tasks <= room && tiles >= 6;
    const int64_t least_tiles = is_slow || is_idle ? 2 : 8;
    return static_cast<int>(std::max<int64_t>(1, std::min(room / tasks, tiles / least_tiles)));
  }

  // The same for a backward pass, where each slice is about 8 us on an H100. Slices are dense, and
  // no task knows another's weights, so not every call can have them.
  [[nodiscard]] int slices(const AttentionPlan& plan) const {
    const int64_t tasks = int64_t{problem_.batch} * plan.slots * plan.row_tiles;
    if (!target_.is_hopper() || tasks == 0 || config_.ragged || config_.general ||
        problem_.block_mask.data != nullptr) {
      return 1;
    }
    const int64_t tiles = config_.rows_are_keys()
                              ? divide_up(problem_.queries, config_.columns) * int64_t{group_}
                              : divide_up(seen_keys(), config_.columns);
    const int64_t least_tiles = size_ == 4 ? 256 / widest() : 512 / config_.columns;
    const int64_t room = int64_t{target_.processors} * (is_hopper() ? 1 : 4 / config_.warps);
    return static_cast<int>(std::max<int64_t>(1, std::min(room / tasks, tiles / least_tiles)));
  }

  // As many heads as keep what they stream in L2.
  [[nodiscard]] int band(const AttentionPlan& plan) const {
    constexpr int64_t budget = 16 << 20;
    const int keys = knows_length() ? problem_.keys : std::min(problem_.keys, problem_.queries);
    const int64_t length = config_.rows_are_keys() ? int64_t{problem_.queries} * group_ : keys;
    const int64_t bytes =
        std::max<int64_t>(length, 1) * (problem_.head_size + problem_.value_size) * size_;
    const int64_t slots = std::max<int64_t>(budget / bytes, 1) * (plan.slots / problem_.key_heads);
    return static_cast<int>(std::min(slots, int64_t{problem_.batch} * plan.slots));
  }

  const Attention& problem_;
  const GpuTarget& target_;
  const int size_ = info(problem_.q.dtype).size;
  const int group_ = problem_.heads / problem_.key_heads;
  AttentionConfig config_;
  bool is_few_;
  int packed_;
};

void require_name(const AttentionPlan& plan, std::string_view kernel) {
  if (kernel.find(' ') != std::string_view::npos && kernel != plan.name()) {
    fail(TW_ERROR_ARGUMENT, "the kernel is '{}'; expected a family, or '{}' for this call", kernel,
         plan.name());
  }
}

}  // namespace

int padded_head_size(int size) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::max(size, 64))));
}

std::string AttentionPlan::name() const {
  return fmt::format("{} {}x{}{}{}{}{}", loop_name(config.loop), config.rows, config.columns,
                     config.eight_bit ? " 8bit" : "", config.general ? " general" : "",
                     config.decodes() ? fmt::format(" cluster={}", config.cluster) : "",
                     splits > 1 ? fmt::format(" splits={}", splits) : "");
}

AttentionPlan pick_attention(const Attention& problem, const GpuTarget& target,
                             std::string_view kernel) {
  const AttentionPlan plan = Picker(problem, target, AttentionPass::forward, kernel).plan();
  require_name(plan, kernel);
  return plan;
}

std::vector<AttentionPlan> pick_attention_backward(const Attention& problem,
                                                   const GpuTarget& target,
                                                   std::string_view kernel) {
  const auto pick = [&](AttentionPass pass) {
    return Picker(problem, target, pass, kernel).plan();
  };
  std::vector<AttentionPlan> plans = {pick(AttentionPass::d_q)};
  require_name(plans[0], kernel);
  const int sums = padded_head_size(problem.head_size) + padded_head_size(problem.value_size);
  const bool is_lean =
      plans[0].config.splits_f32 || (info(problem.q.dtype).size == 2 && target.is_nvidia());
  if (sums <= (is_lean ? 256 : 128)) {
    plans.push_back(pick(AttentionPass::d_kv));
  } else {
    plans.push_back(pick(AttentionPass::d_k));
    plans.push_back(pick(AttentionPass::d_v));
  }
  return plans;
}

}  // namespace tw::select
