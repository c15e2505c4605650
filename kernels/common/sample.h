// The sampling descriptor, and what host and device must compute alike.
//
// A draw is the largest of logit + temperature * noise, with Gumbel noise that is a hash of the
// token. So it needs no sum over the tokens, any order of work gives the same result, and rounding
// can change it only in a near tie.
#pragma once

#include "common/arithmetic.h"
#include "common/fault.h"

namespace tw {

inline constexpr float largest_float = 0x1.fffffep127F;

// Rows of int32_t that may be absent.
struct TokenRows {
  int32_t* data = nullptr;
  int64_t stride = 0;
  int64_t column_stride = 0;

  [[nodiscard]] TW_INLINE int32_t& at(int row, int64_t column = 0) const {
    return data[row * stride + column * column_stride];
  }
};

// rows and size are positive. With a temperature of 0, nothing is filtered.
struct Sample {
  int rows = 0;
  int size = 0;
  const float* logits = nullptr;
  int64_t row_stride = 0;
  float temperature = 0;
  int top_k = 0;  // 0, or below size
  float top_p = 1;
  uint64_t seed = 0;
  TokenRows out;
  TokenRows positions;
  TokenRows lengths;
  TokenRows history;
  uint32_t history_size = 0;

  [[nodiscard]] TW_INLINE bool filters() const { return top_k > 0 || top_p < 1; }

  [[nodiscard]] TW_INLINE uint32_t position(int row) const {
    return positions.data == nullptr ? 0 : positions.at(row);
  }

  // A token's chance, relative to that of the largest logit.
  [[nodiscard]] TW_INLINE float weight(float logit, float largest) const {
    return exp2_fast((logit - largest) * (1.44269504F / temperature));
  }

  TW_INLINE void finish(int row, uint32_t position, int token) const {
    out.at(row) = token;
    if (history.data != nullptr) {
      history.at(row, position % history_size) = token;
    }
    if (positions.data != nullptr) {
      positions.at(row) = static_cast<int32_t>(position + 1);
    }
    if (lengths.data != nullptr) {
      lengths.at(row) = static_cast<int32_t>(lengths.at(row) + 1U);
    }
  }
};

// +infinity becomes finite, so that differences are numbers. A logit that is then at least
// -largest_float can be drawn: NaN and -infinity fail that test.
TW_INLINE float bounded_logit(float logit) {
  return smaller(logit, largest_float);
}

// The best token so far. Of equal scores the first wins.
struct Candidate {
  static constexpr int none = 0x7fffffff;

  float score = -largest_float;
  int token = none;

  TW_INLINE void offer(Candidate other) {
    if (other.score > score || (other.score == score && other.token < token)) {
      *this = other;
    }
  }
};

class GumbelNoise {
 public:
  TW_INLINE GumbelNoise(uint64_t seed, int row, uint32_t position)
      : salt_(mix(mix(seed + golden) ^ (static_cast<uint64_t>(row) << 32 | position))) {}

  [[nodiscard]] TW_INLINE uint32_t bits(int token) const {
    return static_cast<uint32_t>(mix(salt_ + token * golden) >> 32);
  }

  // -log(-log(1 - uniform)). The largest noise comes from the smallest `uniform`, where floats are
  // dense: among 100,000 tokens, the far tail decides.
  static TW_INLINE float of(uint32_t bits) {
    const float uniform = smaller((static_cast<float>(bits) + 0.5F) * 0x1p-32F, 1 - 0x1p-24F);
    return -log(uniform < 0.25F ? log_ratio(uniform / (2 - uniform)) : -log(1 - uniform));
  }

 private:
  static constexpr uint64_t golden = 0x9e3779b97f4a7c15;

  // SplitMix64's finaliser.
  static TW_INLINE uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  // log((1 + s) / (1 - s)), for |s| up to 0.2.
  static TW_INLINE float log_ratio(float s) {
    const float square = s * s;
    return s * (2 + square * (2.0F / 3 + square * (2.0F / 5 + square * (2.0F / 7))));
  }

  // By a series, since the vendors' own logarithms differ. `x` is positive and normal.
  static TW_INLINE float log(float x) {
    const int32_t exponent = (bit_cast<int32_t>(x) - bit_cast<int32_t>(0.70710678F)) >> 23;
    const auto rest = bit_cast<float>(bit_cast<int32_t>(x) - exponent * (1 << 23));
    return static_cast<float>(exponent) * 0.69314718F + log_ratio((rest - 1) / (rest + 1));
  }

  uint64_t salt_;
};

// A row is looked at in segments, most of which their largest logit rules out.
inline constexpr int sample_segment = 512;

struct SampleArguments {
  static constexpr int scan_threads = 128;
  static constexpr int pick_threads = 256;
  static constexpr int filter_threads = 1024;
  static constexpr int shared_bytes = 8192;

  Sample problem;
  int segments;     // in a row
  Candidate* best;  // [rows, segments]
  FaultFlag fault;
};

}  // namespace tw
