// The DPP word, which lets a vector instruction take its first source from other lanes.
#include "isa/vector_step.h"

namespace tw::sim {
namespace {

// The controls that only gfx9 has reach across rows of 16 lanes.
int source_in_wave(uint32_t control, int lane) {
  switch (control) {
    case 0x130:
      return lane == 63 ? -1 : lane + 1;
    case 0x134:
      return (lane + 1) % 64;
    case 0x138:
      return lane - 1;
    case 0x13c:
      return (lane + 63) % 64;
    case 0x142:
      return lane / 16 * 16 - 1;
    case 0x143:
      return lane < 32 ? -1 : 31;
    default:
      stop("DPP control {:#x} is unknown", control);
  }
}

int source_lane(uint32_t control, int lane) {
  const int count = static_cast<int>(control % 16);
  const int column = lane % 16;
  const int row = lane - column;
  if (control < 0x100) {
    return lane / 4 * 4 + static_cast<int>(field(control, lane % 4 * 2, 2));
  }
  if (control == 0x140 || control == 0x141) {
    return lane ^ (control == 0x140 ? 15 : 7);
  }
  switch (control / 16) {
    case 0x10:
      return column + count < 16 ? lane + count : -1;
    case 0x11:
      return column >= count ? lane - count : -1;
    case 0x12:
      return row + (column + 16 - count) % 16;
    case 0x15:
      return row + count;
    case 0x16:
      return lane ^ count;
    default:
      return source_in_wave(control, lane);
  }
}

}  // namespace

std::shared_ptr<const Shuffle> decode_shuffle(Decoder& decoder, uint32_t& code) {
  const bool is_by_rows = code == 250;
  const bool is_by_eights = !decoder.is_gfx9() && (code == 233 || code == 234);
  if (!is_by_rows && !is_by_eights) {
    return nullptr;
  }
  const uint32_t word = decoder.words[decoder.word_count++];
  Shuffle shuffle = {.reads_inactive = is_by_rows ? has_bit(word, 18) : code == 234,
                     .fills_zero = is_by_eights || has_bit(word, 19)};
  for (int lane = 0; lane < decoder.lanes; ++lane) {
    if (is_by_eights) {
      shuffle.from[lane] = lane / 8 * 8 + field(word, 8 + lane % 8 * 3, 3);
      continue;
    }
    shuffle.from[lane] = source_lane(field(word, 8, 9), lane);
    if (!has_bit(word, 28 + lane / 16) || !has_bit(word, 24 + lane / 4 % 4)) {
      shuffle.enabled &= ~(LaneMask{1} << lane);
    }
  }
  code = Decoder::first_vector_code + field(word, 0, 8);
  return std::make_shared<Shuffle>(shuffle);
}

}  // namespace tw::sim
