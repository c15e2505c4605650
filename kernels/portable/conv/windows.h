// Convolution in the portable main loop: each 16-byte copy into a tile of A finds its own source.
#pragma once

#include "portable/conv/finisher.h"
#include "portable/gemm.h"

namespace tw::portable {

// A tile's lines are places, and a thread's chunks all lie in one column. If the tile is K-major,
// each step moves on to other columns of the same places; if not, to other places.
template <class T, class Tile, int threads>
class WindowLoader {
 public:
  TW_INLINE WindowLoader(const Windows& windows, int rows, const Position& corner, int k_end)
      : windows_(windows),
        group_(static_cast<const T*>(windows.x.data) + corner.inner * windows.x.inner_stride),
        place_((Tile::k_major ? corner.row : corner.column) + Chunks::line()),
        place_end_(Tile::k_major ? rows : k_end),
        column_((Tile::k_major ? corner.column : corner.row) + Chunks::element()),
        column_end_(Tile::k_major ? k_end : rows) {
    find_windows();
    find_tap();
  }

  template <bool /*whole*/>
  TW_INLINE void start_next(const Tile& tile) {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const int skip = pass * Chunks::lines_per_pass;
      if (Chunks::has(skip)) {
        const bool exists = column_ < column_end_ && place_ + skip < place_end_ &&
                            windows_.contains(corners_[pass] + reach_);
        start_copy(Chunks::address(tile, skip), exists ? starts_[pass] + tap_offset_ : group_,
                   exists ? chunk_bytes : 0);
      }
    }
    if constexpr (Tile::k_major) {
      column_ += Chunks::depth;
      find_tap();
    } else {
      place_ += Chunks::depth;
      find_windows();
    }
  }

 private:
  using Chunks = TileChunks<T, Tile, threads>;
  static constexpr int passes = divide_up(Tile::lines, Chunks::lines_per_pass);

  TW_INLINE void find_windows() {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      corners_[pass] =
          windows_.corner(windows_.places.locate(place_ + pass * Chunks::lines_per_pass));
      starts_[pass] = group_ + windows_.x.offset(corners_[pass]);
    }
  }

  TW_INLINE void find_tap() {
    reach_ = windows_.reach_of_column(column_);
    reach_.image = 0;
    tap_offset_ = windows_.x.offset(reach_) + windows_.pitch.remainder(column_);
  }

  const Windows& windows_;
  const T* group_;
  int place_;
  int place_end_;
  int column_;
  int column_end_;
  Place corners_[passes];
  const T* starts_[passes];
  Place reach_;
  int64_t tap_offset_;
};

struct OverWindows : PlaceOutputs {
  template <class T, class Tile, int threads>
  using LoaderOfA = WindowLoader<T, Tile, threads>;

  static TW_INLINE const Windows& a(const Arguments<GemmArguments>& arguments) {
    return arguments.windows;
  }
};

}  // namespace tw::portable
