// The cost model that ranks a GEMM's plans.
#pragma once

#include "select/gemm_shape.h"
#include "select/gpu_target.h"

namespace tw::select {

// Those of one main loop.
struct LoopCosts {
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

// The model's constants; times are in microseconds. They are fitted to H100 timings of every
// candidate on random shapes (bench/gemm_fit.cpp), but for two_teams and unstaged_byte, which are
// set from large shapes. They rank plans; they are not measurements of the hardware.
struct GemmCosts {
  LoopCosts wgmma = {.launch = 1.47,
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
  LoopCosts matrix_step = {.launch = 1.27,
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
  LoopCosts plain_step = {.launch = 1.13,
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
  double f64_product = 1.1e-6;  // otherwise f64 has matrix_step's
  double f64_shared_byte = 1e-6;
  double tma_output_byte = 3.02e-6;
  double unstaged_byte = 1.5e-5;  // of output that must leave before the next tile can start
  double two_teams = 0.955;       // they leave the tensor cores no gap between tiles
  double scaled_slab = 0.06;      // reading block scales, for each slab but a warpgroup's first
  double cluster_launch = 0.307;
  double spilled_sum = 1.92e-4;
  double padding_line = 1.64e-4;  // that TMA fills with zeros
  double copied_byte = 3.55e-7;
  double gathered_element = 9.78e-5;
  double gather_latency = 0.218;  // of each step, in place of load_latency
  double stream_launch = 3.66;
  double stream_stored_byte = 2.71e-7;  // by any worker
  double stream_joined_byte = 2.21e-5;  // by one
  double stream_reloaded_byte = 1.13e-7;
  double stream_cached_bytes = 3.8e7;  // of operands, at which half of those loads miss L2
};

inline constexpr GemmCosts fitted_costs;

double estimate_seconds(const GemmPlan& plan, const GemmShape& shape, const GpuTarget& target,
                        const GemmCosts& costs = fitted_costs);

}  // namespace tw::select
