// One worker's side of the protocol by which a run agrees on each round. In a turn:
//
//  1. Workers arrive. A member closes the turn when all members have, or after the time-out.
//     With no member left alive, those waiting to join close it once there are enough of them.
//  2. Those with a seat exchange data over their mesh. Nothing is applied yet.
//  3. Each says that it is done, and the last commits the turn. One whose link fails aborts it,
//     as does anyone who hears nothing for the time-out. After an abort they try again.
//
// Clocks decide only when a worker speaks. What follows from it is up to the store's order alone.
#pragma once

#include <atomic>
#include <condition_variable>
#include <thread>

#include "dist/diloco/board.h"
#include "dist/meet/mesh.h"
#include "tilewright/diloco.h"

namespace tw::dist {

class Membership {
 public:
  explicit Membership(const tw_diloco_args& args);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

  // Takes part in turns until one is committed with this worker in it. The last call of `exchange`
  // was that turn's. If it fails, the worker has left the run, and may try to join again.
  using Exchange = std::function<void(const Plan& plan, Mesh& mesh)>;
  void take_part(Arrival arrival, const Exchange& exchange);

  // Makes take_part() fail soon, now and from here on.
  void cancel() { is_cancelled_ = true; }

  // Whether the others have waited long for this worker, or have gone on without it.
  [[nodiscard]] bool is_late() const { return is_late_; }

 private:
  void take_turns(Arrival& arrival, const Exchange& exchange);
  bool seek_seat(Arrival& arrival);
  [[nodiscard]] bool should_close(const Arrival& arrival) const;
  void require_agreement();
  void run_exchange(const Plan& plan, const Exchange& exchange);
  bool wait_for_verdict(bool is_done);
  void settle_if_silent();
  void leave() noexcept;

  // Refreshes the board and calls `look`, under the lock, until that returns true.
  void follow(const std::function<bool()>& look);
  void on_verdict(const Turn& turn, bool is_committed);

  // The thread that speaks for this worker while it trains or exchanges.
  void watch();
  void show_signs_of_life();

  Meeting meeting_;
  int rank_;
  int workers_;
  int least_workers_;
  Seconds patience_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Mesh> mesh_;

  std::mutex mutex_;  // for the rest
  Board board_;
  uint64_t id_ = unique_number();
  bool is_member_ = false;
  bool was_ever_member_ = false;
  uint64_t settings_ = 0;
  int refusals_ = 0;         // turns in a row that had no seat for its settings
  int64_t arrived_in_ = -1;  // the turn
  Clock::time_point arrived_at_;
  Standing seated_in_ = {.turn = -1};
  bool was_committed_ = false;  // that turn
  bool is_exchanging_ = false;
  std::optional<Clock::time_point> awaited_since_;

  std::atomic<bool> is_late_ = false;
  std::atomic<bool> is_cancelled_ = false;
  std::condition_variable wake_;
  std::thread watcher_;
};

}  // namespace tw::dist
