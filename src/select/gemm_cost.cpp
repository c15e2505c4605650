// A block's step along K pays for each unit that it uses, and blocks run in waves. That time
// overlaps imperfectly with the time that memory takes, so the two add as sides of a right angle.
// To that come the fixed costs of each kernel and each tile's store.
//
// The constants are fitted to H100 timings of every candidate on random shapes, with most weight on
// the candidates near the best; two_teams and unstaged_byte are set from large shapes. They rank
// plans; they are not measurements of the hardware.
#include "select/gemm_cost.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/dtype.h"

namespace tw::select {
namespace {

// All in microseconds.
struct Costs {
  double launch;
  double product;      // of two 16-bit elements, or as many bytes of another type
  double shared_byte;  // read or written by one processor
  double l2_byte;      // read by any
  double memory_byte;
  double load_latency;  // spread over the stages in flight
  double step;
  double patch_output;  // one output through the general epilogue
  double tile;
  double second_kernel;
  double crowding;  // the share lost when two blocks land on one processor and none on another
};

constexpr Costs wgmma_costs = {.launch = 1.47,
                               .product = 1.85e-7,
                               .shared_byte = 3.20e-7,
                               .l2_byte = 7.67e-8,
                               .memory_byte = 2.28e-7,
                               .load_latency = 0.18,
                               .step = 0.02,
                               .patch_output = 5.00e-5,
                               .tile = 0.0132,
                               .second_kernel = 2.09,
                               .crowding = 0.104};
constexpr Costs matrix_step_costs = {.launch = 1.27,
                                     .product = 1.15e-7,
                                     .shared_byte = 2.47e-6,
                                     .l2_byte = 2.49e-8,
                                     .memory_byte = 2.31e-7,
                                     .load_latency = 0.304,
                                     .step = 0.033,
                                     .patch_output = 5.88e-5,
                                     .tile = 0.585,
                                     .second_kernel = 2.83,
                                     .crowding = 0.0393};
constexpr Costs plain_step_costs = {.launch = 1.13,
                                    .product = 3.35e-6,
                                    .shared_byte = 7.40e-7,
                                    .l2_byte = 9.53e-8,
                                    .memory_byte = 3.25e-7,
                                    .load_latency = 0.175,
                                    .step = 0.0261,
                                    .patch_output = 5.60e-6,
                                    .tile = 1.07,
                                    .second_kernel = 2.52,
                                    .crowding = 0.304};
constexpr double tma_output_byte = 3.02e-6;
constexpr double unstaged_byte =
    1.5e-5;                           // of output that must leave before the next tile can start
constexpr double two_teams = 0.955;   // they leave the tensor cores no gap between tiles
constexpr double scaled_slab = 0.06;  // reading block scales, for each slab but a warpgroup's first
constexpr double cluster_launch = 0.307;
constexpr double spilled_sum = 1.92e-4;
constexpr double padding_line = 1.64e-4;  // that TMA fills with zeros
constexpr double copied_byte = 3.55e-7;

// A cluster must fit in one group of 16 or 18 processors, so large ones leave some idle.
constexpr std::array<double, 9> share_of_processors = {0, 1, 1, 0.89, 0.91, 0.8, 0.78, 0.8, 0.91};

constexpr Costs f64_costs = [] {
  Costs costs = matrix_step_costs;
  costs.product = 1.1e-6;
  costs.shared_byte = 1e-6;
  return costs;
}();

const Costs& portable_costs(DType dtype) {
  if (dtype == DType::f64) {
    return f64_costs;
  }
  return dtype == DType::f32 ? plain_step_costs : matrix_step_costs;
}

class Estimate {
 public:
  Estimate(const GemmPlan& plan, const GemmShape& shape, const GpuTarget& target)
      : plan_(plan), config_(plan.config), shape_(shape) {
    const int cluster = config_.cluster_size();
    const double at_once =
        std::max(1.0, std::floor(target.processors * share_of_processors.at(cluster) / cluster));
    waves_ = std::ceil(static_cast<double>(plan.clusters) / at_once);
    busy_ = std::min(static_cast<double>(plan.clusters), at_once) * cluster;
    const int most_blocks = is_hopper_ ? 2 : 3;
    const int by_registers = tile_outputs_ >= 128 * 256 ? 1 : most_blocks;
    const int resident = std::clamp(target.shared_bytes / shared_bytes(plan), 1, by_registers);
    neighbours_ = std::min<double>(resident, waves_);
    is_crowded_ = resident > 1 && waves_ == 1 && 2 * busy_ > target.processors;
  }

