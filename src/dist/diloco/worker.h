// One DiLoCo worker: its schedule, its state, and the round that it has under way.
//
// A round runs on a thread of its own, on a copy of the change. It only reads the shared state, and
// never sees the parameters: the caller's thread applies its outcome, between inner steps.
#pragma once

#include <future>

#include "dist/diloco/exchange.h"
#include "dist/diloco/membership.h"
#include "dist/diloco/parameters.h"
#include "dist/diloco/state_file.h"

namespace tw::dist {

// One thread at a time may call it.
class Worker {
 public:
  explicit Worker(const tw_diloco_args& args);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  void set_parameter(const std::string& name, const tw_tensor& view) {
    parameters_.set(name, view);
  }

  void join(const api::Call& call);
  void step(const api::Call& call);
  void sync(const api::Call& call);
  void begin_round(const api::Call& call);
  void finish_round(const api::Call& call);

  [[nodiscard]] tw_diloco_status status() const;
  std::span<const float> shared_weights(const std::string& name);

  void save(const api::Call& call, const std::string& path);
  void load(const api::Call& call, const std::string& path);

 private:
  struct Round {
    bool is_only_joining = false;
    int64_t steps = 0;
    Floats weights;  // as it began
    std::future<Outcome> outcome;
  };

  void seal();
  void start(Round round);
  Outcome hold(Arrival arrival, Floats change);
  void finish(const api::Call& call, bool may_have_moved);
  Outcome wait();
  void apply(Outcome& outcome);
  [[nodiscard]] StateKind state_kind() const;

  tw_diloco_args args_;  // its meeting's strings are gone
  OuterOptimizer optimizer_;
  Parameters parameters_;
  std::unique_ptr<Codec> codec_;
  uint64_t settings_ = 0;

  SharedState shared_;
  Floats residual_;
  int64_t steps_ = 0;  // since the last round began
  bool has_joined_ = false;
  tw_diloco_status last_round_ = {};

  Membership membership_;
  std::unique_ptr<Round> round_;
};

}  // namespace tw::dist
