// A block's step along K pays for each unit that it uses, and blocks run in waves. That time
// overlaps imperfectly with the time that memory takes, so the two add as sides of a right angle.
// To that come the fixed costs of each kernel and each tile's store.
#include "select/gemm_cost.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/dtype.h"

namespace tw::select {
namespace {

// A cluster must fit in one group of 16 or 18 processors, so large ones leave some idle.
constexpr std::array<double, 9> share_of_processors = {0, 1, 1, 0.89, 0.91, 0.8, 0.78, 0.8, 0.91};

LoopCosts loop_costs(const GemmCosts& costs, MainLoop loop, DType dtype) {
  if (loop == MainLoop::hopper) {
    return costs.wgmma;
  }
  LoopCosts portable = dtype == DType::f32 ? costs.plain_step : costs.matrix_step;
  if (dtype == DType::f64) {
    portable.product = costs.f64_product;
    portable.shared_byte = costs.f64_shared_byte;
  }
  return portable;
}

class Estimate {
 public:
  Estimate(const GemmPlan& plan, const GemmShape& shape, const GpuTarget& target,
           const GemmCosts& costs)
      : plan_(plan), config_(plan.config), shape_(shape), costs_(costs) {
    const int cluster = config_.cluster_size();
    const double at_once =
        std::max(1.0, std::floor(target.processors * share_of_processors.at(cluster) / cluster));
    waves_ = std::ceil(static_cast<double>(plan.clusters) / at_once);
    busy_ = std::min(static_cast<double>(plan.clusters), at_once) * cluster;
    const int most_blocks = is_hopper_ ? 2 : 3;
    const int by_registers = tile_outputs_ >= 128 * (is_hopper_ ? 256 : 128) ? 1 : most_blocks;
    const int resident = std::clamp(target.shared_bytes / shared_bytes(plan), 1, by_registers);
    neighbours_ = std::min<double>(resident, waves_);
    is_crowded_ = resident > 1 && waves_ == 1 && 2 * busy_ > target.processors;
    if (plan.layout.is_streamed) {
      stream_ = stream_of(plan, static_cast<int64_t>(at_once) * resident);
      const double workers = stream_.workers;
      neighbours_ = std::ceil(workers / at_once);
      busy_ = std::min(workers, at_once) * cluster;
      waves_ = neighbours_ * (stream_.whole_tiles / workers + tiles_in_a_run());
      is_crowded_ = false;
    }
  }

  [[nodiscard]] double microseconds() const {
    const double loop = static_cast<double>(plan_.steps) * step();
    const bool hides_store = config_.teams > 1 || neighbours_ > 1;
    const double tile =
        hides_store ? std::hypot(loop, store() / 2) * (config_.teams > 1 ? costs_.two_teams : 1)
                    : loop + store() + unstaged_bytes() * costs_.unstaged_byte;
    const double early_waves = std::max(waves_ - 1, 0.0);
    const double compute = (early_waves * tile + (waves_ - early_waves) * loop) *
                           (is_crowded_ ? 1 + loop_.crowding : 1);
    const double bytes = a_bytes() + b_bytes() + outputs() * out_size_ * early_waves / waves_;
    return loop_.launch + (config_.cluster_size() > 1 ? costs_.cluster_launch : 0) +
           std::hypot(compute, bytes * loop_.memory_byte) + store() + other_kernels() + streaming();
  }

 private:
  [[nodiscard]] double a_bytes() const {
    return m_ * k_bytes_ * static_cast<double>(plan_.a.copies);
  }
  [[nodiscard]] double b_bytes() const {
    return n_ * k_bytes_ * static_cast<double>(plan_.b.copies);
  }
  [[nodiscard]] double outputs() const { return m_ * n_ * static_cast<double>(shape_.batch()); }

  [[nodiscard]] double gathered_lines() const {
    return (plan_.layout.gathers_a ? config_.tile_m : 0) +
           (plan_.layout.gathers_b ? config_.tile_n : 0);
  }

  [[nodiscard]] double step() const {
    const double line_bytes = config_.tile_k * size_;
    const double idle_schedulers = is_hopper_ ? 1 : std::max(1.0, 4 / (warps_ * neighbours_));
    const double lines_read =
        is_hopper_ ? config_.tile_m * (1 + config_.tile_n / 64.0)
                   : config_.tile_m * config_.warps_n + config_.tile_n * config_.warps_m;
    const double rows = m_ / static_cast<double>(plan_.cluster_rows * config_.cluster_m);
    const double columns = n_ / static_cast<double>(plan_.cluster_columns * config_.cluster_n);
    const double lines_fetched = rows / config_.cluster_n + columns / config_.cluster_m;
    const double lines = config_.tile_m + config_.tile_n;
    const double latency =
        gathered_lines() > 0 ? costs_.gather_latency : loop_.load_latency / config_.stages;
    return tile_outputs_ * line_bytes / 2 * loop_.product * idle_schedulers * (is_split_ ? 2 : 1) +
           (lines_read + lines) * line_bytes * loop_.shared_byte +
           lines_fetched * line_bytes * busy_ * loop_.l2_byte +
           (plan_.layout.has_block_scales()
                ? (config_.tile_m / (16 * warps_) - 1) * costs_.scaled_slab
                : 0) +
           (is_hopper_ ? (lines - rows - columns) * costs_.padding_line : 0) +
           gathered_lines() * config_.tile_k * costs_.gathered_element +
           (latency + loop_.step) / neighbours_;
  }

