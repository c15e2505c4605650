#include "dist/diloco/turn.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "core/format.h"

namespace tw::dist {
namespace {

// All reach the store, yet their turns keep failing: some cannot reach each other. Each further
// failure costs one more worker its seat, so the rest get through in the end.
void drop_most_blamed(std::vector<Arrival>& seats) {
  std::map<uint64_t, int> blame;
  for (const Arrival& seat : seats) {
    ++blame[seat.blames];
  }
  // Of equals, the last.
  seats.erase(std::ranges::max_element(
      seats, {}, [&](const Arrival& seat) { return std::pair(blame[seat.id], &seat); }));
}

}  // namespace

std::string Arrival::record() const {
  return fmt::format("here {} {:d} {} {} {} {} {} {:d} {} {}", id, is_member, rank, settings,
                     rounds, steps, digest, has_change, new_steps, blames);
}

int Plan::seat_of(uint64_t id) const {
  const auto seat = std::ranges::find(seats, id, &Arrival::id);
  return seat == seats.end() ? -1 : static_cast<int>(seat - seats.begin());
}

int Plan::members() const {
  return static_cast<int>(std::ranges::count(seats, true, &Arrival::is_member));
}

int64_t Plan::rounds_after() const {
  for (int seat = 0; seat < std::ssize(seats); ++seat) {
    if (contributes(seat)) {
      return source.rounds + 1;
    }
  }
  return source.rounds;
}

void Turn::read(const std::string& record) {
  ++records_;
  std::istringstream words(record);
  std::string kind;
  Arrival one;
  words >> kind >> one.id;
  if (is_closed_) {
    if (kind == "done" && plan_.seat_of(one.id) >= 0 && done_.insert(one.id).second) {
      last_done_ = one.id;
    }
  } else if (kind == "close") {
    close();
  } else if (kind == "left" && words >> one.is_member) {
    arrivals_.erase(one.id);
    if (one.is_member) {
      members_gone_.insert(one.id);
    }
  } else if (kind == "here" && words >> one.is_member >> one.rank >> one.settings >> one.rounds >>
                                   one.steps >> one.digest >> one.has_change >> one.new_steps >>
                                   one.blames) {
    arrivals_[one.id] = one;
  }
}

int Turn::members_here() const {
  return static_cast<int>(
      std::ranges::count_if(arrivals_, [](const auto& entry) { return entry.second.is_member; }));
}

int Turn::members_to_come() const {
  return standing_.members - members_here() - static_cast<int>(members_gone_.size());
}

bool Turn::is_behind(uint64_t settings) const {
  return settings == standing_.settings && std::ranges::none_of(arrivals_, [&](const auto& entry) {
           return entry.second.settings == settings && entry.second.rounds >= standing_.rounds;
         });
}

void Turn::close() {
  is_closed_ = true;
  std::vector<Arrival>& seats = plan_.seats;
  for (const auto& entry : arrivals_) {
    seats.push_back(entry.second);
  }
  if (seats.empty()) {
    return;
  }
  // Those with no rank, which is -1, go last.
  std::ranges::sort(seats, {}, [](const Arrival& one) {
    return std::pair(static_cast<unsigned>(one.rank), one.id);
  });

  const bool has_members = plan_.members() > 0;
  plan_.settings = std::ranges::max(seats, {}, &Arrival::is_member).settings;
  const auto strangers =
      std::erase_if(seats, [&](const Arrival& one) { return one.settings != plan_.settings; });
  if (!has_members && strangers > 0) {
    plan_.is_split = true;
    seats.clear();
    return;
  }

  // After a failure the members go on alone, so that no joiner can hold up a round twice.
  if (has_members && standing_.failures > 0) {
    std::erase_if(seats, [](const Arrival& one) { return !one.is_member; });
    if (standing_.failures > 1 && seats.size() > 1 && members_to_come() <= 0) {
      drop_most_blamed(seats);
    }
  }
  plan_.source = std::ranges::max(
      seats, {}, [](const Arrival& one) { return std::pair(one.rounds, one.is_member); });
}

}  // namespace tw::dist
