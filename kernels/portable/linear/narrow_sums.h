// The sums of one WeightTile's 16 rows against at most eight rows of x, held by 32 lanes.
#pragma once

#include "portable/lanes.h"
#include "portable/linear/share.h"

namespace tw::portable {

// Rows of f16 in shared memory.
struct NarrowRows {
  uint32_t start;  // a shared_address
  int pitch;
  int count;

  // Rows past the last repeat it.
  TW_INLINE uint32_t at(int row, int k) const {
    return start + smaller(row, count - 1) * pitch + 2 * k;
  }
};

// On the matrix instruction whose A operand a Share is laid out for.
template <class Step>
class MatrixSums {
 public:
  TW_INLINE MatrixSums(const NarrowRows& x, int /*share*/) : x_(x) {}

  template <class Block>
  TW_INLINE void add(const Share<Block>& share, int first_k) {
    static_for<WeightTile::depth / 32>([&](auto index) {
      const auto b = Step::load_b(TwoSteps{x_, first_k}, 0, 32 * index);
      Step::multiply(sums_[0], share.template fragment<2 * index>(), {b[0], b[1]});
      Step::multiply(sums_[1], share.template fragment<2 * index + 1>(), {b[2], b[3]});
    });
  }

  // Calls take(row of x, sums) with the two sums of this lane's pair of weight rows.
  template <class Take>
  TW_INLINE void hand_over(Take take) const {
    static_for<2>([&](int index) {
      take(Step::column(index), Vector<float, 2>{sums_[0][index] + sums_[1][index],
                                                 sums_[0][index + 2] + sums_[1][index + 2]});
    });
  }

 private:
  // A step has room for 16 rows of x. The load fills the unused eight with the next 16 of K, and
  // the compiler drops the half of the product that nothing reads.
  struct TwoSteps {
    static constexpr bool k_major = true;
    const NarrowRows& x;
    int first_k;

    TW_INLINE uint32_t address(int /*row*/, int k, int lane_row, int lane_k) const {
      return pinned(x.at(lane_row % 8, lane_row / 8 * 16 + lane_k)) + 2 * (first_k + k);
    }
  };

  NarrowRows x_;
  float sums_[2][Step::sum_count] = {};  // two chains, so that neither waits for its last step
};

// The same in products of pairs, for AMD. Its matrix instructions lay out A in another way, and
// cannot serve the two halves of a 64-lane wave at different places along K.
template <int rows>
class PlainSums {
 public:
  TW_INLINE PlainSums(const NarrowRows& x, int share) : x_(x), quarter_(share % 4) {}

  template <class Block>
  TW_INLINE void add(const Share<Block>& share, int first_k) {
    static_for<WeightTile::pairs>([&](auto pair) {
      const auto weights = share.template decode<pair>();
      static_for<rows>([&](int row) {
        const uint32_t x = *reinterpret_cast<const uint32_t*>(
            shared_pointer(x_.at(row, first_k + 2 * quarter_) + 16 * (pair / 2)));
        sums_[row][pair % 2] = add_f16_products(weights, x, sums_[row][pair % 2]);
      });
    });
  }

  template <class Take>
  TW_INLINE void hand_over(Take take) const {
    static_for<rows>([&](int row) {
      const Vector<float, 2> sums = {across_lanes<4>(sums_[row][0], plus),
                                     across_lanes<4>(sums_[row][1], plus)};
      if (quarter_ == 0) {
        take(row, sums);
      }
    });
  }

 private:
  NarrowRows x_;
  int quarter_;
  float sums_[rows][2] = {};
};

template <class Step>
concept TakesShares = Step::sums_are_fragments;

template <int rows>
using NarrowSums =
    Choose<TakesShares<MatrixStep<F16>>, MatrixSums<MatrixStep<F16>>, PlainSums<rows>>;

}  // namespace tw::portable
