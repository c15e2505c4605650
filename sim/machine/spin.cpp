#include "machine/spin.h"

#include <xxhash.h>

#include <algorithm>

#include "machine/access.h"

namespace tw::sim {

template <int size>
bool SpinDetector::Recent<size>::is_repeat(uint64_t digest) {
  if (std::ranges::find(digests, digest) != digests.end()) {
    return true;
  }
  digests[count++ % size] = digest;
  return false;
}

void SpinDetector::note_access(const Wave& wave, const Access& access, LaneMask valid,
                               bool may_poll) {
  // Scratch is left out: a loop may keep its count there.
  const auto scratch = reinterpret_cast<uint64_t>(wave.scratch.data());
  uint64_t digest = 0;
  for_each_lane(valid, [&](int lane) {
    if (access.addresses[lane] - scratch >= wave.scratch.size()) {
      digest =
          XXH3_64bits_withSeed(access.pointer(lane), access.bytes, digest + access.addresses[lane]);
    }
  });
  if (digest == 0) {
    return;
  }
  if (!accesses_.is_repeat(digest)) {
    --news_left_;
    repeated_loads_ = longest_silence_ = 0;
  } else if (may_poll && access.use != Use::write) {
    longest_silence_ = repeated_loads_++ == 0 ? 0 : std::max(longest_silence_, silent_turns_);
    silent_turns_ = 0;
  }
}

void SpinDetector::note_end_of_turn(const Wave& wave) {
  const uint64_t scalars =
      XXH3_64bits_withSeed(wave.scalars.data(), sizeof(wave.scalars), wave.current->address);
  const uint64_t state = XXH3_64bits_withSeed(wave.vectors.data(), sizeof(wave.vectors), scalars);
  // A pause between polls may grow, but a wave that has stopped polling is at work again.
  constexpr uint64_t growth = 4;
  const bool is_polling = news_left_ == most_accesses && repeated_loads_ >= 2 &&
                          silent_turns_ <= growth * (longest_silence_ + 1);
  ++silent_turns_;
  is_spinning_ = states_.is_repeat(state) || is_polling;
  news_left_ = most_accesses;
}

}  // namespace tw::sim
