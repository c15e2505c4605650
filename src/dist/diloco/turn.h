// One attempt at a round, as the records in the store tell it. Every worker that has read the same
// records draws the same conclusions: nothing here looks at a clock.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace tw::dist {

// What a worker brings to a turn.
struct Arrival {
  uint64_t id = 0;
  bool is_member = false;  // else it asks to join
  int rank = 0;
  uint64_t settings = 0;  // a hash of all that workers must agree on

  // Its shared state.
  int64_t rounds = 0;
  int64_t steps = 0;
  uint64_t digest = 0;

  bool has_change = false;
  int64_t new_steps = 0;  // that went into the change
  uint64_t blames = 0;    // the worker whose link failed in its last turn

  [[nodiscard]] std::string record() const;
};

// What the verdicts so far say about the next turn.
struct Standing {
  int64_t turn = 0;
  int members = 0;
  int failures = 0;  // turns in a row that were aborted

  // Of the last turn that was committed.
  int64_t rounds = 0;
  uint64_t settings = 0;
};

// Who takes part in a turn, in the order of their ranks in its mesh.
struct Plan {
  std::vector<Arrival> seats;
  Arrival source;         // has the state that all end up with
  uint64_t settings = 0;  // a worker with others has no seat
  bool is_split = false;  // those that start a run differ in their settings, so none has a seat

  // -1 if it has none.
  [[nodiscard]] int seat_of(uint64_t id) const;
  [[nodiscard]] int members() const;
  [[nodiscard]] int64_t rounds_after() const;

  [[nodiscard]] bool holds_state(int seat) const {
    return seats[seat].rounds == source.rounds && seats[seat].digest == source.digest;
  }
  [[nodiscard]] bool contributes(int seat) const {
    return holds_state(seat) && seats[seat].has_change;
  }
};

class Turn {
 public:
  explicit Turn(Standing standing = {}) : standing_(standing) {}

  // Takes the turn's next record, which is an arrival's or one of these:
  //   close ID         no more arrivals count
  //   done ID          it has all that it needs to apply the round
  //   left ID MEMBER   it has gone for good
  //   alive ID         only breaks the silence
  void read(const std::string& record);

  [[nodiscard]] const Standing& standing() const { return standing_; }
  [[nodiscard]] size_t records() const { return records_; }

  [[nodiscard]] bool has_arrived(uint64_t id) const { return arrivals_.contains(id); }
  [[nodiscard]] int arrivals() const { return static_cast<int>(arrivals_.size()); }
  [[nodiscard]] int members_here() const;
  [[nodiscard]] int members_to_come() const;

  // Whether those here with these settings would undo a committed round by going on alone.
  [[nodiscard]] bool is_behind(uint64_t settings) const;

  [[nodiscard]] bool is_closed() const { return is_closed_; }
  // Empty until it is closed.
  [[nodiscard]] const Plan& plan() const { return plan_; }

  [[nodiscard]] bool is_all_done() const {
    return !done_.empty() && done_.size() == plan_.seats.size();
  }
  [[nodiscard]] uint64_t last_done() const { return last_done_; }

 private:
  void close();

  Standing standing_;
  size_t records_ = 0;
  std::map<uint64_t, Arrival> arrivals_;
  std::set<uint64_t> members_gone_;
  bool is_closed_ = false;
  Plan plan_;
  std::set<uint64_t> done_;
  uint64_t last_done_ = 0;
};

}  // namespace tw::dist
