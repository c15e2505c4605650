// A config's fork parameters. Only those with a meaning here enter the product, so it stays small.
#include <algorithm>

#include "tune/tuner/tensile.h"

namespace tw::tune {
namespace {

constexpr int all_waves = 1 << 20;

int small_number(const Yaml& value) {
  return static_cast<int>(std::clamp<int64_t>(value.integer(-1 << 20, 1 << 20), 0, 1024));
}

// The instruction's M, N, K and blocks; blocks along M; instructions a wave; and waves.
Fork tile_of(const Yaml& instruction) {
  std::vector<int64_t> numbers;
  for (const Yaml& item : instruction.items()) {
    numbers.push_back(item.integer(1, 1024));
  }
  if (numbers.empty() || numbers.size() == 4) {
    return {};
  }
  if (numbers.size() != 9) {
    instruction.reject("4 or 9 numbers");
  }
  const int64_t along_m = numbers[0] * numbers[4] * numbers[5] * numbers[7];
  const int64_t along_n = numbers[1] * numbers[3] / numbers[4] * numbers[6] * numbers[8];
  return {.tile_m = static_cast<int>(std::min<int64_t>(along_n, 1024)),
          .tile_n = static_cast<int>(std::min<int64_t>(along_m, 1024))};
}

Fork fork_of(const Yaml& value, Job& job) {
  if (value.has_key("MatrixInstruction")) {
    return tile_of(value);
  }
  if (value.has_key("DepthU")) {
    return {.tile_k = small_number(value)};
  }
  if (value.has_key("GlobalSplitU")) {
    return {.splits = small_number(value)};
  }
  if (value.has_key("WorkGroupMapping")) {
    return {.band = small_number(value)};
  }
  if (value.has_key("PrefetchGlobalRead")) {
    return {.stages = small_number(value) + 2};
  }
  if (value.has_key("StreamK")) {
    // 1 shares out all tiles, and the others all but whole waves, so that each worker has over one.
    const int64_t mode = value.integer(0, 9);
    return {.stream_k = mode == 1 ? all_waves : (mode == 0 ? 0 : 2)};
  }
  job.idle_keys.insert(value.key());
  return {};
}

Fork overlaid(Fork fork, const Fork& later) {
  for (const auto field : {&Fork::tile_m, &Fork::tile_n, &Fork::tile_k, &Fork::splits, &Fork::band,
                           &Fork::stages, &Fork::stream_k}) {
    fork.*field = later.*field != 0 ? later.*field : fork.*field;
  }
  return fork;
}

// An axis is a parameter's values or, among Groups, maps that each set several parameters.
void multiply(std::set<Fork>& forks, const Yaml& axis, Job& job) {
  std::set<Fork> choices;
  for (const Yaml& value : axis.items()) {
    Fork choice = axis.has_key("Groups") ? Fork{} : fork_of(value, job);
    for (const Yaml& entry : axis.has_key("Groups") ? value.entries() : std::vector<Yaml>{}) {
      choice = overlaid(choice, fork_of(entry, job));
    }
    choices.insert(choice);
  }
  if (choices.empty() || choices == std::set{Fork{}}) {
    return;
  }
  job.count_pieces(forks.size() * choices.size(), axis.place());
  std::set<Fork> product;
  for (const Fork& fork : forks) {
    for (const Fork& choice : choices) {
      product.insert(overlaid(fork, choice));
    }
  }
  forks = std::move(product);
}

}  // namespace

std::set<Fork> read_forks(const Yaml& group, Job& job) {
  std::set<Fork> forks = {Fork{}};
  for (const Yaml& list : {group["BenchmarkCommonParameters"], group["ForkParameters"]}) {
    for (const Yaml& item : list.items()) {
      for (const Yaml& entry : item.entries()) {
        for (const Yaml& axis : entry.has_key("Groups") ? entry.items() : std::vector{entry}) {
          multiply(forks, axis, job);
        }
      }
    }
  }
  forks.erase(Fork{});
  return forks;
}

}  // namespace tw::tune
