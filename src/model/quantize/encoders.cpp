// Each block is fitted for the least squared error. Scales are rounded to what the block can store
// before the levels are chosen, so the levels make up for that rounding.
#include "model/quantize/encoders.h"

#include <array>
#include <cstring>

#include "common/blocks.h"
#include "core/error.h"
#include "core/text.h"
#include "model/quantize/fit.h"

namespace tw::model {
namespace {

// Sets the step of a block of one group, and calls put(i, level).
template <int lowest, int highest, class Put>
void fit_block(const float* weights, int starts, F16& step, const Put& put) {
  const Group<32, lowest, highest> group(weights);
  // The plain choice competes too, so no block is worse than with it.
  const F16 plain = narrow<F16>(group.scale_for(lowest));
  const F16 fitted = narrow<F16>(group.fit_scale(lowest - 0.5F, 0.4F, starts));
  const auto error = [&](F16 scale) { return group.squared_error({widen<float>(scale), 0}); };
  step = error(fitted) < error(plain) ? fitted : plain;
  const std::array levels = group.levels({widen<float>(step), 0});
#pragma GCC unroll 32
  for (int i = 0; i < 32; ++i) {
    put(i, levels[i]);
  }
}

void fit(const float* weights, BlockQ40& block) {
  fit_block<-8, 7>(weights, 5, block.step,
                   [&](int i, int level) { block.levels.put(i, level + 8); });
}

void fit(const float* weights, BlockQ50& block) {
  fit_block<-16, 15>(weights, 5, block.step, [&](int i, int level) {
    block.low.put(i, level + 16);
    block.high.put(i, (level + 16) >> 4);
  });
}

// Without -128, which dot products that negate a level cannot take.
void fit(const float* weights, BlockQ80& block) {
  fit_block<-127, 127>(weights, 3, block.step,
                       [&](int i, int level) { block.levels[i] = static_cast<int8_t>(level); });
}

// Three multiples of `step` around `value`.
std::array<int, 3> multiples_near(float value, float step, int lowest, int highest) {
  const auto nearest = static_cast<int>(
      std::lround(std::clamp<float>(value * reciprocal_or_zero(step), lowest, highest)));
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
    {"q4_0", 2, true, encode_blocks<BlockQ40>},
    {"q5_0", 8, true, encode_blocks<BlockQ50>},
    {"q8_0", 7, true, encode_blocks<BlockQ80>},
    {"q4_k", 14, true, encode_blocks<BlockQ4K>},
    {"q6_k", 18, true, encode_blocks<BlockQ6K>},
    {"f16", 1, true, encode_elements<F16>},
    {"bf16", 32, false, encode_elements<BF16>},
    {"f32", 0, false, encode_elements<float>},
}};

}  // namespace

const Encoder& encoder_named(std::string_view name) {
  const auto found = std::ranges::find(encoders, lower_case(name), &Encoder::name);
  if (found == encoders.end()) {
    std::array<std::string_view, encoders.size()> names;
    std::ranges::transform(encoders, names.begin(), &Encoder::name);
    fail(TW_ERROR_ARGUMENT, "the type is {:?}; expected one of {}", name, fmt::join(names, ", "));
  }
  return *found;
}

}  // namespace tw::model
