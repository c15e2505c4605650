// A run, as one worker follows it in the store.
//
// Each turn has a list of its own, which is erased soon after. The ledger, which stays, has a line
// for each turn that says whether it was committed or aborted. Anyone may write such a verdict, and
// the first one counts: so all workers learn the same outcome, however late they look.
#pragma once

#include "dist/diloco/turn.h"
#include "dist/meet/store.h"

namespace tw::dist {

class Board {
 public:
  // Called with the turn as this worker last saw it.
  using OnVerdict = std::function<void(const Turn& turn, bool is_committed)>;

  Board(Store& store, OnVerdict on_verdict) : store_(store), on_verdict_(std::move(on_verdict)) {}

  // Reads what is new. If turns have ended, the current one is left unread.
  void refresh();

  [[nodiscard]] const Turn& turn() const { return turn_; }
  [[nodiscard]] int64_t number() const { return turn_.standing().turn; }

  // Since this worker last saw a new record.
  [[nodiscard]] Seconds silence() const { return Clock::now() - last_news_; }
  void restart_silence() { last_news_ = Clock::now(); }

  void post(int64_t turn, const std::string& record);

  // On the current turn, which is closed.
  void give_verdict(bool is_committed);

 private:
  struct Ledger {
    std::vector<Standing> verdicts;  // the new ones, each as what it says of the turn after it
    size_t records;
    std::string last_line;
  };
  [[nodiscard]] Ledger read_ledger() const;

  Store& store_;
  OnVerdict on_verdict_;
  Turn turn_;
  size_t ledger_records_ = 0;
  std::string last_verdict_;
  Clock::time_point last_news_ = Clock::now();
};

}  // namespace tw::dist
