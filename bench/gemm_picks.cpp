// How close the untuned picks come to the best config on a GPU. Times the library's candidates on
// random shapes, and the tuner's variations of the fastest. Prints each time, for gemm_fit.
//
// As in the tuner, the best three then meet the pick in alternating replays. Only those times
// enter the figure, and the results of the pick and the winner are checked.
#include <CLI/CLI.hpp>
#include <cmath>
#include <future>

#include "core/error.h"
#include "gpu/matmul_recipe.h"
#include "select/config_text.h"
#include "select/gemm_cost.h"
#include "select/gemm_pick.h"
#include "tune/chosen_device.h"
#include "tune/tuner/candidates.h"
#include "tune/tuner/kernel_files.h"

namespace tw::bench {
namespace {

using tune::MatmulCase;

constexpr size_t finalists = 3;
constexpr size_t side_by_side = 16;  // problems whose operands are made, and checked, at once

struct Options {
  std::string device;
  std::string dtype = "bf16";
  int count = 100;
  uint64_t seed = 1;
  double hopeless = 2;
  bool is_odd = false;
  std::vector<std::array<int64_t, 3>> shapes;
};

// Sizes are spread evenly in their logarithm. N and K are mostly multiples of 64, as in models.
std::vector<MatmulCase> problems_of(const Options& options) {
  tune::Random random(options.seed);
  const auto size = [&](double least, double most, int64_t multiple) {
    const double share = static_cast<double>(random.between(0, 1 << 20)) / (1 << 20);
    return round_up(std::llround(least * std::pow(most / least, share)), multiple);
  };
  const DType dtype = parse_dtype(options.dtype);
  std::vector<MatmulCase> problems;
  problems.reserve(options.shapes.size());
  for (const auto [m, n, k] : options.shapes) {
    problems.push_back({.m = m, .n = n, .k = k, .dtype = dtype, .b = {.transposed = true}});
  }
  for (int index = 0; index < options.count; ++index) {
    const int64_t multiple = random.one_in(4) ? 16 : 64;
    const auto side = [&] {
      return options.is_odd ? size(8, 16384, random.one_in(2) ? 1 : 8) : size(256, 16384, multiple);
    };
    problems.push_back({.m = size(options.is_odd || random.one_in(2) ? 1 : 256, 8192, 1),
                        .n = side(),
                        .k = side(),
                        .dtype = dtype,
                        .b = {.transposed = info(dtype).size == 1 || random.one_in(2)}});
  }
  return problems;
}

class Contest {
 public:
  // Makes the operands and compiles the candidates.
  Contest(tw_device device, const MatmulCase& problem, double hopeless)
      : problem_(problem),
        gpu_(tune::gpu_of(device)),
        testbed_(device, {.label = "", .matmul = problem}, true),
        untuned_(testbed_.probe()),
        shape_(untuned_.shape.value_or(select::GemmShape{})) {
    const select::GpuTarget& target = gpu_.target();
    const select::GemmPlan pick = select::pick_gemm(shape_, target, "");
    const double limit = hopeless * select::estimate_seconds(pick, shape_, target);
    const MainLoop family = select::parse_loop("", target);
    for (const select::GemmPlan& plan : select::family_candidates(shape_, target, family)) {
      if (select::estimate_seconds(plan, shape_, target) <= limit) {
        gpu::recipe_for(gpu_, shape_, candidates_.emplace_back(select::config_name(plan.config)));
      }
    }
  }