  [[nodiscard]] double microseconds() const {
    const double loop = static_cast<double>(plan_.steps) * step();
    const bool hides_store = config_.teams > 1 || neighbours_ > 1;
    const double tile = hides_store
                            ? std::hypot(loop, store() / 2) * (config_.teams > 1 ? two_teams : 1)
                            : loop + store() + unstaged_bytes() * unstaged_byte;
    const double compute = ((waves_ - 1) * tile + loop) * (is_crowded_ ? 1 + costs_.crowding : 1);
    const double bytes = a_bytes() + b_bytes() + outputs() * out_size_ * (waves_ - 1) / waves_;
    return costs_.launch + (config_.cluster_size() > 1 ? cluster_launch : 0) +
           std::hypot(compute, bytes * costs_.memory_byte) + store() + other_kernels();
  }

 private:
  [[nodiscard]] double a_bytes() const {
    return m_ * k_bytes_ * static_cast<double>(plan_.a.copies);
  }
  [[nodiscard]] double b_bytes() const {
    return n_ * k_bytes_ * static_cast<double>(plan_.b.copies);
  }
  [[nodiscard]] double outputs() const { return m_ * n_ * static_cast<double>(shape_.batch()); }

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
    return tile_outputs_ * line_bytes / 2 * costs_.product * idle_schedulers * (is_split_ ? 2 : 1) +
           (lines_read + lines) * line_bytes * costs_.shared_byte +
           lines_fetched * line_bytes * busy_ * costs_.l2_byte +
           (plan_.layout.has_block_scales() ? (config_.tile_m / (16 * warps_) - 1) * scaled_slab
                                            : 0) +
           (is_hopper_ ? (lines - rows - columns) * padding_line : 0) +
           (costs_.load_latency / config_.stages + costs_.step) / neighbours_;
  }

  [[nodiscard]] double store() const {
    const double rows = std::min<double>(config_.tile_m, m_);
    const double columns = std::min<double>(config_.tile_n, n_);
    const double by_eight_warps = plan_.layout.store == GemmStore::tma
                                      ? rows * columns * out_size_ * tma_output_byte
                                      : std::max(rows, 16 * warps_) * columns * costs_.patch_output;
    const double spill = tile_outputs_ * spilled_sum + (waves_ > 1 ? costs_.launch : 0);
    return costs_.tile + by_eight_warps * 8 / warps_ / config_.cluster_k +
           (config_.cluster_k > 1 ? spill : 0);
  }

  [[nodiscard]] double unstaged_bytes() const {
    const double staged = warps_ * hopper::staging_bytes_per_warp(config_, GemmStore::tma);
    return plan_.layout.store == GemmStore::tma ? std::max(tile_outputs_ * out_size_ - staged, 0.0)
                                                : 0;
  }

  [[nodiscard]] double other_kernels() const {
    const auto copy = [&](bool happens, double bytes) {
      return happens ? costs_.second_kernel + 2 * bytes * copied_byte : 0;
    };
    // Splitting also clears a flag, and queues a kernel that finds it clear.
    return copy(is_split_, 0) + copy(plan_.relays_a(), a_bytes()) +
           copy(plan_.relays_b(), b_bytes()) +
           copy(config_.slices > 1, config_.slices * outputs() * sizeof(float));
  }

  const GemmPlan& plan_;
  const GemmConfig& config_;
  const GemmShape& shape_;
  const bool is_hopper_ = config_.loop == MainLoop::hopper;
  const Costs& costs_ = is_hopper_ ? wgmma_costs : portable_costs(shape_.dtype);
  const bool is_split_ = plan_.layout.summing == GemmSumming::split;  // two products in a step
  const double size_ = info(plan_.a_dtype).size;
  const double out_size_ = info(shape_.out_dtype).size;
  const double m_ = static_cast<double>(plan_.m);
  const double n_ = static_cast<double>(plan_.n);
  const double k_bytes_ = static_cast<double>(shape_.k) * size_ * (is_split_ ? 3 : 1);
  const double tile_outputs_ = config_.tile_m * config_.tile_n;
  const double warps_ = config_.warps_m * config_.warps_n;
  double waves_;
  double busy_;        // processors
  double neighbours_;  // blocks that share one
  bool is_crowded_;
};

}  // namespace

double estimate_seconds(const GemmPlan& plan, const GemmShape& shape, const GpuTarget& target) {
  return 1e-6 * Estimate(plan, shape, target).microseconds();
}

}  // namespace tw::select
