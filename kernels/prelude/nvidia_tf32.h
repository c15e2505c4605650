// SplitStep: each value is a high and a low TF32, and a step takes the three
// largest of their products.
//
// Tensor cores truncate their sums, so they add only the 32 terms of one step, and the result joins
// the total in ordinary f32. That errs less than a row of 64 multiply-adds or more does.
#pragma once

namespace tw {

template <bool is_swapped>
struct SplitStep : MmaStep<float, 8> {
  static constexpr int parts = 4;  // of K, each for one instruction
  static constexpr int k = parts * MmaStep::k;

  using Part = MmaStep::Fragment;
  struct Fragment {
    Part high[parts];
    Part low[parts];
  };

  template <class Tile>
  static TW_INLINE Fragment load_a(const Tile& tile, int row, int first_k) {
    return split([&](int its_k) { return MmaStep::load_a(tile, row, first_k + its_k); });
  }

  // A tile that is not K-major can meet only an A that came from sums, and gives K in their order.
  template <class Tile>
  static TW_INLINE Fragment load_b(const Tile& tile, int column, int first_k) {
    return split([&](int its_k) {
      if constexpr (Tile::k_major) {
        return MmaStep::load_b(tile, column, first_k + its_k);
      } else {
        const auto read = [&](int across, int down) {
          return bit_cast<uint32_t>(tile.template read<1>(column + across, first_k + its_k + down,
                                                          lane_index() / 4, lane_index() % 4 * 2));
        };
        return Part{read(0, 0), read(0, 1), read(8, 0), read(8, 1)};
      }
    });
  }

  // Takes the sums of k / n steps.
  static TW_INLINE Fragment from_sums(const float (*sums)[sum_count]) {
    return split([&](int its_k) {
      const float* four = sums[its_k / n] + its_k % n / 2;
      return bit_cast<Part>(Vector<float, 4>{four[0], four[2], four[1], four[3]});
    });
  }

  static TW_INLINE void multiply(float (&sums)[sum_count], const Fragment& a, const Fragment& b) {
    using Mma = MatrixStep<TF32Bits>;
    float large[sum_count] = {};
    float small[sum_count] = {};
#pragma unroll
    for (int part = 0; part < parts; ++part) {
      Mma::multiply(small, (is_swapped ? a.high : a.low)[part],
                    (is_swapped ? b.low : b.high)[part]);
      Mma::multiply(large, a.high[part], b.high[part]);
      Mma::multiply(small, (is_swapped ? a.low : a.high)[part],
                    (is_swapped ? b.high : b.low)[part]);
    }
#pragma unroll
    for (int index = 0; index < sum_count; ++index) {
      // The low part of an infinity is NaN. This drops it, and the large product then decides.
      sums[index] += fmaf(fmaxf(small[index], -largest), 1 / low_factor, large[index]);
    }
  }

 private:
  static constexpr float largest = 0x1.fffffep127F;
  static constexpr float low_factor = 1024;  // keeps the low parts of tiny values normal

  // TF32 drops 13 bits. Growing a value first by about half of the last that stays makes that a
  // rounding, and one that overflows nowhere.
  static constexpr float rounding = 1 + 0x1.6p-12F;

  template <class Load>
  static TW_INLINE Fragment split(Load load) {
    Fragment fragment;
#pragma unroll
    for (int part = 0; part < parts; ++part) {
      const auto values = bit_cast<Vector<float, 4>>(load(part * MmaStep::k));
#pragma unroll
      for (int index = 0; index < 4; ++index) {
        const uint32_t high = bit_cast<uint32_t>(__fmul_rz(values[index], rounding)) & 0xffffe000U;
        // This is cut short instead, by at most three units in the value's last place. Rounded up,
        // it would take the largest floats to infinity.
        const float low = (values[index] - bit_cast<float>(high)) * low_factor;
        fragment.high[part][index] = high;
        fragment.low[part][index] = bit_cast<uint32_t>(low);
      }
    }
    return fragment;
  }
};

}  // namespace tw
