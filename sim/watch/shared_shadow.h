// Who has touched each byte of LDS since the last barrier.
//
// A wave's mark is a byte with exactly four bits set, and the marks of all waves are ORed together.
// No mark contains another, so any bit outside a wave's own shows that some other wave was there,
// and eight bytes are tested at once.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <vector>

namespace tw::sim {

class SharedShadow {
 public:
  struct Past {
    bool has_other_writer;
    bool has_other_reader;
    bool was_written;  // any byte, at any time
  };

  // For one wave. Sizes are 1 to 16, and best given as constants.
  struct View {
    uint8_t* writers;
    uint8_t* readers;
    uint8_t* written;
    uint64_t marks;

    [[nodiscard]] Past past(uint32_t offset, size_t bytes) const {
      return {(gather(writers + offset, bytes) & ~marks) != 0,
              (gather(readers + offset, bytes) & ~marks) != 0,
              gather(written + offset, bytes) != 0};
    }

    void note_read(uint32_t offset, size_t bytes) const { add_marks(readers + offset, bytes); }

    void note_write(uint32_t offset, size_t bytes) const {
      add_marks(writers + offset, bytes);
      note_update(offset, bytes);
    }

    void note_update(uint32_t offset, size_t bytes) const {
      std::memset(written + offset, 1, bytes);
    }

    static uint64_t gather(const uint8_t* flags, size_t bytes) {
      uint64_t all = 0;
      for (size_t first = 0; first < bytes; first += 8) {
        uint64_t word = 0;
        std::memcpy(&word, flags + first, std::min<size_t>(bytes - first, 8));
        all |= word;
      }
      return all;
    }

    void add_marks(uint8_t* flags, size_t bytes) const {
      for (size_t first = 0; first < bytes; first += 8) {
        const size_t count = std::min<size_t>(bytes - first, 8);
        const uint64_t word = gather(flags + first, count) | marks;
        std::memcpy(flags + first, &word, count);
      }
    }
  };

  void reset(size_t bytes) {
    written_.assign(bytes, 0);
    visitors_.assign(2 * bytes, 0);
  }

  void pass_barrier() { std::ranges::fill(visitors_, uint8_t{0}); }

  void forget_writers(uint32_t offset, size_t bytes) { std::memset(&visitors_[offset], 0, bytes); }

  View view(int wave) {
    return {visitors_.data(), visitors_.data() + written_.size(), written_.data(),
            mark_of_wave[wave] * uint64_t{0x0101010101010101}};
  }

 private:
  static constexpr auto mark_of_wave = [] {
    std::array<uint8_t, 32> marks = {};
    unsigned candidate = 0;
    for (uint8_t& mark : marks) {
      while (std::popcount(++candidate) != 4) {
      }
      mark = candidate;
    }
    return marks;
  }();

  std::vector<uint8_t> visitors_;  // the writers, then the readers
  std::vector<uint8_t> written_;
};

}  // namespace tw::sim
