#include "select/gemm_cost.h"

#include <algorithm>
#include <cmath>

#include "core/dtype.h"

namespace tw::select {

double estimate_seconds(const GemmPlan& plan, const GemmShape& shape, const GpuTarget& target) {
  const GemmConfig& c = plan.config;
  const double size = info(shape.dtype).size;
  const bool hopper = c.loop == GemmLoop::hopper;
  const double slots = c.cluster_size() > 2
                           ? std::floor(target.processors * 0.92 / c.cluster_size())
                           : target.processors / c.cluster_size();
  const double waves = std::ceil(plan.clusters / slots);
  const double rate = shape.dtype == DType::f32 ? 100 : (hopper ? 4096 : 2600) / size;
  const double mma = 1.0 * c.tile_m * c.tile_n * c.tile_k / rate;
  const double feed = (1.0 * std::min<int64_t>(c.tile_m, plan.m) / c.cluster_n +
                       1.0 * std::min<int64_t>(c.tile_n, plan.n) / c.cluster_m) *
                      c.tile_k * size / 32;
  const double step = std::max({mma, feed, 150.0}) + 0.1 * feed;
  const double store =
      c.tile_m * c.tile_n * (plan.layout.store == GemmStore::tma ? 0.05 : 0.12) / c.teams;
  double cycles = waves * (plan.steps * step + store + (c.cluster_k > 1 ? 1500 : 0));
  if (c.slices > 1)
    cycles += 4000 + 8.0 * c.slices * plan.m * plan.n * shape.batch() / 1500;
  if (plan.relays_a())
    cycles += 3000 + 2.0 * plan.m * shape.k * size * plan.a.copies / 1500;
  if (plan.relays_b())
    cycles += 3000 + 2.0 * plan.n * shape.k * size * plan.b.copies / 1500;
  return cycles / 1.7e9;
}

}  // namespace tw::select
