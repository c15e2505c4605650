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
  template <class Out, class RowAt>
  TW_INLINE void store(RowAt row_at, int64_t column_stride, int length, bool paired) {
    const int left = length - first_column();
#pragma unroll
    for (int slot = 0; slot < slots; ++slot) {
      Out* row = row_at(slot);
      if (row == nullptr) {
        continue;
      }
      row += first_column() * column_stride;
      if (Step::row_run == 2 && paired) {
        store_pairs(row, slot, left);
        continue;
      }
      for_each([&](float value, int its_slot, int offset) {
        if (its_slot == slot && offset < left) {
          row[offset * column_stride] = narrow<Out>(value);
        }
      });
    }
  }

 private:
  template <class Out>
  TW_INLINE void store_pairs(Out* row, int slot, int left) {
    float low = 0;
    for_each([&](float value, int its_slot, int offset) {
      if (its_slot != slot || offset % 2 == 0) {
        low = value;
      } else if (offset < left) {
        if constexpr (sizeof(Out) == 2) {
          *reinterpret_cast<uint32_t*>(row + offset - 1) = narrow_pair<Out>(low, value);
        } else {
          *reinterpret_cast<Vector<float, 2>*>(row + offset - 1) = {low, value};
        }
      }
    });
  }
};

// On NVIDIA, 16 columns of sums lie in the very lanes that want them as the next product's A.
template <class T>
TW_INLINE Vector<uint32_t, 4> as_fragment(const float (&values)[8]) {
  return {narrow_pair<T>(values[0], values[1]), narrow_pair<T>(values[2], values[3]),
          narrow_pair<T>(values[4], values[5]), narrow_pair<T>(values[6], values[7])};
}

}  // namespace tw