  [[nodiscard]] double store() const {
    const double rows = std::min<double>(config_.tile_m, m_);
    const double columns = std::min<double>(config_.tile_n, n_);
    const double by_eight_warps = plan_.layout.store == GemmStore::tma
                                      ? rows * columns * out_size_ * costs_.tma_output_byte
                                      : std::max(rows, 16 * warps_) * columns * loop_.patch_output;
    const double spill = tile_outputs_ * costs_.spilled_sum + (waves_ > 1 ? loop_.launch : 0);
    return loop_.tile + by_eight_warps * 8 / warps_ / config_.cluster_k +
           (config_.cluster_k > 1 ? spill : 0);
  }

  [[nodiscard]] double unstaged_bytes() const {
    const double staged = warps_ * hopper::staging_bytes_per_warp(config_, GemmStore::tma);
    return plan_.layout.store == GemmStore::tma ? std::max(tile_outputs_ * out_size_ - staged, 0.0)
                                                : 0;
  }

  [[nodiscard]] double other_kernels() const {
    const auto copy = [&](bool happens, double bytes) {
      return happens ? loop_.second_kernel + 2 * bytes * costs_.copied_byte : 0;
    };
    // Splitting also clears a flag, and queues a kernel that finds it clear.
    return copy(is_split_, 0) + copy(plan_.relays_a(), a_bytes()) +
           copy(plan_.relays_b(), b_bytes()) +
           copy(config_.slices > 1, config_.slices * outputs() * sizeof(float));
  }

  [[nodiscard]] double tiles_in_a_run() const {
    return stream_.run_steps.value / static_cast<double>(plan_.steps);
  }

  // Stream-K's workers each store a piece, and those that end a tile read its others one by one.
  // They are at different places along K, so they share less of what is in L2.
  [[nodiscard]] double streaming() const {
    if (!plan_.layout.is_streamed) {
      return 0;
    }
    const double piece_bytes = tile_outputs_ * info(info(shape_.dtype).sum).size;
    const double lines = config_.tile_m * config_.cluster_m + config_.tile_n * config_.cluster_n;
    const double loaded_bytes = stream_.steps * lines * config_.tile_k * size_;
    const double operand_bytes = a_bytes() + b_bytes();
    const double share = stream_.steps / static_cast<double>(plan_.clusters * plan_.steps);
    const double reloaded_bytes = std::max(loaded_bytes - share * operand_bytes, 0.0);
    return costs_.stream_launch + piece_bytes * busy_ * neighbours_ * costs_.stream_stored_byte +
           piece_bytes * std::ceil(1 / tiles_in_a_run()) * costs_.stream_joined_byte +
           reloaded_bytes * costs_.stream_reloaded_byte * operand_bytes /
               (operand_bytes + costs_.stream_cached_bytes);
  }

  const GemmPlan& plan_;
  const GemmConfig& config_;
  const GemmShape& shape_;
  const GemmCosts& costs_;
  const bool is_hopper_ = config_.loop == MainLoop::hopper;
  const LoopCosts loop_ = loop_costs(costs_, config_.loop, shape_.dtype);
  const bool is_split_ = plan_.layout.summing == GemmSumming::split;  // two products in a step
  const double size_ = info(plan_.a_dtype).size;
  const double out_size_ = info(shape_.out_dtype).size;
  const double m_ = static_cast<double>(plan_.m);
  const double n_ = static_cast<double>(plan_.n);
  const double k_bytes_ = static_cast<double>(shape_.k) * size_ * (is_split_ ? 3 : 1);
  const double tile_outputs_ = config_.tile_m * config_.tile_n;
  const double warps_ = config_.warps_m * config_.warps_n;
  StreamK stream_ = {};
  double waves_;
  double busy_;        // processors
  double neighbours_;  // blocks that share one
  bool is_crowded_;
};

}  // namespace

double estimate_seconds(const GemmPlan& plan, const GemmShape& shape, const GpuTarget& target,
                        const GemmCosts& costs) {
  return 1e-6 * Estimate(plan, shape, target, costs).microseconds();
}

}  // namespace tw::select
