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

constexpr size_t finalist_count = 3;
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
  Search(Worker& worker, tw_device device, const Problem& problem, const Winner& known,
         double timeout)
      : worker_(worker),
        device_(device),
        problem_(problem),
        winner_(known),
        testbed_(device, problem, true),
        limit_(testbed_.time_limit(timeout)) {}

  std::optional<Winner> run() {
    if (!survives(untuned_step, limit_, [&] { untuned_ = testbed_.probe(); })) {
      return std::nullopt;
    }
    if (untuned_.key.kind.empty()) {
      fmt::print(stderr, "note: it has nothing to multiply, so there is nothing to tune\n");
      return std::nullopt;
    }
    if (!winner_.kernel.empty()) {
      try_all({winner_.kernel});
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
    bool is_decided = false;
    while (!is_decided) {
      if (passed_.empty()) {
        fail(TW_ERROR_ARGUMENT, "no kernel passed; timings.csv says why");
      }
      const std::vector<std::string> kernels = finalists();
      if (!survives(final_step, final_limit(kernels), [&] { is_decided = hold_final(kernels); })) {
        return std::nullopt;
      }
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
  bool survives(const char* step, double limit, const std::function<void()>& work) {
    return worker_.survives({winner_.device, winner_.problem, step}, limit, work);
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
      const Attempt attempt = worker_.attempt(
          {winner_.device, winner_.problem, kernel}, limit_,
          [&](Attempt& it) { testbed_.try_out(it, kernel, Testbed::Scrutiny::candidate); });
      if (attempt.outcome == Outcome::passed) {
        passed_.emplace(attempt.seconds, kernel);
      }
    }
  }

  [[nodiscard]] std::vector<std::string> finalists() const {
    std::vector<std::string> kernels;
    for (const auto& [seconds, kernel] : passed_) {
      if (kernels.size() < finalist_count || kernel == untuned_.kernel ||
          kernel == winner_.kernel) {
        kernels.push_back(kernel);
      }
    }
    return kernels;
  }

  // Each goes through all the copies a dozen times, and gets four times as long as that should
  // take.
  [[nodiscard]] double final_limit(const std::vector<std::string>& kernels) const {
    double seconds = 0;
    for (const auto& [rough, kernel] : passed_) {
      seconds += std::ranges::count(kernels, kernel) > 0 ? rough : 0;
    }
    return limit_ + 48 * testbed_.copies() * seconds;
  }

  // Returns false if the fastest fails a closer check, and is out.
  bool hold_final(const std::vector<std::string>& kernels) {
    const std::vector<double> seconds = testbed_.time(kernels);
    const size_t untuned = std::ranges::find(kernels, untuned_.kernel) - kernels.begin();
    size_t best = std::ranges::min_element(seconds) - seconds.begin();
    if (untuned < kernels.size()) {
      winner_.untuned_seconds = seconds[untuned];
      best = seconds[best] > (1 - noise) * seconds[untuned] ? untuned : best;
    }
    const size_t earlier = std::ranges::find(kernels, winner_.kernel) - kernels.begin();
    if (earlier < kernels.size() && !winner_.edit.empty()) {
      best = earlier;  // a user's edit is served until they drop it
    }
    for (size_t index = 0; index < kernels.size(); ++index) {
      worker_.journal.add(Attempt{winner_.device, winner_.problem, kernels[index], Outcome::passed,
                                  seconds[index]});
    }
    const std::string fault = testbed_.fault_of(kernels[best], Testbed::Scrutiny::winner);
    if (!fault.empty()) {
      worker_.journal.add(
          Attempt{winner_.device, winner_.problem, kernels[best], Outcome::wrong, 0, fault});
      std::erase_if(passed_, [&](const auto& entry) { return entry.second == kernels[best]; });
      return false;
    }
    if (best != earlier) {
      winner_.edit = winner_.edited_from = "";
    }
    winner_.untuned = untuned_.kernel;
    winner_.kernel = kernels[best];
    winner_.seconds = seconds[best];
    return true;
  }

  Worker& worker_;
  const tw_device device_;
  const Problem& problem_;
  Winner winner_;
  Testbed testbed_;
  const double limit_;
  Testbed::Untuned untuned_;
  std::set<std::pair<double, std::string>> passed_;  // fastest first
};

}  // namespace

std::optional<Winner> search(Worker& worker, tw_device device, const Problem& problem,
                             double timeout) {
  const Journal::Place place = {describe(device).name, problem.label};
  const auto& winners = worker.journal.winners;
  Winner known = winners.contains(place) ? winners.at(place)
                                         : Winner{place.first, place.second, problem.origin};
  const auto is_open = [&](const auto& entry) {
    return entry.second.is_failure() && !entry.second.is_of_an_edit() &&
           worker.has_second_chance(entry.second);
  };
  if (const std::string forks = hash_of(problem.forks);
      known.forks.find(forks) == std::string::npos) {
    known.forks += (known.forks.empty() ? "" : " ") + forks;
  } else if (std::ranges::none_of(worker.journal.attempts[place], is_open)) {
    return known;
  }
  return Search(worker, device, problem, known, timeout).run();
}

}  // namespace tw::tune
