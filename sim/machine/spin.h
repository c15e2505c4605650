// Tells a wave that waits for others from one that works. Either of two signs means waiting:
// - it ends a turn with the same registers as a recent turn;
// - its accesses to memory only repeat, with the same addresses and the same data, and some are
//   polls. This finds the loops that count their rounds or back off.
#pragma once

#include <array>
#include <cstdint>

#include "base/simd.h"

namespace tw::sim {

struct Access;
struct Wave;

class SpinDetector {
 public:
  // A wave's first turn is not looked at, nor the rest of one in which it has clearly worked.
  [[nodiscard]] bool wants_accesses() const { return news_left_ > 0; }

  // After the data has moved. Only an access that can see another wave's store `may_poll`.
  void note_access(const Wave& wave, const Access& access, LaneMask valid, bool may_poll);
  void note_end_of_turn(const Wave& wave);

  [[nodiscard]] bool is_spinning() const { return is_spinning_; }

 private:
  template <int size>
  struct Recent {
    std::array<uint64_t, size> digests = {};
    unsigned count = 0;

    bool is_repeat(uint64_t digest);
  };

  static constexpr int most_accesses = 32;  // in one round of a loop that waits

  Recent<16> states_;
  Recent<most_accesses> accesses_;
  int news_left_ = 0;
  uint64_t repeated_loads_ = 0;  // since the last new access
  uint64_t silent_turns_ = 0;    // since the last of those
  uint64_t longest_silence_ = 0;
  bool is_spinning_ = false;
};

}  // namespace tw::sim
