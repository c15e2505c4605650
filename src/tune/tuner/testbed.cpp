#include "tune/tuner/testbed.h"

#include <algorithm>

#include "core/device.h"
#include "core/error.h"
#include "select/config_text.h"
#include "select/gemm_pick.h"
#include "select/tuned_matmul.h"
#include "tune/timing.h"
#include "tune/tuner/kernel_files.h"

namespace tw::tune {
namespace {

// Making a graph of more calls would take longer than all else that a candidate needs.
constexpr int max_copies = 512;

// Many candidates are checked, and an error in a kernel is seldom confined to a few outputs.
constexpr int64_t candidate_products = 2'000'000;

int copies_for(tw_device device, const MatmulCase& matmul, bool is_timed) {
  require_room_for_operands(device, 2 * matmul.bytes());
  return is_timed ? std::min(copies_for_cold_cache(device, matmul.bytes()), max_copies) : 1;
}

void fill_special(MatmulTrial& trial, const SpecialValues& special) {
  bool has_any = false;
  for (const auto& [operand, value] :
       {std::pair(&trial.a, special.a), std::pair(&trial.b, special.b),
        std::pair(trial.c ? &*trial.c : nullptr, special.c),
        std::pair(trial.bias ? &*trial.bias : nullptr, special.bias)}) {
    if (operand != nullptr && value != 0) {
      operand->fill(value);
      has_any = true;
    }
  }
  if (has_any) {
    trial.upload();
  }
}

}  // namespace

Testbed::Testbed(tw_device device, const Problem& problem, bool is_timed)
    : stream_(device),
      copies_(copies_for(device, problem.matmul, is_timed)),
      trial_(stream_.context(), problem.matmul, copies_) {
  fill_special(trial_, problem.special);
  for (int copy = 0; copy < copies_; ++copy) {
    list_addresses(device, calls_.emplace_back(trial_.call(copy)), problem.indirect);
  }
}

void Testbed::list_addresses(tw_device device, MatmulCall& call, uint64_t indirect) {
  call.options.indirect = indirect;
  for (const auto& [bit, view] :
       {std::pair(TW_INDIRECT_A, &call.a), std::pair(TW_INDIRECT_B, &call.b),
        std::pair(TW_INDIRECT_OUT, &call.out),
        std::pair(TW_INDIRECT_C, call.c ? &*call.c : nullptr)}) {
    if ((indirect & bit) == 0 || view == nullptr) {
      continue;
    }
    std::vector<char*> addresses;
    addresses.reserve(view->shape[0]);
    for (int64_t member = 0; member < view->shape[0]; ++member) {
      addresses.push_back(static_cast<char*>(view->data) +
                          member * view->strides[0] * info(DType{view->dtype}).size);
    }
    const size_t bytes = addresses.size() * sizeof(char*);
    view->data = lists_.emplace_back(allocate(device, bytes)).get();
    copy_now(device, view->data, static_cast<const void*>(addresses.data()), bytes);
  }
  if (trial_.problem.in_place) {
    call.c = call.out;
  }
}

Testbed::Untuned Testbed::probe() {
  const select::MatmulProbe probe;
  const tw_context context = stream_.context();
  const tw_matmul_args args = calls_[0].args();
  const tw_status status = tw_matmul(&context, &args);
  require_ok(probe.shape ? TW_OK : status);
  require_ok(tw_synchronize(&context));
  if (!probe.shape) {
    return {tw_last_kernel(), probe.key, std::nullopt};
  }
  const select::GemmPlan pick =
      select::pick_gemm(*probe.shape, gpu_of(context.device).target(), "");
  return {select::config_name(pick.config), probe.key, probe.shape};
}

Verdict Testbed::check(const std::string& kernel, int64_t products) {
  const MatmulCase& matmul = trial_.problem;
  if (is_spoilt_ || matmul.pre_activation || matmul.has_amax || matmul.bias_gradient) {
    trial_.upload();
  } else {
    trial_.reset_output();
  }
  const tw_context context = stream_.context(kernel.c_str());
  calls_[0].run(context);
  require_ok(tw_synchronize(&context));
  Verdict verdict = trial_.check(products);
  is_spoilt_ = !verdict.passed();
  return verdict;
}

std::vector<double> Testbed::time(const std::vector<std::string>& kernels) {
  std::vector<Call> calls;
  calls.reserve(kernels.size());
  for (const std::string& kernel : kernels) {
    calls.emplace_back(
        [this, context = stream_.context(kernel.c_str())](int copy) { calls_[copy].run(context); });
  }
  return time_calls(stream_.context(), calls, copies_);
}

// The better of two replays. In a graph of very few short calls, its own launch would count.
double Testbed::time_roughly(const std::string& kernel) {
  const tw_context context = stream_.context(kernel.c_str());
  const bool is_short = context.device != cpu_device && trial_.problem.operations() < 1e11;
  const int count = round_up(is_short ? 8 : 1, copies_);
  const Replay replay = record(context, [&] {
    for (int index = 0; index < count; ++index) {
      calls_[index % copies_].run(context);
    }
  });
  replay();  // a graph's first launch also uploads it
  return std::min(replay(), replay()) / count;
}

std::string Testbed::fault_of(const std::string& kernel, Scrutiny scrutiny) {
  if (scrutiny == Scrutiny::candidate) {
    return check(kernel, candidate_products).failure;
  }
  // An edit may spoil a single tile, so each gets some samples: one output in 256.
  const double for_an_edit = std::min(trial_.problem.operations() / 2 / 256, 4e9);
  const int64_t products =
      std::max(MatmulTrial::default_products,
               scrutiny == Scrutiny::edit ? static_cast<int64_t>(for_an_edit) : 0);
  const std::string failure = check(kernel, products).failure;
  is_spoilt_ = is_spoilt_ || !trial_.inputs_are_unchanged();
  return is_spoilt_ && failure.empty() ? "it changed an input" : failure;
}

void Testbed::try_out(Attempt& attempt, const std::string& kernel, Scrutiny scrutiny) {
  attempt.detail = fault_of(kernel, scrutiny);
  if (attempt.detail.empty()) {
    attempt.seconds = time_roughly(kernel);
  } else {
    attempt.outcome = Outcome::wrong;
  }
}

double Testbed::time_limit(double least_seconds) const {
  const MatmulCase& matmul = trial_.problem;
  const double slowest_rate = stream_.context().device == cpu_device ? 1e8 : 1e11;
  return least_seconds + copies_ * (matmul.operations() / slowest_rate + matmul.bytes() / 1e8);
}

}  // namespace tw::tune
