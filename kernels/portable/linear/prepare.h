// Normalises a row of x and rounds it to the type that the main loops multiply.
//
// The row is scaled so that it suits the range of f16, and the sums are scaled back. RMSNorm's own
// factor joins that scale, so the usual row takes one pass. One whose largest element proves to be
// far from the guess, or that has a bias, takes another.
#pragma once

#include "common/linear_arguments.h"
#include "portable/lanes.h"
#include "portable/static_for.h"

namespace tw::portable {

// All of a block's threads work on the one row.
template <class X, RowFormat format, class T, int threads>
class RowPreparer {
 public:
  // `to` has room for `length` elements, and `exchange` is StreamMemory::exchange_bytes of shared
  // memory.
  TW_INLINE RowPreparer(const LinearInput& input, int row, int k, T* to, int length, char* exchange)
      : input_(input),
        x_(static_cast<const X*>(input.x.data) + row * input.x.row_stride),
        k_(k),
        share_(reciprocal_fast(k)),
        to_(to),
        length_(length),
        exchange_(reinterpret_cast<Totals*>(exchange)) {}

  // Returns the scale, once the block can read the whole row.
  TW_INLINE float run() {
    const float mean = format.norm == Norm::layer ? find_mean() : 0;
    float gain = first_guess;
    float bias_gain = 0;
#pragma unroll 1
    for (int pass = 0;; ++pass) {
      const Totals totals = convert(mean, gain, bias_gain);
      const float factor =
          has_norm ? reciprocal_root_fast(totals.sum * share_ + input_.epsilon) : 1;
      if (format.has_bias && pass == 0) {
        gain = factor;
        bias_gain = 1;
      } else if (suits_f16(totals.peak) || pass == last_pass) {
        return format.has_bias ? reciprocal_fast(bias_gain) : factor * reciprocal_fast(gain);
      } else {
        const float change = smaller(correction(totals.peak), 0x1p125F * reciprocal_fast(gain));
        gain *= change;
        bias_gain *= change;
      }
      sync_first<threads>();
    }
  }

 private:
  static constexpr float first_guess = 16;
  static constexpr int last_pass = 2;
  static constexpr int chunk = format.chunk;
  static constexpr int batch = format.batch;
  static constexpr bool has_norm = format.norm != Norm::none;
  static constexpr int warps = threads / lane_count;

  struct alignas(8) Totals {
    float sum;
    float peak;
  };
  static_assert(warps * sizeof(Totals) <= StreamMemory::exchange_bytes);

  static TW_INLINE bool suits_f16(float peak) {
    return peak == 0 || (peak >= 0x1p-8F && peak <= 0x1p15F);
  }

  // The power of two that brings a peak to 2^14, or as near as f32's range allows.
  static TW_INLINE float correction(float peak) {
    const int exponent = static_cast<int>(bit_cast<uint32_t>(peak) >> 23) - 127;
    return bit_cast<float>((127 + smaller(14 - exponent, 120)) << 23);
  }

  template <int lanes>
  static TW_INLINE Totals across(const Totals& totals) {
    return {has_norm ? across_lanes<lanes>(totals.sum, plus) : 0, largest_in_warp(totals.peak)};
  }

  TW_INLINE Totals across_block(Totals totals) const {
    totals = across<lane_count>(totals);
    if (lane_index() == 0) {
      exchange_[thread_index() / lane_count] = totals;
    }
    sync_first<threads>();
    constexpr int lanes = warps > 16 ? 32 : warps > 8 ? 16 : 8;
    const int warp = lane_index() % lanes;
    totals = across<lanes>(warp < warps ? exchange_[warp] : Totals{});
    return totals;
  }

  TW_INLINE float find_mean() const {
    float sum = 0;
#pragma unroll 1
    for (int first = thread_index() * chunk; first < k_; first += threads * chunk) {
      const auto x = load_x(first);
      static_for<chunk>([&](int index) { sum += widen<float>(x[index]); });
    }
    sum = across_block({sum, 0}).sum;
    sync_first<threads>();
    return sum * share_;
  }

  TW_INLINE Vector<X, chunk> load_x(int first) const {
    const int64_t stride = chunk == 1 ? input_.x.column_stride : 1;
    return *reinterpret_cast<const Vector<X, chunk>*>(x_ + first * stride);
  }

  static TW_INLINE Vector<float, chunk> load_floats(const float* from, int first) {
    return *reinterpret_cast<const Vector<float, chunk>*>(from + first);
  }

  static TW_INLINE Vector<T, chunk> rounded(const Vector<float, chunk>& values) {
    if constexpr (same_type<T, float>) {
      return values;
    } else if constexpr (chunk == 1) {
      return {narrow<T>(values[0])};
    } else {
      Vector<uint32_t, chunk / 2> pairs;
      static_for<chunk / 2>(
          [&](int pair) { pairs[pair] = f32_to_f16_pair(values[2 * pair], values[2 * pair + 1]); });
      return bit_cast<Vector<T, chunk>>(pairs);
    }
  }

  // Writes (x - mean) * weight * gain + bias * bias_gain. Returns the sum of the squares of
  // x - mean, and the largest size written.
  TW_INLINE Totals convert(float mean, float gain, float bias_gain) const {
    Totals totals = {};
#pragma unroll 1
    for (int start = thread_index() * chunk; start < k_; start += batch * threads * chunk) {
      Vector<X, chunk> x[batch];
      Vector<float, chunk> weights[batch];
      static_for<batch>([&](int part) {
        const int first = smaller(start + part * threads * chunk, k_ - chunk);
        x[part] = load_x(first);
        if constexpr (format.has_weight) {
          weights[part] = load_floats(input_.norm_weight, first);
        }
      });
      static_for<batch>([&](int part) {
        if (const int first = start + part * threads * chunk; first < k_) {
          Vector<float, chunk> values;
          static_for<chunk>([&](int index) {
            const float centred = widen<float>(x[part][index]) - mean;
            totals.sum += has_norm ? centred * centred : 0;
            values[index] = centred * gain;
            if constexpr (format.has_weight) {
              values[index] *= weights[part][index];
            }
            if constexpr (format.has_bias) {
              values[index] += load_floats(input_.norm_bias, first)[index] * bias_gain;
            }
            totals.peak = maximum(totals.peak, magnitude(values[index]));
          });
          *reinterpret_cast<Vector<T, chunk>*>(to_ + first) = rounded(values);
        }
      });
    }
    if (k_ + thread_index() < length_) {
      to_[k_ + thread_index()] = {};
    }
    return across_block(totals);
  }

  const LinearInput& input_;
  const X* x_;
  int k_;
  float share_;  // of each element in a mean
  T* to_;
  int length_;
  Totals* exchange_;
};

// A block for each row.
template <class X, RowFormat format, class T>
struct PrepareRows {
  using Arguments = PrepareArguments;
  static constexpr int threads = Arguments::threads;

  static TW_INLINE void run(const Arguments& arguments) {
    const PreparedRows& rows = arguments.rows;
    const int row = static_cast<int>(block_index());
    allow_next_kernel();
    RowPreparer<X, format, T, threads> preparer(arguments.input, row, arguments.k,
                                                static_cast<T*>(rows.data) + row * rows.row_stride,
                                                rows.length, shared_memory());
    wait_for_earlier_kernels();
    const float scale = preparer.run();
    if (thread_index() == 0) {
      rows.scales[row] = scale;
    }
  }
};

}  // namespace tw::portable
