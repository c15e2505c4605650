// gfx950's v_cvt_scalef32: between f32, f16 or bf16 and floats of 8, 6 or 4 bits times a power of
// two. The mnemonic says all: v_cvt_scalef32_[sr_][pk_ | pk32_ | 2xpk16_]TO_FROM.
#include <algorithm>
#include <cfloat>
#include <optional>

#include "isa/decoder.h"
#include "machine/wave.h"

namespace tw::sim {
namespace {

// Null for f32.
using Format = const SmallFloat*;

int bits_of(Format format) {
  return format == nullptr ? 32 : format->bits();
}

Format format_named(std::string_view name) {
  using Named = std::pair<std::string_view, Format>;
  static constexpr Named formats[] = {
      {"f16", &f16_format},  {"bf16", &bf16_format}, {"fp8", &e4m3_format}, {"bf8", &e5m2_format},
      {"fp6", &e2m3_format}, {"bf6", &e3m2_format},  {"fp4", &e2m1_format}};
  const Named* found = std::ranges::find(formats, name, &Named::first);
  return found == std::end(formats) ? nullptr : found->second;
}

// Elements that follow each other, from this bit of the first register on.
struct Packed {
  Operand operand;
  int first_bit = 0;
  bool is_absolute = false;
  bool is_negated = false;
};

struct ScaledConversion {
  static constexpr int most_elements = 32;

  Format from;
  Format to;
  int count;
  std::vector<Packed> sources;  // two take turns
  std::optional<Operand> seed;
  Operand scale;
  Packed result;

  void operator()(Wave& wave) const {
    for_each_lane(wave.exec(), [&](int lane) {
      const double factor = from_e8m0(wave.read(scale, lane) >> 23);
      uint32_t random = seed ? wave.read(*seed, lane) : 0;
      std::array<uint32_t, most_elements> converted = {};
      for (int index = 0; index < count; ++index, random = next_random(random)) {
        const double value = element(wave, lane, index);
        converted[index] = bits_of(to) > bits_of(from) ? widen(value * factor)
                                                       : narrow(wave, value / factor, random);
      }
      for (int index = 0; index < count; ++index) {
        store(wave, lane, index, converted[index]);
      }
    });
  }

  [[nodiscard]] float element(const Wave& wave, int lane, int index) const {
    const Packed& source = sources[index % sources.size()];
    const int bit = source.first_bit + index / static_cast<int>(sources.size()) * bits_of(from);
    const Operand& operand = source.operand;
    const uint64_t words = operand.is_vector()
                               ? read_lane<uint64_t>(&wave.vectors[operand.index + bit / 32], lane)
                               : wave.read(operand);
    const uint32_t bits = field(words, bit % 32, bits_of(from));
    float value = from == nullptr ? bit_cast<float>(bits) : from->decode(bits);
    value =
        from == nullptr && !has_bit(wave.mode, mode::subnormals) ? flush_subnormal(value) : value;
    value = source.is_absolute ? std::fabs(value) : value;
    return source.is_negated ? -value : value;
  }

  [[nodiscard]] uint32_t widen(double value) const {
    const auto single = static_cast<float>(value);
    return to == nullptr ? bit_cast<uint32_t>(single) : to->encode(single, Rounding::nearest);
  }

  [[nodiscard]] uint32_t narrow(const Wave& wave, double value, uint32_t random) const {
    // What is finite must stay so, to saturate.
    const auto single = static_cast<float>(
        std::isinf(value) ? value : std::clamp<double>(value, -FLT_MAX, FLT_MAX));
    const bool saturates = has_bit(wave.mode, mode::saturates_f16);
    return seed ? to->encode_stochastically(single, random, saturates)
                : to->encode(single, Rounding::nearest, saturates);
  }

  // The other bits of the registers stay.
  void store(Wave& wave, int lane, int index, uint64_t bits) const {
    const int bit = result.first_bit + index * bits_of(to);
    Row* rows = &wave.vectors[result.operand.index + bit / 32];
    const uint64_t mask = low_bits<uint64_t>(bits_of(to)) << bit % 32;
    write_lane(rows, lane, (read_lane<uint64_t>(rows, lane) & ~mask) | bits << bit % 32);
  }
};

Packed decode_source(Decoder& decoder, int position, Format format, int count) {
  const int bits = count * bits_of(format);
  const uint32_t code = decoder.bits(32 + 9 * position, 9);
  Packed source = {.operand = bits > 32 ? decoder.vector_source(code % 256, bits / 32)
                                        : decoder.source(code, Type::f32)};
  if (bits < 32) {
    source.first_bit = bits * static_cast<int>(decoder.bits(11, bits == 8 ? 2 : 1));
  }
  if (bits_of(format) >= 16) {
    source.is_absolute = decoder.bit(8 + position);
    source.is_negated = decoder.bit(61 + position);
  }
  if (count > 1 && (source.is_absolute || source.is_negated)) {
    stop("{} with abs or neg is not simulated", decoder.name);
  }
  if (bits_of(format) == 16 && source.operand.value != 0) {
    stop("{} with a constant other than 0 is not simulated", decoder.name);
  }
  return source;
}

Packed decode_result(Decoder& decoder, int bits) {
  Packed result = {.operand = decoder.vector_result(decoder.bits(0, 8), (bits + 31) / 32)};
  if (bits < 32) {
    result.first_bit =
        bits * static_cast<int>(bits == 8 ? decoder.bits(13, 2) : decoder.bits(14, 1));
  }
  return result;
}

}  // namespace

Decoded decode_scaled_conversion(Decoder& decoder) {
  if (!decoder.name.starts_with("v_cvt_scalef32_")) {
    return nullptr;
  }
  decoder.unit = Unit::vector;
  const size_t last = decoder.name.rfind('_');
  const std::string_view rest = decoder.name.substr(0, last);
  ScaledConversion plan = {};
  plan.from = format_named(decoder.name.substr(last + 1));
  plan.to = format_named(rest.substr(rest.rfind('_') + 1));
  plan.count = decoder.name_has("_pk_") ? 2 : decoder.name_has("pk") ? 32 : 1;
  const bool is_stochastic = decoder.name_has("_sr_");
  const int source_count = plan.from == nullptr && !is_stochastic ? 2 : 1;
  int position = 0;
  while (position < source_count) {
    plan.sources.push_back(
        decode_source(decoder, position++, plan.from, plan.count / source_count));
  }
  if (is_stochastic) {
    plan.seed = decoder.source(decoder.bits(32 + 9 * position++, 9), Type::u32);
  }
  plan.scale = decoder.source(decoder.bits(32 + 9 * position, 9), Type::f32);
  plan.result = decode_result(decoder, plan.count * bits_of(plan.to));
  return make(std::move(plan));
}

}  // namespace tw::sim
