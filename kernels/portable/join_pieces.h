// Adds up the pieces into which Stream-K has cut a tile.
//
// Each warp deals only with its counterparts in the other workers. All but the last of them to
// finish leave their sums in scratch memory and go on, so none ever waits, and workers need not run
// at the same time. The last adds the pieces in the order of K: the bits never depend on who it is.
#pragma once

#include "common/gemm_extras.h"

namespace tw {

// `sum_at(i)` refers to the bits of each of a lane's `count` sums.
template <class Sum, int count, class SumAt>
class PieceJoiner {
 public:
  // This is warp `warp` of a worker's `warps`.
  TW_INLINE PieceJoiner(const GemmExtras& extras, int warp, int warps, SumAt sum_at)
      : stream_(extras.stream), parts_(extras.parts), warp_(warp), warps_(warps), sum_at_(sum_at) {}

  // Called by all lanes. Returns whether their sums are now those of the whole tile.
  TW_INLINE bool join(const Piece& piece, uint32_t worker) const {
    if (piece.steps == static_cast<int>(stream_.tile_steps.value)) {
      return true;
    }
    const uint32_t first = stream_.first_worker(piece.tile);
    const uint32_t others = stream_.last_worker(piece.tile) - first;
    uint32_t* const arrivals = parts_.arrivals + first * warps_ + warp_;
    // A tile's first piece ends its worker's run, so it is mostly the last, and need not be stored.
    const bool is_first_and_last =
        worker == first && for_the_warp([&] { return read_acquiring(arrivals); }) == others;
    if (!is_first_and_last) {
      give_away(part(worker, first));
      if (for_the_warp([&] { return count_arrival(arrivals); }) != others) {
        return false;
      }
    }
#pragma unroll 1
    for (uint32_t index = is_first_and_last ? 1 : 0; index <= others; ++index) {
      add(part(first + index, first));
    }
    return true;
  }

 private:
  static constexpr int width = 16 / sizeof(Sum);
  using Chunk = Vector<Sum, width>;
  static_assert(count % width == 0);

  // One lane's atomic access, ordered with all lanes' plain ones.
  template <class Access>
  static TW_INLINE uint32_t for_the_warp(Access access) {
    sync_warp();
    const uint32_t value = lane_index() == 0 ? access() : 0;
    sync_warp();
    return read_lane(value, 0);
  }

  template <class Bits>
  static TW_INLINE void set(Bits& bits, Sum sum) {
    bits = bit_cast<Bits>(sum);
  }

  // This lane's first chunk of a worker's piece of the tile that `first` begins.
  TW_INLINE Chunk* part(uint32_t worker, uint32_t first) const {
    const uint32_t slot = worker * StreamKParts::per_worker + (worker == first ? 1 : 0);
    return static_cast<Chunk*>(parts_.sums) +
           (slot * warps_ + warp_) * (count / width * lane_count) + lane_index();
  }

  // Leaves -0, to which any number adds as itself.
  TW_INLINE void give_away(Chunk* to) const {
#pragma unroll
    for (int chunk = 0; chunk < count / width; ++chunk) {
      Chunk sums;
#pragma unroll
      for (int index = 0; index < width; ++index) {
        sums[index] = bit_cast<Sum>(sum_at_(chunk * width + index));
        set(sum_at_(chunk * width + index), static_cast<Sum>(-0.0));
      }
      to[chunk * lane_count] = sums;
    }
  }

  TW_INLINE void add(const Chunk* from) const {
#pragma unroll
    for (int chunk = 0; chunk < count / width; ++chunk) {
      const Chunk sums = from[chunk * lane_count];
#pragma unroll
      for (int index = 0; index < width; ++index) {
        auto& bits = sum_at_(chunk * width + index);
        set(bits, add_sums(bit_cast<Sum>(bits), sums[index]));
      }
    }
  }

  const StreamK& stream_;
  const StreamKParts& parts_;
  const int warp_;
  const int warps_;
  const SumAt sum_at_;
};

}  // namespace tw
