// One problem's operands on a device, on which any kernel can be checked and timed.
#pragma once

#include "select/gemm_shape.h"
#include "tune/matmul_trial.h"
#include "tune/timing.h"
#include "tune/tuner/job.h"
#include "tune/tuner/journal.h"

namespace tw::tune {

// A kernel's name is as in tw_context; the empty one is the library's pick.
class Testbed {
 public:
  // To be timed, it needs enough copies of the operands for each to have left the cache.
  Testbed(tw_device device, const Problem& problem, bool is_timed);

  // What the library makes of the problem.
  struct Untuned {
    std::string kernel;
    select::MatmulKey key;                   // has no kind if there is no work to do
    std::optional<select::GemmShape> shape;  // on a GPU
  };

  // Takes no notice of TILEWRIGHT_TUNED. On the CPU it runs the problem.
  Untuned probe();

  Verdict check(const std::string& kernel, int64_t products = MatmulTrial::default_products);

  // Seconds a call: medians of replays that alternate between the kernels.
  std::vector<double> time(const std::vector<std::string>& kernels);

  double time_roughly(const std::string& kernel);

  // How many outputs a check takes. All but the first also look at the inputs.
  enum class Scrutiny { candidate, winner, edit };

  // Empty if the kernel is right.
  std::string fault_of(const std::string& kernel, Scrutiny scrutiny);

  // Checks a kernel and, if it is right, takes its time roughly.
  void try_out(Attempt& attempt, const std::string& kernel, Scrutiny scrutiny);

  // After which a try_out counts as hung.
  [[nodiscard]] double time_limit(double least_seconds) const;

  [[nodiscard]] int copies() const { return copies_; }

 private:
  void list_addresses(tw_device device, MatmulCall& call, uint64_t indirect);

  TimedStream stream_;
  int copies_;
  MatmulTrial trial_;
  std::vector<MatmulCall> calls_;  // one for each copy
  std::vector<Buffer> lists_;
  bool is_spoilt_ = false;  // a wrong kernel may have written anywhere
};

}  // namespace tw::tune
