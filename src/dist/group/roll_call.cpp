// Rank 0 opens a session under a new name. Each rank signs the latest session that it sees, and
// rank 0 publishes the signatures as the roster. A rank trusts only a roster with its own
// signature, which is new too, so nothing that an earlier group left behind can mislead it.
#include "dist/group/roll_call.h"

#include <set>
#include <sstream>

namespace tw::dist {
namespace {

constexpr const char* sessions_key = "group.sessions";

// What some signatures, each "rank size number", say.
struct Roll {
  std::set<int> ranks;
  std::string disagreement;

  Roll(const std::string& signatures, int size) {
    std::istringstream words(signatures);
    std::set<std::string> numbers;
    int rank = 0;
    int their_size = 0;
    for (std::string number; words >> rank >> their_size >> number;) {
      if (their_size != size) {
        disagreement = fmt::format("size is {} here and {} on rank {}", size, their_size, rank);
      } else if (numbers.insert(number).second && !ranks.insert(rank).second) {
        disagreement = fmt::format("two processes have rank {}", rank);
      }
    }
  }
};

class RollCall {
 public:
  RollCall(Store& store, int rank, int size)
      : store_(store),
        rank_(rank),
        size_(size),
        signature_(fmt::format("{} {} {:x}", rank, size, unique_number())) {}

  // Returns the session's name.
  std::string run(Seconds timeout) {
    const std::string own_session = fmt::format("group.{:x}", unique_number());
    if (rank_ == 0) {
      append_surely(store_, sessions_key, own_session, timeout);
    }
    const auto cause = poll(timeout, [&] {
      sign(rank_ == 0 ? Records{own_session} : store_.read(sessions_key, 0));
      return !session_.empty() && has_roster();
    });
    if (cause) {
      fail(TW_ERROR_PEER, "not all {} ranks came within {} s; rank {} saw [{}]{}", size_,
           timeout.count(), rank_, fmt::join(Roll(signatures_, size_).ranks, ", "), *cause);
    }
    if (const Roll roll(signatures_, size_); !roll.disagreement.empty()) {
      fail(TW_ERROR_ARGUMENT, "{}", roll.disagreement);
    }
    return session_;
  }

 private:
  void sign(const Records& sessions) {
    if (!sessions.empty() && sessions.back() != session_) {
      store_.append(sessions.back() + ".signed", signature_);
      session_ = sessions.back();
      signatures_.clear();
      seen_ = 0;
    }
  }

  bool has_roster() {
    for (const std::string& signature : store_.read(session_ + ".signed", seen_)) {
      signatures_ += signature + " ";
      ++seen_;
    }
    if (rank_ == 0) {
      const Roll roll(signatures_, size_);
      const bool is_over = std::ssize(roll.ranks) == size_ || !roll.disagreement.empty();
      if (is_over) {
        store_.append(session_ + ".roster", signatures_);
      }
      return is_over;
    }
    const Records roster = store_.read(session_ + ".roster", 0);
    const bool is_ours = !roster.empty() && roster[0].find(signature_) != std::string::npos;
    if (is_ours) {
      signatures_ = roster[0];
    }
    return is_ours;
  }

  Store& store_;
  int rank_;
  int size_;
  std::string signature_;
  std::string session_;
  std::string signatures_;
  size_t seen_ = 0;
};

}  // namespace

std::unique_ptr<Mesh> call_roll(const Meeting& meeting, int rank, int size) {
  if (size == 1) {
    return std::make_unique<Mesh>();
  }
  require_network(meeting);
  const std::unique_ptr<Store> store = meeting.open_store();
  const std::string session = RollCall(*store, rank, size).run(meeting.timeout());
  std::unique_ptr<Mesh> mesh = open_mesh(meeting, *store, session, rank, size);
  if (rank == 0) {
    store->erase(sessions_key);
    store->erase(session + ".signed");
    store->erase(session + ".roster");
  }
  return mesh;
}

}  // namespace tw::dist
