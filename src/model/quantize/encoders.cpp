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
#include "model/quantize/step_fit.h"

namespace tw::model {
namespace {

using Levels = std::array<int, 32>;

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

template <class Block, int lowest, int highest, int starts>
void encode_small_blocks(const float* weights, int64_t count, char* blocks) {
  using Fit = StepFit<lowest, highest>;
  for (int64_t first = 0; first < count; first += Fit::blocks) {
    const auto fitted = static_cast<int>(std::min<int64_t>(Fit::blocks, count - first));
    const std::array steps = Fit(weights + first * Fit::size, fitted).steps(starts);
    for (int64_t index = first; index < first + fitted; ++index) {
      Block block = {};
      block.step = steps[index - first];
      const Group<Fit::size, lowest, highest> group(weights + index * Fit::size);
      put_levels(group.levels({block.scale(0), 0}), block);
      std::memcpy(blocks + index * sizeof(block), &block, sizeof(block));
    }
  }
}

template <class Block, int lowest, int highest>
void encode_by_peak(const float* weights, int64_t count, char* blocks) {
  for (int64_t index = 0; index < count; ++index) {
    const std::span values(weights + index * Block::size, Block::size);
    const auto magnitude = [](float value) { return std::fabs(value); };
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

// Three multiples of `step` around `value`.
std::array<int, 3> multiples_near(float value, float step, int lowest, int highest) {
  const auto nearest = static_cast<int>(
      std::lround(std::clamp<float>(value * finite_reciprocal(step), lowest, highest)));
  return {nearest, std::max(nearest - 1, lowest), std::min(nearest + 1, highest)};
}

void fit(const float* weights, BlockQ6K& block) {
  using Sixteen = Group<16, -32, 31>;
  std::array<float, 16> scales = {};
  for (int g = 0; g < 16; ++g) {
    scales[g] = Sixteen(weights + 16 * g).fit_scale(-32.5F, 0.5F, 10);
  }
  block.step = narrow<F16>(extreme_of(scales.data(), 16) / -128);
  const float step = widen<float>(block.step);
  for (int g = 0; g < 16; ++g) {
    const Sixteen group(weights + 16 * g);
    float least = INFINITY;
    for (const int multiple : multiples_near(scales[g], step, -128, 127)) {
      if (const float error = group.squared_error({step * multiple, 0}); error < least) {
        least = error;
        block.scales[g] = static_cast<int8_t>(multiple);
      }
    }
    const std::array levels = group.levels({block.scale(g), 0});
    for (int i = 0; i < 16; ++i) {
      const int level = levels[i] + 32;
      block.low.put(16 * g + i, level);
      block.high.put(16 * g + i, level >> 4);
    }
  }
}

void fit(const float* weights, BlockQ4K& block) {
  using ThirtyTwo = Group<32, 0, 15>;
  std::array<Line, 8> lines;
  for (int g = 0; g < 8; ++g) {
    lines[g] = ThirtyTwo(weights + 32 * g).fit_line();
  }
  block.step = narrow<F16>(std::ranges::max(lines, {}, &Line::scale).scale / 63);
  block.offset_step = narrow<F16>(std::ranges::min(lines, {}, &Line::offset).offset / -63);
  const Line steps = {widen<float>(block.step), -widen<float>(block.offset_step)};
  for (int g = 0; g < 8; ++g) {
    const ThirtyTwo group(weights + 32 * g);
    float least = INFINITY;
    std::pair<int, int> best;
    for (const int scale : multiples_near(lines[g].scale, steps.scale, 0, 63)) {
      for (const int offset : multiples_near(lines[g].offset, steps.offset, 0, 63)) {
        const float error = group.squared_error({steps.scale * scale, steps.offset * offset});
        if (error < least) {
          least = error;
          best = {scale, offset};
        }
      }
    }
    block.multiples.put(GroupMultiples::of_scale, g, best.first);
    block.multiples.put(GroupMultiples::of_offset, g, best.second);
    const std::array levels = group.levels({block.scale(g), block.offset(g)});
    for (int i = 0; i < 32; ++i) {
      block.levels.put(32 * g + i, levels[i]);
    }
  }
}

template <class Block>
void encode_blocks(const float* weights, int64_t count, char* blocks) {
  for (int64_t index = 0; index < count; ++index) {
    Block block = {};
    fit(weights + index * Block::size, block);
    std::memcpy(blocks + index * sizeof(block), &block, sizeof(block));
  }
}

template <class Element>
void encode_elements(const float* weights, int64_t count, char* elements) {
  for (int64_t index = 0; index < count; ++index) {
    const auto element = narrow<Element>(weights[index]);
    std::memcpy(elements + index * sizeof(element), &element, sizeof(element));
  }
}

constexpr std::array<Encoder, 8> encoders = {{
    {"q4_0", 2, true, on_widest_vectors<encode_small_blocks<BlockQ40, -8, 7, 5>>},
    {"q5_0", 8, true, on_widest_vectors<encode_small_blocks<BlockQ50, -16, 15, 5>>},
    // Without -128, which dot products that negate a level cannot take.
    {"q8_0", 7, true, on_widest_vectors<encode_small_blocks<BlockQ80, -127, 127, 3>>},
    {"q4_k", 14, true, encode_blocks<BlockQ4K>},
    {"q6_k", 18, true, encode_blocks<BlockQ6K>},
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
