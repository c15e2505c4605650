// Seeded random numbers that are the same on every platform, and cheap enough for huge operands.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace tw::tune {

// The generator is Steele, Lea and Flood's SplitMix64.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t bits() {
    uint64_t mixed = state_ += increment;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return mixed ^ mixed >> 31;
  }

  // Passes over `count` draws.
  void skip(uint64_t count) { state_ += count * increment; }

  // From `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(bits() % static_cast<uint64_t>(high - low + 1));
  }

  bool one_in(int64_t count) { return between(1, count) == 1; }

  template <class T>
  T choice(std::initializer_list<T> options) {
    return options.begin()[between(0, static_cast<int64_t>(options.size()) - 1)];
  }

  // Nearly normal, with mean 0 and deviation 1: a sum of four uniform numbers.
  float normal() {
    constexpr uint64_t low_halves = 0x0000ffff0000ffffU;
    constexpr float mean = 2 * 65535.0F;
    constexpr float deviation = 37837.227F;
    const uint64_t four = bits();
    const uint64_t two = (four & low_halves) + (four >> 16 & low_halves);
    return (static_cast<float>(static_cast<int32_t>(two + (two >> 32))) - mean) * (1 / deviation);
  }

 private:
  static constexpr uint64_t increment = 0x9e3779b97f4a7c15U;

  uint64_t state_;
};

}  // namespace tw::tune
