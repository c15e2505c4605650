#include "tune/tuner/candidates.h"

#include <algorithm>
#include <bit>

#include "core/error.h"
#include "core/split.h"
#include "cpu/matmul/route.h"
#include "select/config_text.h"
#include "select/gemm_cost.h"
#include "select/gemm_pick.h"
#include "select/gemm_rules.h"

namespace tw::tune {
namespace {

using select::GemmPlan;
using select::GemmShape;
using select::GpuTarget;

constexpr size_t most_own = 20;
constexpr size_t most_forks = 8;
constexpr double hopeless = 2;  // times the estimate of the library's pick

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) {
    names.push_back(name);
  }
}

// With as many of its stages as fit, if it can run at all.
std::optional<GemmPlan> fitted(const GemmConfig& config, const GemmShape& shape,
                               const GpuTarget& target) {
  GemmPlan plan = select::plan_gemm(shape, config);
  while (plan.config.stages > 2 && select::shared_bytes(plan) > target.shared_bytes) {
    --plan.config.stages;
  }
  return select::broken_rule(plan, shape, target) == nullptr ? std::optional(plan) : std::nullopt;
}

// A fork's tile is made for other hardware, so each side goes up to a power of two.
int side(int asked, int otherwise, int least, int most) {
  const auto rounded = static_cast<int>(std::bit_ceil(static_cast<unsigned>(asked)));
  return std::clamp(asked == 0 ? otherwise : rounded, least, most);
}

GemmConfig config_of(const Fork& fork, const GemmConfig& untuned, const GemmShape& shape) {
  GemmConfig config = {.loop = untuned.loop,
                       .stream_k = fork.stream_k,
                       .band = fork.band > 0 ? fork.band : untuned.band};
  const int splits = fork.stream_k > 0 ? 1 : std::max(fork.splits, 1);
  if (config.loop == MainLoop::hopper) {
    config.tile_m = side(fork.tile_m, untuned.tile_m, 64, 256);
    config.tile_n = side(fork.tile_n, untuned.tile_n, 16, config.tile_m == 256 ? 128 : 256);
    config.tile_k = untuned.tile_k;
    config.warps_m = config.tile_m > 64 ? 8 : 4;
    config.stages = 8;
    (splits <= 8 ? config.cluster_k : config.slices) = splits;
    return config;
  }
  const int size = select::element_size(shape, config.loop);
  config.tile_m = side(fork.tile_m, untuned.tile_m, 16, 256);
  config.tile_n = side(fork.tile_n, untuned.tile_n, 32, 256);
  config.tile_k = side(fork.tile_k, untuned.tile_k, 64 / size, 256 / size);
  config.warps_m = std::clamp(config.tile_m / 32, 1, config.tile_n > 64 ? 2 : 4);
  config.warps_n = std::clamp(config.tile_n / 32, 1, 8 / config.warps_m);
  config.stages = std::min(fork.stages > 0 ? fork.stages : untuned.stages, hopper::max_stages);
  config.slices = splits;
  return config;
}

}  // namespace

std::vector<std::string> cpu_candidates(const std::string& untuned) {
  const std::vector<std::string_view> words = words_of(untuned);  // family, instruction and loop
  std::vector<std::string> names = {untuned};
  for (const std::string_view instruction : {words.at(1), std::string_view("basic")}) {
    for (const std::string_view loop : cpu::loop_names) {
      add_once(names, fmt::format("{} {} {}", words[0], instruction, loop));
    }
  }
  return names;
}

std::vector<std::string> gpu_candidates(const std::string& untuned, const GemmShape& shape,
                                        const GpuTarget& target, const std::set<Fork>& forks) {
  const GemmPlan pick = select::pick_gemm(shape, target, untuned);
  const double limit = hopeless * select::estimate_seconds(pick, shape, target);
  std::vector<std::string> names = {untuned};
  const auto add_best = [&](const std::vector<GemmPlan>& plans, size_t count, size_t least) {
    std::multimap<double, GemmConfig> ranking;
    for (const GemmPlan& plan : plans) {
      ranking.emplace(select::estimate_seconds(plan, shape, target), plan.config);
    }
    const size_t before = names.size();
    for (const auto& [seconds, config] : ranking) {
      if (names.size() - before < (seconds <= limit ? count : least)) {
        add_once(names, select::config_name(config));
      }
    }
  };
  // Where the library passes over the Hopper loop, that may be for its accuracy.
  std::vector<GemmPlan> plans = select::gemm_candidates(shape, target, pick.config.loop);
  if (pick.config.loop != MainLoop::portable) {
    std::ranges::copy(select::gemm_candidates(shape, target, MainLoop::portable),
                      std::back_inserter(plans));
  }
  add_best(plans, most_own, 0);
  plans.clear();
  for (const Fork& fork : forks) {
    if (const auto plan = fitted(config_of(fork, pick.config, shape), shape, target)) {
      plans.push_back(*plan);
    }
  }
  add_best(plans, most_forks, 1);
  return names;
}

std::vector<std::string> gpu_neighbours(const std::string& kernel, const GemmShape& shape,
                                        const GpuTarget& target) {
  const GemmPlan best = select::pick_gemm(shape, target, kernel);
  std::vector<std::string> names = {kernel};
  const auto vary = [&](int GemmConfig::*field, int value) {
    GemmConfig config = best.config;
    config.*field = value;
    if (const auto plan = fitted(config, shape, target)) {
      add_once(names, select::config_name(plan->config));
    }
  };
  for (const int band : {2, 4, 16}) {
    if (best.cluster_columns > 1 && best.cluster_rows > std::min(band, best.config.band)) {
      vary(&GemmConfig::band, band);
    }
  }
  // Only the Hopper loop takes these with no new compile.
  if (best.config.loop == MainLoop::hopper) {
    vary(&GemmConfig::prefetch, 0);
    vary(&GemmConfig::prefetch, best.config.prefetch / 2);
    vary(&GemmConfig::stages, std::max(best.config.stages * 2 / 3, 2));
    vary(&GemmConfig::stages, std::min(best.config.stages * 2, hopper::max_stages));
  }
  return names;
}

}  // namespace tw::tune
