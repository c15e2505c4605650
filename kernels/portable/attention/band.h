// One matrix step's worth of rows, in a warp's registers as the matrix instruction lays them out.
#pragma once

#include "portable/epilogue.h"
#include "portable/lanes.h"

namespace tw {

// A lane has values in a few rows, its slots, and `Step::row_run` consecutive ones share a row.
template <class MatrixStepType, int column_count>
struct Band {
  using Step = MatrixStepType;
  static constexpr int columns = column_count;
  static constexpr int steps = columns / Step::n;
  static constexpr int slots = Step::row_slots;
  static constexpr int lanes_per_row = Step::n * slots / Step::sum_count;

  float values[steps][Step::sum_count];

  static TW_INLINE int row(int slot) { return Step::row(slot * Step::row_run); }
  static TW_INLINE int first_column() { return Step::column(0); }

  // Calls visit(value, slot, offset, twin) for each value, whose column is first_column() + offset.
  // `twin` is the same place in `other`. Slots and offsets are constants once this is unrolled.
  template <class Visitor>
  TW_INLINE void for_each_with(Band& other, Visitor visit) {
#pragma unroll
    for (int step = 0; step < steps; ++step) {
#pragma unroll
      for (int index = 0; index < Step::sum_count; ++index) {
        visit(values[step][index], index / Step::row_run % slots,
              step * Step::n + Step::column_offset(index), other.values[step][index]);
      }
    }
  }

  template <class Visitor>
  TW_INLINE void for_each(Visitor visit) {
    for_each_with(*this,
                  [&](float& value, int slot, int offset, float&) { visit(value, slot, offset); });
  }

  TW_INLINE void scale_rows(const float (&factors)[slots]) {
    for_each([&](float& value, int slot, int) { value *= factors[slot]; });
  }

  // Combines a value over the lanes that share its row.
  template <class Combine>
  static TW_INLINE float across_row(float value, Combine combine) {
    return across_lanes<lanes_per_row>(value, combine);
  }

  // Stores the first `length` columns. row_at(slot) gives that row's address, or null.
  // `in_chunks` promises aligned, contiguous rows of whole 16-byte chunks.
  template <class Out, class RowAt>
  TW_INLINE void store(RowAt row_at, int64_t column_stride, int length, bool in_chunks) {
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      Out* row = row_at(slot);
      const int count = row == nullptr ? 0 : length;
      if constexpr (Step::sums_are_fragments) {
        if (in_chunks) {
          store_chunks(row, slot, count);
          continue;
        }
      }
      for_each([&](float value, int its_slot, int offset) {
        if (its_slot == slot && offset < count - first_column()) {
          row[(first_column() + offset) * column_stride] = narrow<Out>(value);
        }
      });
    }
  }

 private:
  // Four lanes have a pair each of every eight columns. In 16 bits that is half a sector, so they
  // first swap pairs until each has a whole eight.
  template <class Out>
  TW_INLINE void store_chunks(Out* row, int slot, int count) const {
    const auto pair = [&](int group) { return &values[group / 2][group % 2 * 4 + 2 * slot]; };
#pragma unroll
    for (int first = 0; first < columns / 8; first += 4) {
      Vector<uint32_t, 4> words;
#pragma unroll
      for (int index = 0; index < 4; ++index) {
        const float* two = pair(first + index);
        const int column = 8 * (first + index) + first_column();
        if constexpr (sizeof(Out) == 2) {
          words[index] = narrow_pair<Out>(two[0], two[1]);
        } else if (column < count) {
          *reinterpret_cast<Vector<float, 2>*>(row + column) = {two[0], two[1]};
        }
      }
      if constexpr (sizeof(Out) == 2) {
        transpose_among_four(words);
        const int column = 8 * (first + lane_index() % 4);
        if (column < count) {
          *reinterpret_cast<Vector<uint32_t, 4>*>(row + column) = words;
        }
      }
    }
  }
};

// sums += A * B over `depth` of K, where load_a(band, k) gives the fragments of A.
template <int depth, int bands, class Sums, class Tile, class LoadA>
TW_INLINE void multiply_bands(Sums (&sums)[bands], const Tile& b_tile, LoadA load_a) {
  using Step = typename Sums::Step;
  // Unrolled whole, the plain steps of the largest heads spill on any GPU.
  constexpr int trips = depth / Step::k;
  constexpr int unrolled = trips * Sums::steps < 64 ? unrolling(trips) : 2;
#pragma unroll unrolled
  for (int k = 0; k < depth; k += Step::k) {
    typename Step::Fragment a[bands];
#pragma unroll
    for (int band = 0; band < bands; ++band) {
      a[band] = load_a(band, k);
    }
#pragma unroll
    for (int step = 0; step < Sums::steps; ++step) {
      const auto b = Step::load_b(b_tile, step * Step::n, k);
#pragma unroll
      for (int band = 0; band < bands; ++band) {
        Step::multiply(sums[band].values[step], a[band], b);
      }
      if (step % 2 == 1 || step == Sums::steps - 1) {
        keep_order();
      }
    }
  }
}

// On NVIDIA, 16 columns of sums lie in the very lanes that want them as the next product's A.
template <class T>
TW_INLINE Vector<uint32_t, 4> as_fragment(const float (&values)[8]) {
  return {narrow_pair<T>(values[0], values[1]), narrow_pair<T>(values[2], values[3]),
          narrow_pair<T>(values[4], values[5]), narrow_pair<T>(values[6], values[7])};
}

}  // namespace tw
