// Loops over a wave's lanes, which the compiler turns into host SIMD. Hot functions are compiled
// once for each of three instruction sets, and the best is picked as an instruction is decoded.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace tw::sim {

constexpr int max_lanes = 64;

using LaneMask = uint64_t;

#if defined(__x86_64__)
#define TW_AVX2 gnu::target("avx2,fma,bmi,bmi2,lzcnt,popcnt")
#define TW_AVX512 gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma,bmi,bmi2,lzcnt,popcnt")
#endif

enum class Simd : uint8_t { baseline, avx2, avx512 };

// The best that this CPU has, unless TILEWRIGHT_SIM_SIMD names a lesser one.
Simd host_simd();

template <auto function>
struct Versions;

template <class Result, class... Parameters, Result (*function)(Parameters...)>
struct Versions<function> {
  [[gnu::flatten]] static Result baseline(Parameters... arguments) {
    return function(arguments...);
  }
#if defined(__x86_64__)
  [[gnu::flatten, TW_AVX2]] static Result avx2(Parameters... arguments) {
    return function(arguments...);
  }
  [[gnu::flatten, TW_AVX512]] static Result avx512(Parameters... arguments) {
    return function(arguments...);
  }
#endif
};

// `function`, and all that it calls short of [[gnu::noinline]], for this CPU.
template <auto function>
auto vectorized() {
#if defined(__x86_64__)
  using All = Versions<function>;
  return std::array{&All::baseline, &All::avx2, &All::avx512}[static_cast<int>(host_simd())];
#else
  return &Versions<function>::baseline;
#endif
}

// Calls `body(lane)` for 32 or 64 lanes, which must not depend on each other.
template <class Body>
void for_lanes(int lanes, Body body) {
  for (long first = 0; first < lanes; first += 32) {
#pragma omp simd
    for (int lane = 0; lane < 32; ++lane) {
      body(first + lane);
    }
  }
}

// Calls `body(lane, bit)` likewise, with each lane's bit of `mask` as 0 or 1. Loops that test the
// bit, rather than compute with it, often fail to vectorize.
template <class Body>
void for_lanes(int lanes, LaneMask mask, Body body) {
  for (long first = 0; first < lanes; first += 32) {
    const auto half = static_cast<uint32_t>(mask >> first);
#pragma omp simd
    for (int lane = 0; lane < 32; ++lane) {
      body(first + lane, half >> lane & 1);
    }
  }
}

// The lanes for which `test(lane)` holds.
template <class Test>
LaneMask lanes_where(int lanes, Test test) {
  LaneMask mask = 0;
  for (long first = 0; first < lanes; first += 32) {
    uint32_t half = 0;
#pragma GCC unroll 1
    for (int lane = 0; lane < 32; ++lane) {
      half |= static_cast<uint32_t>(test(first + lane)) << lane;
    }
    mask |= LaneMask{half} << first;
  }
  return mask;
}

// Calls `body(lane)` for the lanes of `mask`, in order.
template <class Body>
void for_each_lane(LaneMask mask, Body body) {
  for (; mask != 0; mask &= mask - 1) {
    body(std::countr_zero(mask));
  }
}

inline bool has_lane(LaneMask mask, int lane) {
  return (mask >> lane & 1) != 0;
}

// One vector register. A 64-bit value has its high half in the next.
struct alignas(64) Row {
  uint32_t lanes[max_lanes];

  uint32_t& operator[](long lane) { return lanes[lane]; }
  uint32_t operator[](long lane) const { return lanes[lane]; }
};

template <class T>
T read_lane(const Row* rows, long lane) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(rows[0][lane] | uint64_t{rows[1][lane]} << 32);
  } else if constexpr (sizeof(T) == 4) {
    return std::bit_cast<T>(rows[0][lane]);
  } else {
    return static_cast<T>(rows[0][lane]);
  }
}

template <class T>
void write_lane(Row* rows, long lane, T value) {
  if constexpr (sizeof(T) == 8) {
    rows[0][lane] = static_cast<uint32_t>(std::bit_cast<uint64_t>(value));
    rows[1][lane] = static_cast<uint32_t>(std::bit_cast<uint64_t>(value) >> 32);
  } else if constexpr (sizeof(T) == 4) {
    rows[0][lane] = std::bit_cast<uint32_t>(value);
  } else {
    rows[0][lane] = static_cast<uint32_t>(value);
  }
}

// Copies the given bits of the lanes in `mask`.
inline void merge(Row& to, const Row& from, int lanes, LaneMask mask, uint32_t bits = ~0U) {
  for_lanes(lanes, mask, [&](long lane, uint32_t is_active) {
    const uint32_t taken = bits & (0 - is_active);
    to[lane] = (from[lane] & taken) | (to[lane] & ~taken);
  });
}

}  // namespace tw::sim
