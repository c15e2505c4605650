// Every candidate is checked and roughly timed, and then the neighbours of the best. The fastest
// few meet the library's own pick in a final, where their replays alternate.
#include "tune/tuner/search.h"

#include <algorithm>

#include "core/error.h"
#include "cpu/backend.h"
#include "cpu/threads.h"
#include "gpu/disk_cache.h"
#include "gpu/matmul_recipe.h"
#include "tune/tuner/candidates.h"
#include "tune/tuner/kernel_files.h"

namespace tw::tune {
namespace {

constexpr size_t finalists = 3;
constexpr double noise = 0.01;  // a smaller gain does not displace the library's pick

std::string hash_of(const std::set<Fork>& forks) {
  std::string text;
  for (const auto& [tile_m, tile_n, tile_k, splits, band, stages, stream_k] : forks) {
    text += fmt::format("{} {} {} {} {} {} {},", tile_m, tile_n, tile_k, splits, band, stages,
                        stream_k);
  }
  return gpu::digest(text).substr(0, 8);
}

class Search {
 public:
  Search(Worker& worker, tw_device device, const Problem& problem, const Winner& blank,
         double timeout)
      : worker_(worker),
        device_(device),
        problem_(problem),
        winner_(blank),
        limit_(Testbed::time_limit(device, problem, timeout)),
        testbed_(device, problem, true) {}

  std::optional<Winner> run() {
    if (!survives("the untuned pick", [&] { untuned_ = testbed_.probe(); }) ||
        untuned_.key.kind.empty()) {
      return std::nullopt;
    }
    if (const std::optional<select::GemmShape>& shape = untuned_.shape) {
      const select::GpuTarget& target = gpu_of(device_).target();
      try_all(gpu_candidates(untuned_.kernel, *shape, target, problem_.forks));
      if (!passed_.empty()) {
        try_all(gpu_neighbours(passed_.begin()->second, *shape, target));
      }
    } else {
      try_all(cpu_candidates(untuned_.kernel));
    }
    if (passed_.empty() || !survives("the final round", [&] { hold_final(); })) {
      return std::nullopt;
    }
    winner_.key = problem_.key.value_or(untuned_.key).text();
    winner_.operations = problem_.matmul.operations();
    if (untuned_.shape) {
      winner_.files = keep_source(worker_.folder, device_, *untuned_.shape, winner_.kernel);
    }
    worker_.journal.add(winner_);
    return winner_;
  }

 private:
  bool survives(const char* step, const std::function<void()>& work) {
    return worker_.survives({winner_.device, winner_.problem, step}, limit_, work);
  }

  void compile(const std::vector<std::string>& kernels, const select::GemmShape& shape) {
    cpu::parallel_for(std::ssize(kernels), cpu::thread_count(), [&](int64_t index, int /*worker*/) {
      try {
        gpu::recipe_for(gpu_of(device_), shape, kernels[index]);
      } catch (const std::exception&) {
        // It fails again in its own attempt, which says why.
      }
    });
  }

  void try_all(const std::vector<std::string>& kernels) {
    if (untuned_.shape) {
      compile(kernels, *untuned_.shape);
    }
    for (const std::string& kernel : kernels) {
      const Attempt attempt = worker_.attempt({winner_.device, winner_.problem, kernel}, limit_,
                                              [&](Attempt& it) { testbed_.try_out(it, kernel); });
      if (attempt.outcome == Outcome::passed) {
        passed_.emplace(attempt.seconds, kernel);
      }
    }
  }

  void hold_final() {
    std::vector<std::string> kernels;
    for (const auto& [seconds, kernel] : passed_) {
      if (kernels.size() < finalists || kernel == untuned_.kernel) {
        kernels.push_back(kernel);
      }
    }
    const std::vector<double> seconds = testbed_.time(kernels);
    const size_t untuned = std::ranges::find(kernels, untuned_.kernel) - kernels.begin();
    size_t best = std::ranges::min_element(seconds) - seconds.begin();
    if (untuned < kernels.size()) {
      winner_.untuned_seconds = seconds[untuned];
      best = seconds[best] > (1 - noise) * seconds[untuned] ? untuned : best;
    }
    winner_.untuned = untuned_.kernel;
    winner_.kernel = kernels[best];
    winner_.seconds = seconds[best];
    for (size_t index = 0; index < kernels.size(); ++index) {
      worker_.journal.add(Attempt{winner_.device, winner_.problem, kernels[index], Outcome::passed,
                                  seconds[index]});
    }
  }

  Worker& worker_;
  const tw_device device_;
  const Problem& problem_;
  Winner winner_;
  const double limit_;
  Testbed testbed_;
  Testbed::Untuned untuned_;
  std::set<std::pair<double, std::string>> passed_;  // fastest first
};

}  // namespace

std::optional<Winner> search(Worker& worker, tw_device device, const Problem& problem,
                             double timeout) {
  const Winner blank = {describe(device).name, problem.label, problem.origin,
                        hash_of(problem.forks)};
  const auto known = worker.journal.winners.find({blank.device, blank.problem});
  if (known != worker.journal.winners.end() && known->second.forks == blank.forks) {
    return known->second;
  }
  return Search(worker, device, problem, blank, timeout).run();
}

}  // namespace tw::tune
