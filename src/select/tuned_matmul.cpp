#include "select/tuned_matmul.h"

#include <cstdlib>
#include <mutex>
#include <set>

#include "core/error.h"
#include "core/split.h"
#include "os/files.h"
#include "os/per_thread.h"
#include "os/process.h"
#include "select/gemm_cost.h"
#include "select/gemm_pick.h"

namespace tw::select {
namespace {

thread_local MatmulProbe* probe = nullptr;

const std::string& setting() {
  // Never destroyed, like the picks, so that ops work until the process is gone.
  static const auto& kept = *new std::string(os::environment("TILEWRIGHT_TUNED"));
  return kept;
}

TunedPicks load_picks() {
  TunedPicks picks;
  for (const std::string_view path : words_of(setting(), {&os::path_list_separator, 1})) {
    try {
      picks.read(os::path_of(path));
    } catch (const Error& error) {
      fail(error.status(), "TILEWRIGHT_TUNED: {}", error.what());
    }
  }
  return picks;
}

bool suits(const TunedPicks::Found& pick, const GemmShape& shape, const GpuTarget& target) {
  // A few more tiles than were tuned can add a whole wave, which the model does see.
  constexpr double benefit_of_doubt = 1.2;
  const auto seconds = [&](std::string_view kernel) {
    return estimate_seconds(pick_gemm(shape, target, kernel), shape, target);
  };
  try {
    const double tuned = seconds(pick.kernel.substr(0, pick.kernel.find(edit_marker)));
    return pick.is_exact || tuned <= benefit_of_doubt * seconds("");
  } catch (const Error& error) {
    if (pick.is_exact) {
      warn_of_unused_pick(pick.kernel, error.what());
    }
    return false;
  }
}

}  // namespace

bool consults_tuned_picks() {
  return probe != nullptr || !setting().empty();
}

std::optional<TunedPicks::Found> find_tuned(std::string_view device, const GeneralMatmul& problem) {
  if (probe == nullptr) {
    static const auto& picks = *new TunedPicks(load_picks());
    return picks.find(device, key_of(problem));
  }
  if (probe->key.kind.empty() && problem.k > 0) {
    probe->key = key_of(problem);
  }
  return std::nullopt;
}

std::string_view tuned_gemm(std::string_view device, const GeneralMatmul& problem,
                            const GemmShape& shape, const GpuTarget& target) {
  const auto pick = find_tuned(device, problem);
  if (probe != nullptr && problem.k > 0) {
    probe->shape = shape;
    fail(TW_ERROR_STOPPED, "the matmul was only probed");
  }
  if (!pick) {
    return {};
  }
  // Judging takes microseconds, so each thread remembers its verdicts.
  constexpr size_t capacity = 4096;
  using Meeting = std::tuple<const char*, int64_t, int64_t, int64_t, int64_t, int64_t>;
  auto& verdicts = os::per_thread<std::map<Meeting, bool>>();
  if (verdicts.size() == capacity) {
    verdicts.clear();
  }
  const auto [verdict, is_new] = verdicts.try_emplace(
      {pick->kernel.data(), shape.m, shape.n, shape.k, shape.batch_outer, shape.batch_inner});
  if (is_new) {
    verdict->second = suits(*pick, shape, target);
  }
  return verdict->second ? pick->kernel : std::string_view();
}

void warn_of_unused_pick(std::string_view kernel, std::string_view reason) {
  static std::mutex mutex;
  static auto& given = *new std::set<std::string, std::less<>>;
  const std::lock_guard lock(mutex);
  if (given.emplace(reason).second) {
    fmt::print(stderr, "tilewright: the tuned pick {:?} is not used: {}\n", kernel, reason);
  }
}

MatmulProbe::MatmulProbe() {
  probe = this;
}

MatmulProbe::~MatmulProbe() {
  probe = nullptr;
}

}  // namespace tw::select
