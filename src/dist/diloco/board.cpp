#include "dist/diloco/board.h"

#include <sstream>

#include "core/error.h"

namespace tw::dist {
namespace {

// Keys carry the protocol's version, so that workers that would misread each other never meet.
constexpr const char* ledger_key = "diloco1.ledger";

std::string key_of(int64_t turn) {
  return fmt::format("diloco1.turn.{}", turn);
}

}  // namespace

void Board::refresh() {
  // In this order: a turn's list is erased only after its verdict, so if the ledger has none yet,
  // what we read before was whole.
  const Records news = store_.read(key_of(number()), turn_.records());
  if (read_ledger()) {
    restart_silence();
    return;
  }
  for (const std::string& record : news) {
    turn_.read(record);
    restart_silence();
  }
}

bool Board::read_ledger() {
  // The last line is read again, since a server that has restarted would count from nothing.
  const size_t known = ledger_records_ == 0 ? 0 : 1;
  const Records lines = store_.read(ledger_key, ledger_records_ - known);
  if (known == 1 && (lines.empty() || lines[0] != last_verdict_)) {
    throw StoreError("the store has lost the run's records");
  }
  const int64_t before = number();
  for (size_t index = known; index < lines.size(); ++index) {
    ++ledger_records_;
    last_verdict_ = lines[index];
    std::istringstream words(last_verdict_);
    int64_t turn = 0;
    std::string outcome;
    int members = 0;
    if (words >> turn >> outcome >> members && turn == number()) {
      const bool is_committed = outcome == "commit";
      on_verdict_(turn_, is_committed);
      turn_ = Turn({turn + 1, members, is_committed ? 0 : turn_.standing().failures + 1});
    }
  }
  return number() != before;
}

void Board::post(int64_t turn, const std::string& record) {
  store_.append(key_of(turn), record);
}

void Board::give_verdict(bool is_committed) {
  const Plan& plan = turn_.plan();
  const int members = is_committed ? static_cast<int>(plan.seats.size()) : plan.members();
  store_.append(ledger_key,
                fmt::format("{} {} {} {:x}", number(), is_committed ? "commit" : "abort", members,
                            unique_number()));
  store_.erase(key_of(number() - 2));
}

}  // namespace tw::dist
