// Fits the cost model to the times that gemm_picks has printed on an H100, and needs no GPU.
//
//     gemm_fit TIMES.csv [PREFIX...]
//
// Varies the constants whose names start with a prefix, and prints them for gemm_cost.h. What it
// minimises is mostly the speed that the picks lose, since the model only has to rank plans.
#include <cmath>
#include <map>
#include <span>

#include "core/dtype.h"
#include "core/error.h"
#include "core/split.h"
#include "core/whole_file.h"
#include "select/gemm_cost.h"
#include "select/gemm_pick.h"
#include "tune/random.h"

namespace tw::bench {
namespace {

using select::GemmCosts;
using select::LoopCosts;

constexpr int rounds = 3000;

struct Timing {
  select::GemmPlan plan;
  double seconds;
};

using Samples = std::vector<std::pair<select::GemmShape, std::vector<Timing>>>;

select::GpuTarget h100() {
  return {.name = "sm_90a", .lanes = 32, .processors = 132, .shared_bytes = 227 * 1024};
}

// Of a line's type, M, N, K and layout.
select::GemmShape shape_of(const std::vector<std::string>& fields) {
  const DType dtype = parse_dtype(fields.at(0));
  const bool is_small = info(dtype).kind == TypeKind::small_float;
  const std::optional stored = is_small ? std::optional(dtype) : std::nullopt;
  const DType out_dtype = is_small ? DType::bf16 : (dtype == DType::i8 ? DType::i32 : dtype);
  const int64_t n = std::stoll(fields.at(2));
  const int64_t k = std::stoll(fields.at(3));
  const bool is_turned = fields.at(4) == "nt";
  const auto is_aligned = [](int64_t length, DType type) {
    return length * info(type).size % 16 == 0;
  };
  return {.m = std::stoll(fields.at(1)),
          .n = n,
          .k = k,
          .dtype = is_small ? DType::bf16 : dtype,
          .out_dtype = out_dtype,
          .a = {.aligned = is_aligned(k, dtype), .stored = stored},
          .b = {.k_major = is_turned,
                .aligned = is_aligned(is_turned ? k : n, dtype),
                .stored = stored},
          .simple_output = is_aligned(n, out_dtype)};
}

Samples read_samples(const std::filesystem::path& path) {
  std::map<select::GemmShape, std::vector<Timing>> samples;
  const std::string text = read_whole_file(path);
  for (const std::string_view line : words_of(text, "\r\n")) {
    const std::vector views = fields_of(line, ",");
    const std::vector<std::string> fields(views.begin(), views.end());
    const select::GemmShape shape = shape_of(fields);
    samples[shape].push_back(
        {select::pick_gemm(shape, h100(), fields.at(6)), 1e-6 * std::stod(fields.at(5))});
  }
  return {samples.begin(), samples.end()};
}

std::vector<std::pair<std::string, double*>> constants_of(GemmCosts& costs) {
  std::vector<std::pair<std::string, double*>> constants = {
      {"f64_product", &costs.f64_product},
      {"f64_shared_byte", &costs.f64_shared_byte},
      {"tma_output_byte", &costs.tma_output_byte},
      {"scaled_slab", &costs.scaled_slab},
      {"cluster_launch", &costs.cluster_launch},
      {"spilled_sum", &costs.spilled_sum},
      {"padding_line", &costs.padding_line},
      {"copied_byte", &costs.copied_byte},
      {"gathered_element", &costs.gathered_element},
      {"gather_latency", &costs.gather_latency},
      {"stream_launch", &costs.stream_launch},
      {"stream_stored_byte", &costs.stream_stored_byte},
      {"stream_joined_byte", &costs.stream_joined_byte},
      {"stream_reloaded_byte", &costs.stream_reloaded_byte},
      {"stream_cached_bytes", &costs.stream_cached_bytes}};
  const auto add = [&](const std::string& name, LoopCosts& loop) {
    constants.insert(constants.end(), {{name + ".launch", &loop.launch},
                                       {name + ".product", &loop.product},
                                       {name + ".shared_byte", &loop.shared_byte},
                                       {name + ".l2_byte", &loop.l2_byte},
                                       {name + ".memory_byte", &loop.memory_byte},
                                       {name + ".load_latency", &loop.load_latency},
                                       {name + ".step", &loop.step},
                                       {name + ".patch_output", &loop.patch_output},
                                       {name + ".tile", &loop.tile},
                                       {name + ".second_kernel", &loop.second_kernel},
                                       {name + ".crowding", &loop.crowding}});
  };
  add("wgmma", costs.wgmma);
  add("matrix_step", costs.matrix_step);
  add("plain_step", costs.plain_step);
  return constants;
}

struct Score {
  double share = 0;  // of the best speed that the picks have, on average
  double loss = 0;
};

// Plans that the model thinks nearly as good as its pick count too, which makes the loss smooth.
// A little of it is the error of the estimates, which keeps them near the times.
Score score_of(const Samples& samples, const GemmCosts& costs) {
  constexpr double sharpness = 40;
  constexpr double weight_of_error = 0.3;
  const select::GpuTarget target = h100();
  Score score;
  for (const auto& [shape, timings] : samples) {
    std::vector<double> estimates;
    for (const Timing& timing : timings) {
      estimates.push_back(select::estimate_seconds(timing.plan, shape, target, costs));
    }
    const size_t pick = std::ranges::min_element(estimates) - estimates.begin();
    const double best = std::ranges::min(timings, {}, &Timing::seconds).seconds;
    double weights = 0;
    double loss = 0;
    for (size_t index = 0; index < timings.size(); ++index) {
      const double weight = std::pow(estimates[pick] / estimates[index], sharpness);
      const double error = std::log(estimates[index] / timings[index].seconds);
      weights += weight;
      loss += weight * (std::log(timings[index].seconds / best) + weight_of_error * error * error);
    }
    const auto count = static_cast<double>(samples.size());
    score.share += best / timings[pick].seconds / count;
    score.loss += loss / weights / count;
  }
  return score;
}

bool is_chosen(std::string_view name, std::span<char*> prefixes) {
  return std::ranges::any_of(prefixes,
                             [&](const char* prefix) { return name.starts_with(prefix); });
}

// A random walk downhill. Straying from the present constants costs a little.
GemmCosts fit(const Samples& samples, std::span<char*> prefixes) {
  constexpr double weight_of_change = 5e-4;
  tune::Random random(1);
  GemmCosts present;
  const auto origins = constants_of(present);
  GemmCosts best;
  double least = score_of(samples, best).loss;
  for (int round = 0; round < rounds; ++round) {
    GemmCosts costs = best;
    auto origin = origins.begin();
    double change = 0;
    for (const auto& [name, value] : constants_of(costs)) {
      *value *= is_chosen(name, prefixes) && random.one_in(4) ? std::exp(0.2 * random.normal()) : 1;
      change += std::pow(std::log(*value / *origin++->second), 2);
    }
    if (const double loss = score_of(samples, costs).loss + weight_of_change * change;
        loss < least) {
      least = loss;
      best = costs;
    }
  }
  return best;
}

void run(const Samples& all, std::span<char*> prefixes) {
  fmt::print("on {} shapes, the picks have {:.1f}% of the best speed\n", all.size(),
             100 * score_of(all, {}).share);
  if (prefixes.empty()) {
    return;
  }
  std::array<Samples, 2> halves;
  for (size_t index = 0; index < all.size(); ++index) {
    halves.at(index % 2).push_back(all[index]);
  }
  fmt::print("fitted to half of them, they go from {:.1f}% to {:.1f}% on the other half\n",
             100 * score_of(halves[1], {}).share,
             100 * score_of(halves[1], fit(halves[0], prefixes)).share);
  GemmCosts costs = fit(all, prefixes);
  fmt::print("fitted to all, they have {:.1f}% with:\n", 100 * score_of(all, costs).share);
  for (const auto& [name, value] : constants_of(costs)) {
    if (is_chosen(name, prefixes)) {
      fmt::print("  {} = {:.3g}\n", name, *value);
    }
  }
}

}  // namespace
}  // namespace tw::bench

int main(int argc, char** argv) try {
  if (argc < 2) {
    tw::fail(TW_ERROR_ARGUMENT, "usage: gemm_fit TIMES.csv [PREFIX...]");
  }
  tw::bench::run(tw::bench::read_samples(argv[1]), std::span(argv, argc).subspan(2));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
