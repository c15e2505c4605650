#include "dist/diloco/membership.h"

namespace tw::dist {
namespace {

// A joiner that the others cannot reach costs them a time-out each round, so it gives up.
constexpr int most_failures_to_join = 5;

// One refusal may be due to what a dead job left in the store. That is gone by the next turn.
constexpr int most_refusals = 2;

}  // namespace

Membership::Membership(const tw_diloco_args& args)
    : meeting_(args.meeting, args.rank),
      rank_(args.rank),
      workers_(args.workers),
      least_workers_(args.least_workers),
      patience_(read_seconds(args.patience_seconds, "patience")),
      store_(meeting_.open_store()),
      board_(*store_, [this](const Turn& turn, bool commits) { on_verdict(turn, commits); }) {
  if (args.meeting.url != nullptr || args.meeting.store != nullptr) {
    require_network(meeting_);
  }
  watcher_ = std::thread([this] { watch(); });
}

Membership::~Membership() {
  leave();
  {
    const std::lock_guard lock(mutex_);
    is_cancelled_ = true;
  }
  wake_.notify_all();
  watcher_.join();
}

void Membership::take_part(Arrival arrival, const Exchange& exchange) {
  arrival.rank = rank_;
  try {
    take_turns(arrival, exchange);
  } catch (...) {
    leave();
    throw;
  }
}

void Membership::take_turns(Arrival& arrival, const Exchange& exchange) {
  for (int failures_to_join = 0;;) {
    Plan plan;
    follow([&] {
      const bool is_seated = seek_seat(arrival);
      plan = is_seated ? board_.turn().plan() : Plan();
      return is_seated;
    });
    if (std::ssize(plan.seats) < least_workers_) {
      fail(TW_ERROR_PEER, "{} workers are left; least_workers is {}", plan.seats.size(),
           least_workers_);
    }
    arrival.blames = 0;
    bool is_done = false;
    try {
      run_exchange(plan, exchange);
      is_done = true;
    } catch (const StoreError&) {
      // The turn is lost. Waiting for its verdict shows whether the store is too.
    } catch (const LinkError& error) {
      arrival.blames = plan.seats[error.peer()].id;
      if (!arrival.is_member && ++failures_to_join == most_failures_to_join) {
        fail(TW_ERROR_PEER, "cannot join the run; can the others reach this address? {}",
             error.what());
      }
    }
    if (wait_for_verdict(is_done)) {
      return;
    }
    mesh_.reset();
  }
}

bool Membership::seek_seat(Arrival& arrival) {
  const Turn& turn = board_.turn();
  settings_ = arrival.settings;
  require_agreement();
  if (turn.is_closed()) {
    if (turn.plan().seat_of(id_) >= 0) {
      seated_in_ = turn.standing();
      is_exchanging_ = true;
      return true;
    }
    is_member_ = false;
    settle_if_silent();
  }
  // A worker that has missed this turn enters the next ahead of time, however soon that closes.
  if (const int64_t wanted = board_.number() + (turn.is_closed() ? 1 : 0); arrived_in_ < wanted) {
    arrival.id = id_;
    arrival.is_member = is_member_;
    board_.post(wanted, arrival.record());
    arrived_in_ = wanted;
    arrived_at_ = Clock::now();
  } else if (!turn.is_closed() && turn.has_arrived(id_) && should_close(arrival)) {
    board_.post(wanted, fmt::format("close {}", id_));
  } else if (!is_member_ && board_.silence() > std::max(patience_, 2 * meeting_.timeout())) {
    fail(TW_ERROR_PEER, "only {} of the {} workers that start the run came within {} s",
         turn.arrivals(), workers_, patience_.count());
  }
  return false;
}

bool Membership::should_close(const Arrival& arrival) const {
  const Turn& turn = board_.turn();
  if (is_member_) {
    // A failure takes some workers a whole time-out longer to notice than others.
    const double allowance = turn.standing().failures > 0 ? 1.5 : 1;
    return turn.members_to_come() <= 0 ||
           Clock::now() - arrived_at_ > allowance * meeting_.timeout();
  }
  // Silent members may only be cut off. Going on with an older state would undo their rounds.
  const Seconds wait = turn.is_behind(arrival.settings) ? std::max(patience_, meeting_.timeout())
                                                        : meeting_.timeout();
  const bool has_no_members =
      (turn.members_to_come() <= 0 && turn.members_here() == 0) || board_.silence() > wait;
  return has_no_members && turn.arrivals() >= (was_ever_member_ ? least_workers_ : workers_);
}

void Membership::require_agreement() {
  if (refusals_ >= most_refusals) {
    refusals_ = 0;
    fail(TW_ERROR_ARGUMENT,
         "the workers differ in their parameters' names or shapes, the outer optimiser or the "
         "exchange; expected the same on all");
  }
}

void Membership::run_exchange(const Plan& plan, const Exchange& exchange) {
  const auto size = static_cast<int>(plan.seats.size());
  const bool is_unchanged =
      seated_in_.failures == 0 && seated_in_.members == size && plan.members() == size;
  if (!is_unchanged || !mesh_) {
    mesh_.reset();
    const std::string name = fmt::format("diloco1.{}.{:x}", seated_in_.turn, plan.seats[0].id);
    mesh_ = size == 1 ? std::make_unique<Mesh>()
                      : open_mesh(meeting_, *store_, name, plan.seat_of(id_), size);
  }
  mesh_->stop_on(is_cancelled_);
  exchange(plan, *mesh_);
}

bool Membership::wait_for_verdict(bool is_done) {
  bool has_spoken = false;
  bool is_committed = false;
  follow([&] {
    is_exchanging_ = false;
    if (board_.number() > seated_in_.turn) {
      is_committed = was_committed_;
      return true;
    }
    if (!is_done || (board_.turn().is_all_done() && board_.turn().last_done() == id_)) {
      board_.give_verdict(is_done);
    } else if (!has_spoken) {
      board_.post(board_.number(), fmt::format("done {}", id_));
      has_spoken = true;
    } else {
      settle_if_silent();
    }
    return false;
  });
  return is_committed;
}

void Membership::settle_if_silent() {
  const Turn& turn = board_.turn();
  if (turn.plan().seats.empty() || board_.silence() > meeting_.timeout()) {
    board_.give_verdict(turn.is_all_done());
  }
}

void Membership::on_verdict(const Turn& turn, bool is_committed) {
  const bool was_seated = turn.plan().seat_of(id_) >= 0;
  if (was_seated) {
    was_committed_ = is_committed;
  }
  is_member_ = was_seated && (is_committed || is_member_);
  was_ever_member_ = was_ever_member_ || is_member_;
  if (turn.is_closed() && turn.has_arrived(id_)) {
    const bool is_refused = turn.plan().is_split || turn.plan().settings != settings_;
    refusals_ = is_refused ? refusals_ + (is_committed ? most_refusals : 1) : 0;
  }
  is_late_ = !is_member_;
  awaited_since_.reset();
}

void Membership::follow(const std::function<bool()>& look) {
  auto last_answer = Clock::now();
  for (const auto start = last_answer;; pause_after(start, meeting_.timeout())) {
    if (is_cancelled_) {
      fail(TW_ERROR_STOPPED, "the worker is leaving the run");
    }
    const std::lock_guard lock(mutex_);
    try {
      board_.refresh();
      if (look()) {
        return;
      }
      last_answer = Clock::now();
    } catch (const StoreError& error) {
      if (Clock::now() - last_answer > patience_) {
        fail(TW_ERROR_PEER, "no answer for {} s: {}", patience_.count(), error.what());
      }
      // The others may be cut off too, so this time counts against nobody.
      board_.restart_silence();
      arrived_at_ = Clock::now();
    }
  }
}

void Membership::leave() noexcept {
  mesh_.reset();
  const std::lock_guard lock(mutex_);
  try {
    if (arrived_in_ >= 0) {
      board_.refresh();
      const Turn& turn = board_.turn();
      const bool is_seated = turn.plan().seat_of(id_) >= 0;
      if (is_seated) {
        board_.give_verdict(turn.is_all_done());
      }
      const bool is_counted =
          is_seated ? is_member_ || turn.is_all_done() : is_member_ && !turn.is_closed();
      board_.post(board_.number() + (turn.is_closed() ? 1 : 0),
                  fmt::format("left {} {:d}", id_, is_counted));
    }
  } catch (const std::exception&) {
    // The others will wait for the time-out.
  }
  // What it said under its old name must not be taken for what it says next.
  id_ = unique_number();
  arrived_in_ = -1;
  is_member_ = false;
  is_exchanging_ = false;
}

void Membership::watch() {
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, meeting_.timeout() / 10, [&] { return is_cancelled_.load(); })) {
    try {
      if (is_member_ || is_exchanging_) {
        board_.refresh();
        show_signs_of_life();
      }
    } catch (const std::exception&) {
      // The next round meets the same failure, and reports it.
    }
  }
}

void Membership::show_signs_of_life() {
  const Turn& turn = board_.turn();
  // In a closed turn, silence must mean that someone who is not done has died.
  const bool has_listeners =
      turn.is_closed() ? is_exchanging_ : is_member_ && turn.arrivals() > turn.members_here();
  if (has_listeners && board_.silence() > meeting_.timeout() / 4) {
    board_.post(board_.number(), fmt::format("alive {}", id_));
  }
  if (turn.members_here() > 0 && arrived_in_ < board_.number()) {
    awaited_since_ = awaited_since_.value_or(Clock::now());
    is_late_ = Clock::now() - *awaited_since_ > 0.4 * meeting_.timeout();
  }
}

}  // namespace tw::dist
