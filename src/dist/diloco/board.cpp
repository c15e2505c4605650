#include "dist/diloco/board.h"

#include <sstream>

#include "core/error.h"

namespace tw::dist {
namespace {

// Keys carry the protocol's version, so that workers that would misread each other never meet.
constexpr const char* ledger_key = "diloco1.ledger";

// A verdict erases the list of the turn this many before it.
constexpr int turns_kept = 2;

std::string key_of(int64_t turn) {
  return fmt::format("diloco1.turn.{}", turn);
}

}  // namespace

void Board::refresh() {
  // The ledger is read after the list, to show that this was whole and had not yet been erased.
  Records news = store_.read(key_of(number()), turn_.records());
  Ledger ledger = read_ledger();
  if (!ledger.verdicts.empty()) {
    // A turn can close and fail between two looks, and a worker must still learn that it had a
    // seat.
    news = store_.read(key_of(number()), turn_.records());
    ledger = read_ledger();
  }
  if (std::ssize(ledger.verdicts) > turns_kept) {
    news.clear();
  }
  for (const std::string& record : news) {
    turn_.read(record);
    if (!record.starts_with("left")) {
      restart_silence();
    }
  }
  for (const Standing& next : ledger.verdicts) {
    on_verdict_(turn_, next.failures == 0);
    turn_ = Turn(next);
    restart_silence();
  }
  ledger_records_ = ledger.records;
  last_verdict_ = ledger.last_line;
}

Board::Ledger Board::read_ledger() const {
  // The last line is read again, since a server that has restarted would count from nothing.
  const size_t known = ledger_records_ == 0 ? 0 : 1;
  const Records lines = store_.read(ledger_key, ledger_records_ - known);
  if (known == 1 && (lines.empty() || lines[0] != last_verdict_)) {
    throw StoreError("the store has lost the run's records");
  }
  Ledger ledger = {{}, ledger_records_ - known + lines.size(), lines.empty() ? "" : lines.back()};
  Standing now = turn_.standing();
  for (const std::string& line : lines) {
    std::istringstream words(line);
    Standing next;
    std::string outcome;
    if (words >> next.turn >> outcome >> next.members >> next.rounds >> next.settings &&
        next.turn == now.turn) {
      ++next.turn;
      next.failures = outcome == "commit" ? 0 : now.failures + 1;
      now = ledger.verdicts.emplace_back(next);
    }
  }
  return ledger;
}

void Board::post(int64_t turn, const std::string& record) {
  store_.append(key_of(turn), record);
}

void Board::give_verdict(bool is_committed) {
  const Plan& plan = turn_.plan();
  Standing next = turn_.standing();
  next.members = plan.members();
  if (is_committed) {
    next.members = static_cast<int>(plan.seats.size());
    next.rounds = plan.rounds_after();
    next.settings = plan.settings;
  }
  store_.append(ledger_key,
                fmt::format("{} {} {} {} {} {:x}", number(), is_committed ? "commit" : "abort",
                            next.members, next.rounds, next.settings, unique_number()));
  store_.erase(key_of(number() - turns_kept));
}

}  // namespace tw::dist
