// SplitStep: each value is a high and a low TF32, and a step takes the three
// largest of their products.
//
// Tensor cores truncate their sums, so they add only the 32 terms of one step, and the result joins
// the total in ordinary f32. That errs less than a row of 64 multiply-adds or more does.
#pragma once

namespace tw {

// `pairs_k`: each lane takes neighbouring elements of K from a tile that is not K-major. That is
// the order of sums, and spares bank conflicts, but cannot meet a K-major tile.
template <bool is_swapped, bool pairs_k>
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
    return split([&](int its_k) {
      if constexpr (Tile::k_major) {
        return MmaStep::load_a(tile, row, first_k + its_k);
      } else {
        const Part part = load_across(tile, row, first_k + its_k);
        return Part{part[0], part[2], part[1], part[3]};
      }
    });
  }

  template <class Tile>
  static TW_INLINE Fragment load_b(const Tile& tile, int column, int first_k) {
    return split([&](int its_k) {
      if constexpr (Tile::k_major) {
        return MmaStep::load_b(tile, column, first_k + its_k);
      } else {
        return load_across(tile, column, first_k + its_k);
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

  // In B's order.
  template <class Tile>
  static TW_INLINE Part load_across(const Tile& tile, int line, int first_k) {
    const auto read = [&](int across, int half) {
      return bit_cast<uint32_t>(
          tile.template read<1>(line + across, first_k + half * (pairs_k ? 1 : 4), lane_index() / 4,
                                lane_index() % 4 * (pairs_k ? 2 : 1)));
    };
    return {read(0, 0), read(0, 1), read(8, 0), read(8, 1)};
  }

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
