// Instructions that move values between lanes.
#include "isa/decoder.h"
#include "machine/wave.h"

namespace tw::sim {
namespace {

// The fields of VOP1 or VOP3.
struct Fields {
  uint32_t result;
  std::array<uint32_t, 3> sources;
};

Fields read_fields(const Decoder& decoder) {
  if (decoder.encoding == Encoding::vop1) {
    return {decoder.bits(17, 8), {decoder.bits(0, 9)}};
  }
  return {decoder.bits(0, 8), {decoder.bits(32, 9), decoder.bits(41, 9), decoder.bits(50, 9)}};
}

// What a lane gets when the lane that it asks for is inactive.
enum class Inactive : uint8_t { zero, value, nothing };

// Each lane takes `source` from the lane `pick(wave, lane)`.
template <class Pick>
Decoded make_gather(Operand result, Operand source, Inactive inactive, Pick pick) {
  return make_vectorized([=](Wave& wave) {
    const LaneMask readable = inactive == Inactive::value ? wave.all_lanes : wave.exec();
    const Row& from = wave.vectors[source.index];
    LaneMask served = 0;
    Row gathered;
    for (int lane = 0; lane < wave.lanes; ++lane) {
      const int other = pick(wave, lane) & (wave.lanes - 1);
      served |= (readable >> other & 1) << lane;
      gathered[lane] = has_lane(readable, other) ? from[other] : 0;
    }
    merge(wave.vectors[result.index], gathered, wave.lanes,
          inactive == Inactive::nothing ? wave.exec() & served : wave.exec());
  });
}

int swizzled_lane(uint32_t pattern, int lane) {
  const uint32_t mask = field(pattern, 0, 5);
  const uint32_t half = lane & 32;
  if (pattern >= 0xe000) {
    const uint32_t reversed = reverse_bits(lane) >> 27 >> std::popcount(mask);
    return static_cast<int>(half | reversed | (lane & mask));
  }
  if (pattern >= 0xc000) {
    const uint32_t count = field(pattern, 5, 5);
    const uint32_t rotated = has_bit(pattern, 10) ? lane - count : lane + count;
    return static_cast<int>(half | (lane & mask) | (rotated & ~mask & 31));
  }
  if (pattern >= 0x8000) {
    return lane / 4 * 4 + static_cast<int>(field(pattern, lane % 4 * 2, 2));
  }
  return static_cast<int>(half | (((lane & mask) | field(pattern, 5, 5)) ^ field(pattern, 10, 5)));
}

// These use the crossbar of LDS, but none of its memory.
Decoded decode_crossbar(Decoder& decoder) {
  decoder.unit = Unit::shared;
  decoder.counter = Counter::shared;
  const uint32_t bank = decoder.is_gfx9() && decoder.bit(25) ? reg::accumulators : 0;
  const uint32_t offset = decoder.bits(0, 16);
  const Operand result = decoder.vector_result(bank + decoder.bits(56, 8), 1);
  const Operand address = decoder.vector_source(decoder.bits(32, 8), 1);
  if (decoder.name == "ds_swizzle_b32") {
    return make_gather(result, address, Inactive::zero,
                       [=](const Wave&, int lane) { return swizzled_lane(offset, lane); });
  }
  const Operand data = decoder.vector_source(bank + decoder.bits(40, 8), 1);
  // gfx11 permutes each half of a wave of 64 by itself.
  const uint32_t reach = decoder.target.generation == 11 ? 31 : 63;
  const auto addressed = [=](const Wave& wave, int lane) {
    return static_cast<int>(((wave.vectors[address.index][lane] + offset) / 4 & reach) |
                            (lane & ~reach));
  };
  if (decoder.name != "ds_permute_b32") {
    return make_gather(result, data, decoder.name_has("_fi_") ? Inactive::value : Inactive::zero,
                       addressed);
  }
  return make([=](Wave& wave) {
    Row scattered = {};
    for_each_lane(wave.exec(), [&](int lane) {
      scattered[addressed(wave, lane) % wave.lanes] = wave.vectors[data.index][lane];
    });
    merge(wave.vectors[result.index], scattered, wave.lanes, wave.exec());
  });
}

Decoded decode_row_permute(Decoder& decoder, const Fields& fields) {
  const Operand result = decoder.vector_result(fields.result, 1);
  const Operand source = decoder.vector_source(fields.sources[0] % 256, 1);
  if (decoder.name == "v_permlane64_b32") {
    return decoder.lanes == 32 ? make_nothing()
                               : make_gather(result, source, Inactive::value,
                                             [](const Wave&, int lane) { return lane ^ 32; });
  }
  const bool is_by_lane = decoder.name_has("_var_");
  const Operand low = decoder.source(fields.sources[1], Type::u32);
  const Operand high = is_by_lane ? low : decoder.source(fields.sources[2], Type::u32);
  const int other_row = decoder.name_has("x16") ? 16 : 0;
  const Inactive unless_fetched = decoder.bit(12) ? Inactive::zero : Inactive::nothing;
  return make_gather(result, source, decoder.bit(11) ? Inactive::value : unless_fetched,
                     [=](const Wave& wave, int lane) {
                       const uint64_t selectors = wave.read(lane % 16 < 8 ? low : high, lane);
                       const uint32_t column = field(selectors, is_by_lane ? 0 : lane % 8 * 4, 4);
                       return ((lane & ~15) ^ other_row) | static_cast<int>(column);
                     });
}

// Swaps the second's even runs of `distance` lanes with the first's odd runs; with 0, all lanes.
Decoded decode_swap(Decoder& decoder, const Fields& fields, int distance) {
  const Operand first = decoder.vector_result(fields.result, 1);
  const Operand second = decoder.vector_result(fields.sources[0] % 256, 1);
  decoder.reads = decoder.writes;
  return make([=](Wave& wave) {
    Row new_first = wave.vectors[first.index];
    Row new_second = wave.vectors[second.index];
    for (int lane = 0; lane < wave.lanes; ++lane) {
      if ((lane & distance) == 0) {
        std::swap(new_first[lane + distance], new_second[lane]);
      }
    }
    merge(wave.vectors[first.index], new_first, wave.lanes, wave.exec());
    merge(wave.vectors[second.index], new_second, wave.lanes, wave.exec());
  });
}

Decoded decode_half_swap(Decoder& decoder, const Fields& fields) {
  const Operand first = decoder.vector_result(fields.result % 128, 1);
  const Operand second = decoder.vector_result(fields.sources[0] % 128, 1);
  const int first_shift = has_bit(fields.result, 7) ? 16 : 0;
  const int second_shift = has_bit(fields.sources[0], 7) ? 16 : 0;
  decoder.reads = decoder.writes;
  return make([=](Wave& wave) {
    for_each_lane(wave.exec(), [&](int lane) {
      uint32_t& a = wave.vectors[first.index][lane];
      uint32_t& b = wave.vectors[second.index][lane];
      const uint32_t difference = field(a, first_shift, 16) ^ field(b, second_shift, 16);
      a ^= difference << first_shift;
      b ^= difference << second_shift;
    });
  });
}

Decoded decode_one_lane(Decoder& decoder, const Fields& fields) {
  const Operand source = decoder.source(fields.sources[0], Type::u32);
  if (decoder.name == "v_readfirstlane_b32") {
    return make([=, result = decoder.scalar_result(fields.result, 1)](Wave& wave) {
      wave.write(result, wave.read(source, std::countr_zero(wave.exec()) % max_lanes));
    });
  }
  const Operand lane = decoder.source(fields.sources[1], Type::u32);
  if (decoder.name == "v_readlane_b32") {
    return make([=, result = decoder.scalar_result(fields.result, 1)](Wave& wave) {
      wave.write(result, wave.read(source, wave.read(lane) & (wave.lanes - 1)));
    });
  }
  return make([=, result = decoder.vector_result(fields.result, 1)](Wave& wave) {
    wave.vectors[result.index][wave.read(lane) & (wave.lanes - 1)] = wave.read(source);
  });
}

}  // namespace

Decoded decode_cross_lane(Decoder& decoder) {
  const std::string_view name = decoder.name;
  if (decoder.name_has("permute_") || name == "ds_swizzle_b32") {
    return decode_crossbar(decoder);
  }
  decoder.unit = Unit::vector;
  const Fields fields = read_fields(decoder);
  if (name.ends_with("lane_b32")) {
    return decode_one_lane(decoder, fields);
  }
  if (name == "v_swap_b32") {
    return decode_swap(decoder, fields, 0);
  }
  if (name == "v_swap_b16") {
    return decode_half_swap(decoder, fields);
  }
  if (name.ends_with("_swap_b32") && name.starts_with("v_permlane")) {
    return decode_swap(decoder, fields, decoder.name_has("lane16") ? 16 : 32);
  }
  return name.starts_with("v_permlane") ? decode_row_permute(decoder, fields) : nullptr;
}

}  // namespace tw::sim
