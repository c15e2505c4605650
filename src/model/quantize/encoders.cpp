// Each block is fitted for the least squared error. Scales are rounded to what the block can store
// before the levels are chosen, so the levels make up for that rounding.
#include "model/quantize/encoders.h"

#include <array>
#include <atomic>
#include <cstring>

#include "common/blocks.h"
#include "core/error.h"
#include "core/text.h"
#include "cpu/isa/architecture.h"
#include "cpu/threads.h"
#include "model/quantize/fit.h"

namespace tw::model {
namespace {

using Levels = std::array<int, 32>;

constexpr auto magnitude = [](float value) { return std::fabs(value); };

// Fields `first` on, which have the same place in neighbouring bytes, get code(level).
template <class Packed, size_t size, class Code>
void put_group(Packed& fields, int first, const std::array<int, size>& levels, const Code& code) {
  uint8_t* bytes = &fields.bytes[fields.byte_of(first)];
  const int shift = fields.shift_of(first);
#pragma omp simd
  for (size_t i = 0; i < size; ++i) {
    bytes[i] |= (code(levels[i]) & fields.mask) << shift;
  }
}

void put_levels(const Levels& levels, BlockQ40& block) {
  for (int i = 0; i < 16; ++i) {
    block.levels.bytes[i] = static_cast<uint8_t>((levels[i] + 8) | (levels[i + 16] + 8) << 4);
  }
}

void put_levels(const Levels& levels, BlockQ50& block) {
#pragma GCC unroll 32
  for (int i = 0; i < 32; ++i) {
    block.low.put(i, levels[i] + 16);
    block.high.put(i, (levels[i] + 16) >> 4);
  }
}

void put_levels(const Levels& levels, BlockQ80& block) {
  std::ranges::transform(levels, block.levels,
                         [](int level) { return static_cast<int8_t>(level); });
}

Lines rounded_to_f16(Lines lines) {
  for (float& scale : lines.scales) {
    scale = widen<float>(narrow<F16>(scale));
  }
  return lines;
}

// Each fit() takes as many blocks as have a group for each lane, or fewer.
template <int lowest, int highest, int starts, class Block>
void fit_steps(const float* weights, std::span<Block> blocks) {
  const Groups<Block::size, lowest, highest> groups(weights, static_cast<int>(blocks.size()));
  const Lanes extremes = groups.extremes();
  // The plain choice competes too, so no block is worse than with it.
  Lines plain;
  for_each_lane([&](int lane) { plain.scales[lane] = extremes[lane] / lowest; });
  BestLines best;
  for (const Lines& exact : {plain, groups.fit_scales(extremes, lowest - 0.5F, 0.4F, starts)}) {
    const Lines stored = rounded_to_f16(exact);
    best.offer(stored, groups.squared_errors(stored));
  }
  for (int lane = 0; Block & block : blocks) {
    const float step = best.lines().scales[lane];
    block.step = narrow<F16>(step);
    put_levels(groups.levels(lane++, step), block);
  }
}

void fit(const float* weights, std::span<BlockQ40> blocks) {
  fit_steps<-8, 7, 5>(weights, blocks);
}

void fit(const float* weights, std::span<BlockQ50> blocks) {
  fit_steps<-16, 15, 5>(weights, blocks);
}

// Without -128, which dot products that negate a level cannot take.
void fit(const float* weights, std::span<BlockQ80> blocks) {
  fit_steps<-127, 127, 3>(weights, blocks);
}

// The whole multiples of `steps` that are nearest to `exact`, and then moved by `scale_change` and
// `offset_change`.
template <int lowest, int highest>
Lines multiples_near(const Lines& exact, const Lines& steps, int scale_change, int offset_change) {
  const auto near = [](float value, float step, int change) {
    const float nearest = nearest_level<lowest, highest>(value * finite_reciprocal(step));
    return nearest_level<lowest, highest>(nearest + static_cast<float>(change));
  };
  Lines multiples;
  for_each_lane([&](int lane) {
    multiples.scales[lane] = near(exact.scales[lane], steps.scales[lane], scale_change);
    multiples.offsets[lane] = near(exact.offsets[lane], steps.offsets[lane], offset_change);
  });
  return multiples;
}

// Of those near `exact`, the multiples with which the groups have the least error.
template <int lowest, int highest, class Fitted>
Lines best_multiples(const Fitted& groups, const Lines& exact, const Lines& steps,
                     std::initializer_list<int> offset_changes) {
  BestLines best;
  for (const int scale_change : {0, -1, 1}) {
    for (const int offset_change : offset_changes) {
      const Lines multiples =
          multiples_near<lowest, highest>(exact, steps, scale_change, offset_change);
      Lines lines;
      for_each_lane([&](int lane) {
        lines.scales[lane] = steps.scales[lane] * multiples.scales[lane];
        lines.offsets[lane] = steps.offsets[lane] * multiples.offsets[lane];
      });
      best.offer(multiples, groups.squared_errors(lines));
    }
  }
  return best.lines();
}

void fit(const float* weights, std::span<BlockQ6K> blocks) {
  BlockQ6K& block = blocks[0];
  const Groups<16, -32, 31> groups(weights, lane_count);
  const Lines exact = groups.fit_scales(groups.extremes(), -32.5F, 0.5F, 10);
  block.step = narrow<F16>(std::ranges::max(exact.scales, {}, magnitude) / -128);
  Lines steps;
  steps.scales.fill(widen<float>(block.step));
  const Lines multiples = best_multiples<-128, 127>(groups, exact, steps, {0});
#pragma GCC unroll 16
  for (int g = 0; g < 16; ++g) {
    block.scales[g] = static_cast<int8_t>(multiples.scales[g]);
    const std::array levels = groups.levels(g, block.scale(g));
    put_group(block.low, 16 * g, levels, [](int level) { return level + 32; });
    put_group(block.high, 16 * g, levels, [](int level) { return (level + 32) >> 4; });
  }
}

void fit(const float* weights, std::span<BlockQ4K> blocks) {
  const Groups<32, 0, 15> groups(weights, 8 * static_cast<int>(blocks.size()));
  const Lines exact = groups.fit_lines();
  Lines steps;
  for (int first = 0; BlockQ4K & block : blocks) {
    block.step = narrow<F16>(std::ranges::max(std::span(&exact.scales[first], 8)) / 63);
    block.offset_step = narrow<F16>(std::ranges::min(std::span(&exact.offsets[first], 8)) / -63);
    std::fill_n(&steps.scales[first], 8, widen<float>(block.step));
    std::fill_n(&steps.offsets[first], 8, -widen<float>(block.offset_step));
    first += 8;
  }
  const Lines multiples = best_multiples<0, 63>(groups, exact, steps, {0, -1, 1});
  for (int lane = 0; BlockQ4K & block : blocks) {
    for (int g = 0; g < 8; ++g, ++lane) {
      block.multiples.put(GroupMultiples::of_scale, g, static_cast<int>(multiples.scales[lane]));
      block.multiples.put(GroupMultiples::of_offset, g, static_cast<int>(multiples.offsets[lane]));
      const std::array levels = groups.levels(lane, block.scale(g), block.offset(g));
      put_group(block.levels, 32 * g, levels, std::identity());
    }
  }
}

template <class Block>
void encode_blocks(const float* weights, int64_t count, char* to) {
  constexpr int64_t at_once = lane_count * Block::group / Block::size;
  for (int64_t first = 0; first < count; first += at_once) {
    std::array<Block, at_once> room = {};
    const std::span<Block> blocks(room.data(), std::min(at_once, count - first));
    fit(weights + first * Block::size, blocks);
    std::memcpy(to + first * sizeof(Block), blocks.data(), blocks.size_bytes());
  }
}

template <class Block, int lowest, int highest>
void encode_by_peak(const float* weights, int64_t count, char* blocks) {
  for (int64_t index = 0; index < count; ++index) {
    const std::span values(weights + index * Block::size, Block::size);
    const float peak = std::fabs(std::ranges::max(values, {}, magnitude));
    Block block = {};
    block.step = narrow<F16>(peak / -lowest);
    const float inverse = peak < 0x1p-100F ? 0 : -lowest / peak;
    Levels levels;
    std::ranges::transform(values, levels.begin(), [&](float value) {
      return std::clamp(static_cast<int>(std::round(value * inverse)), lowest, highest);
    });
    put_levels(levels, block);
    std::memcpy(blocks + index * sizeof(block), &block, sizeof(block));
  }
}

using Encode = decltype(Encoder::encode);

#ifdef TW_AVX512
template <Encode encode>
[[gnu::target("avx2"), gnu::flatten]] void on_avx2(const float* weights, int64_t count,
                                                   char* blocks) {
  encode(weights, count, blocks);
}

template <Encode encode>
[[gnu::target("avx512bw"), gnu::flatten]] void on_avx512(const float* weights, int64_t count,
                                                         char* blocks) {
  encode(weights, count, blocks);
}
#endif

// For an encoder that adds nothing up across lanes, and so gives the same bytes at any width.
template <Encode encode>
void on_widest_vectors(const float* weights, int64_t count, char* blocks) {
  Encode widest = encode;
#ifdef TW_AVX512
  widest = cpu::has_avx2() ? on_avx2<encode> : widest;
  widest = cpu::has_avx512() ? on_avx512<encode> : widest;
#endif
  widest(weights, count, blocks);
}

template <class Element>
void encode_elements(const float* weights, int64_t count, char* elements) {
  for (int64_t index = 0; index < count; ++index) {
    const auto element = narrow<Element>(weights[index]);
    std::memcpy(elements + index * sizeof(element), &element, sizeof(element));
  }
}

constexpr std::array<Encoder, 8> encoders = {{
    {"q4_0", 2, true, on_widest_vectors<encode_blocks<BlockQ40>>},
    {"q5_0", 8, true, on_widest_vectors<encode_blocks<BlockQ50>>},
    {"q8_0", 7, true, on_widest_vectors<encode_blocks<BlockQ80>>},
    {"q4_k", 14, true, on_widest_vectors<encode_blocks<BlockQ4K>>},
    {"q6_k", 18, true, on_widest_vectors<encode_blocks<BlockQ6K>>},
    {"f16", 1, true, encode_elements<F16>},
    {"bf16", 32, false, encode_elements<BF16>},
    {"f32", 0, false, encode_elements<float>},
}};

constexpr std::array<Encoder, 2> peak_encoders = {{
    {"q4_0", 2, true, encode_by_peak<BlockQ40, -8, 7>},
    {"q8_0", 7, true, encode_by_peak<BlockQ80, -127, 127>},
}};

template <size_t count>
const Encoder& find_encoder(const std::array<Encoder, count>& choices, std::string_view name) {
  const auto found = std::ranges::find(choices, lower_case(name), &Encoder::name);
  if (found == choices.end()) {
    std::array<std::string_view, count> names;
    std::ranges::transform(choices, names.begin(), &Encoder::name);
    fail(TW_ERROR_ARGUMENT, "the type is {:?}; expected one of {}", name, fmt::join(names, ", "));
  }
  return *found;
}

// In weights, and whole blocks of any type: what a thread takes.
constexpr int64_t piece_size = 1 << 12;

bool has_f16_range(std::span<const float> weights) {
  int outside = 0;
  for (const float weight : weights) {
    outside += std::fabs(weight) <= largest_f16 ? 0 : 1;
  }
  return outside == 0;
}

}  // namespace

bool encode_in_parallel(const Encoder& encoder, int64_t count, const ReadWeights& read,
                        char* blocks) {
  const WeightType& type = encoder.type();
  std::atomic<bool> fits = true;
  const auto encode_piece = [&](int64_t index, int /*worker*/) {
    std::array<float, piece_size> buffer;
    const int64_t start = index * piece_size;
    const std::span weights(buffer.data(), std::min(piece_size, count - start));
    read(start, weights);
    if (encoder.has_f16_range && !has_f16_range(weights)) {
      fits = false;
      return;
    }
    encoder.encode(weights.data(), std::ssize(weights) / type.block_size,
                   blocks + type.bytes_of(start));
  };
  cpu::parallel_for((count + piece_size - 1) / piece_size,
                    cpu::workers_for(10.0 * static_cast<double>(count)), encode_piece);
  return fits;
}

const Encoder& encoder_named(std::string_view name) {
  return find_encoder(encoders, name);
}

const Encoder& peak_encoder_named(std::string_view name) {
  return find_encoder(peak_encoders, name);
}

}  // namespace tw::model