  // Returns the pick's share of the winner's speed.
  double hold() {
    std::multimap<double, std::string> ranking;
    for (const std::string& kernel : candidates_) {
      const double seconds = ranking.emplace(testbed_.time_roughly(kernel), kernel)->first;
      fmt::print("{},{},{},{},{},{:.2f},{}\n", info(problem_.dtype).name, problem_.m, problem_.n,
                 problem_.k, problem_.b.transposed ? "nt" : "nn", seconds * 1e6, kernel);
    }
    const std::vector variations =
        tune::gpu_neighbours(ranking.begin()->second, shape_, gpu_.target());
    for (const std::string& kernel : std::span(variations).subspan(1)) {
      ranking.emplace(testbed_.time_roughly(kernel), kernel);
    }
    std::vector<std::string> kernels = {untuned_.kernel};
    for (const auto& [seconds, kernel] : ranking) {
      if (kernels.size() <= finalists && kernel != untuned_.kernel) {
        kernels.push_back(kernel);
      }
    }
    const std::vector<double> seconds = testbed_.time(kernels);
    const auto best = std::ranges::min_element(seconds);
    winner_ = kernels[best - seconds.begin()];
    fmt::print(stderr, "{}x{}x{}: {:.1f} us {} | {:.1f} us {}\n", problem_.m, problem_.n,
               problem_.k, seconds[0] * 1e6, untuned_.kernel, *best * 1e6, winner_);
    return *best / seconds[0];
  }

  void check() {
    for (const std::string& kernel : {untuned_.kernel, winner_}) {
      if (const tune::Verdict verdict = testbed_.check(kernel, 1'000'000); !verdict.passed()) {
        fail(TW_ERROR_DEVICE, "{}: {}", kernel, verdict.failure);
      }
    }
  }

 private:
  MatmulCase problem_;
  gpu::Gpu& gpu_;
  tune::Testbed testbed_;
  tune::Testbed::Untuned untuned_;
  select::GemmShape shape_;
  std::vector<std::string> candidates_;
  std::string winner_;
};

// Nothing else runs during a timing.
void add_shares(std::vector<double>& shares, tw_device device, std::span<const MatmulCase> problems,
                double hopeless) {
  std::vector<std::future<std::unique_ptr<Contest>>> making;
  for (const MatmulCase& problem : problems) {
    making.push_back(std::async(
        std::launch::async, [=] { return std::make_unique<Contest>(device, problem, hopeless); }));
  }
  std::vector<std::unique_ptr<Contest>> contests(making.size());
  std::ranges::transform(making, contests.begin(), [](auto& made) { return made.get(); });
  for (const auto& contest : contests) {
    shares.push_back(contest->hold());
  }
  std::fflush(stdout);
  std::vector<std::future<void>> checks(contests.size());
  std::ranges::transform(contests, checks.begin(), [](const auto& contest) {
    return std::async(std::launch::async, &Contest::check, contest.get());
  });
  std::ranges::for_each(checks, &std::future<void>::get);
}

void run(const Options& options) {
  const tw_device device = tune::chosen_device(options.device);
  if (device.kind == TW_CPU) {
    fail(TW_ERROR_DEVICE, "the device is the CPU; expected a GPU");
  }
  const std::vector<MatmulCase> problems = problems_of(options);
  std::vector<double> shares;
  for (size_t first = 0; first < problems.size(); first += side_by_side) {
    const size_t count = std::min(side_by_side, problems.size() - first);
    add_shares(shares, device, std::span(problems).subspan(first, count), options.hopeless);
    const double mean =
        std::reduce(shares.begin(), shares.end()) / static_cast<double>(shares.size());
    fmt::print(
        stderr,
        "on {} shapes, the picks have {:.1f}% of the best speed on average, and {:.1f}% at worst\n",
        shares.size(), 100 * mean, 100 * std::ranges::min(shares));
  }
}

}  // namespace
}  // namespace tw::bench

int main(int argc, char** argv) try {
  tw::bench::Options options;
  CLI::App app("Times every matmul config on random shapes, beside the untuned pick.");
  app.option_defaults()->always_capture_default();
  app.add_option("--device", options.device, "By default the first GPU");
  app.add_option("--dtype", options.dtype, "Of both operands");
  app.add_option("--count", options.count, "Of random shapes");
  app.add_option("--seed", options.seed, "Of those shapes");
  app.add_flag("--odd", options.is_odd, "Draw N and K from 8 on, and half of them unaligned");
  app.add_option("--shape", options.shapes, "A further M N K");
  app.add_option("--hopeless", options.hopeless,
                 "Skip what the model thinks this many times slower than its pick")
      ->check(CLI::Range(1.0, 1e9));
  CLI11_PARSE(app, argc, argv);
  tw::bench::run(options);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
