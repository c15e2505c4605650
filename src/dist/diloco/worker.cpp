#include "dist/diloco/worker.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace tw::dist {
namespace {

// False for Inf and NaN, and for changes that could become them in a sum, a square or a code.
bool are_sound(std::span<const float> changes) {
  return std::ranges::count_if(changes, [](float x) { return std::fabs(x) < 1e18F; }) ==
         std::ssize(changes);
}

}  // namespace

Worker::Worker(const tw_diloco_args& args) : args_(args), optimizer_(args), membership_(args) {}

Worker::~Worker() {
  membership_.cancel();
  if (round_) {
    round_->outcome.wait();
  }
}

void Worker::seal() {
  if (codec_) {
    return;
  }
  shared_.values = parameters_.seal();
  shared_.values.resize(parameters_.count() * optimizer_.values_per_weight());
  shared_.values.shrink_to_fit();
  const std::string settings =
      fmt::format("{}{} {} {} {} {} {} {} {}", parameters_.layout(), args_.outer_optimizer,
                  args_.outer_lr, args_.outer_momentum, args_.outer_beta2, args_.outer_eps,
                  args_.exchange, args_.top_k_fraction, args_.low_rank);
  settings_ = XXH3_64bits(settings.data(), settings.size());
  codec_ = std::make_unique<Codec>(args_, parameters_.matrices());
}

void Worker::join(const api::Call& call) {
  seal();
  if (!has_joined_) {
    if (!round_) {
      start({.is_only_joining = true, .weights = {}, .outcome = {}});
    }
    finish_round(call);
  }
}

void Worker::step(const api::Call& call) {
  ++steps_;
  join(call);
  const bool has_arrived =
      round_ && round_->outcome.wait_for(Seconds(0)) != std::future_status::ready;
  const bool is_late = membership_.is_late() && !has_arrived && steps_ > 0;
  const bool is_due = steps_ >= args_.inner_steps || is_late;
  if (is_due && args_.overlap_steps == 0) {
    sync(call);
  } else if (is_due) {
    begin_round(call);
  } else if (args_.overlap_steps > 0 && steps_ >= args_.overlap_steps) {
    finish_round(call);
  }
}

void Worker::sync(const api::Call& call) {
  begin_round(call);
  finish(call, false);
}

void Worker::begin_round(const api::Call& call) {
  seal();
  finish_round(call);
  start({.steps = steps_, .weights = parameters_.read(call), .outcome = {}});
}

void Worker::finish_round(const api::Call& call) {
  if (round_) {
    finish(call, true);
  }
}

void Worker::start(Round round) {
  const Arrival arrival = {.settings = settings_,
                           .rounds = shared_.rounds,
                           .steps = shared_.steps,
                           .new_steps = round.steps};
  Floats change = round.weights;
  if (!round.is_only_joining) {
    parameters_.subtract_written(change, shared_.values);
  }
  round.outcome = std::async(std::launch::async, &Worker::hold, this, arrival, std::move(change));
  steps_ -= round.steps;
  round_ = std::make_unique<Round>(std::move(round));
}

Outcome Worker::hold(Arrival arrival, Floats change) {
  const auto start = Clock::now();
  if (!change.empty()) {
    const bool has_moved =
        arrival.new_steps > 0 || std::ranges::any_of(change, [](float x) { return x != 0; });
    std::ranges::transform(residual_, change, change.begin(), std::plus());
    arrival.has_change = has_moved && are_sound(change);
  }
  arrival.digest = shared_.digest();

  Outcome outcome;
  uint64_t bytes_sent = 0;
  membership_.take_part(arrival, [&](const Plan& plan, Mesh& mesh) {
    const uint64_t before = mesh.bytes_sent();
    outcome = {};
    outcome = exchange(plan, mesh, *codec_, shared_, change);
    bytes_sent += mesh.bytes_sent() - before;
  });
  outcome.bytes_sent = bytes_sent;
  outcome.seconds = Seconds(Clock::now() - start).count();
  return outcome;
}

Outcome Worker::wait() {
  while (round_->outcome.wait_for(Seconds(0.1)) != std::future_status::ready) {
    if (args_.should_stop != nullptr && args_.should_stop(args_.user) != 0) {
      fail(TW_ERROR_STOPPED, "the callback stopped the wait for the other workers");
    }
  }
  try {
    return round_->outcome.get();
  } catch (...) {
    steps_ += round_->steps;
    round_.reset();
    throw;
  }
}

void Worker::finish(const api::Call& call, bool may_have_moved) {
  Outcome outcome = wait();
  const Round round = std::move(*std::exchange(round_, nullptr));
  const bool has_new_state = outcome.state || outcome.contributors > 0;
  apply(outcome);
  if (round.is_only_joining && !has_new_state) {
    return;
  }
  if (round.is_only_joining) {
    steps_ = 0;
  } else if (may_have_moved) {
    Floats weights = parameters_.read(call);
    std::ranges::transform(weights, round.weights, weights.begin(), std::minus());
    if (are_sound(weights)) {
      std::ranges::transform(weights, shared_.values, weights.begin(), std::plus());
      return parameters_.write(call, weights);
    }
  }
  parameters_.write(call, shared_.values);
}

void Worker::apply(Outcome& outcome) {
  has_joined_ = true;
  if (outcome.state || outcome.contributed) {
    residual_ = std::move(outcome.residual);
  }
  if (outcome.state) {
    shared_ = std::move(*outcome.state);
  }
  if (outcome.contributors > 0) {
    for_each_block(codec_->blocks(), [&](const Block& block, float* change) {
      codec_->decode(block, &outcome.mean[block.offset], change);
      optimizer_.apply(shared_, block, change);
    });
    ++shared_.rounds;
    shared_.steps += outcome.new_steps;
  }
  last_round_.workers = outcome.workers;
  last_round_.contributors = outcome.contributors;
  last_round_.contributed = outcome.contributed ? 1 : 0;
  last_round_.seconds = outcome.seconds;
  last_round_.bytes_sent = outcome.bytes_sent;
  last_round_.total_bytes_sent += outcome.bytes_sent;
}

tw_diloco_status Worker::status() const {
  tw_diloco_status status = last_round_;
  status.struct_size = sizeof(status);
  status.rounds = shared_.rounds;
  status.steps = shared_.steps + steps_ + (round_ ? round_->steps : 0);
  status.is_exchanging = round_ ? 1 : 0;
  return status;
}

std::span<const float> Worker::shared_weights(const std::string& name) {
  seal();
  return parameters_.part_of(shared_.values, name);
}

StateKind Worker::state_kind() const {
  return {args_.outer_optimizer, parameters_.layout(), parameters_.count(), shared_.values.size()};
}

// A round under way is left out: the parameters still have its change in them.
void Worker::save(const api::Call& call, const std::string& path) {
  seal();
  save_state(path, state_kind(), shared_,
             {status().steps - shared_.steps, parameters_.read(call), residual_});
}

void Worker::load(const api::Call& call, const std::string& path) {
  seal();
  auto [shared, local] = load_state(path, state_kind());
  finish_round(call);
  parameters_.write(call, local.weights);
  shared_ = std::move(shared);
  residual_ = std::move(local.residual);
  steps_ = local.steps;
}

}  // namespace tw::dist
