#include "tune/random_weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <string_view>

#include "common/blocks.h"
#include "tune/random.h"
#include "tune/resources.h"

namespace tw::tune {
namespace {

// From 0.75 to 1.25.
float near_one(Random& random) {
  return 0.75F + static_cast<float>(random.bits() >> 48) * 0x1p-17F;
}

// Blocks with an offset have levels from 0 up, which it brings to about a mean of 0.
template <class Block>
float middle_level() {
  std::array<uint8_t, sizeof(Block)> ones = {};
  ones.fill(0xff);
  return static_cast<float>(std::bit_cast<Block>(ones).level(0)) / 2;
}

// Any bytes are valid levels and multiples. Only the steps need care.
template <class Block>
Block random_block(float step, Random& random) {
  std::array<uint64_t, (sizeof(Block) + 7) / 8> words = {};
  std::ranges::generate(words, [&] { return random.bits(); });
  Block block;
  std::memcpy(&block, words.data(), sizeof(block));
  if constexpr (requires { block.exponent; }) {
    block.exponent = static_cast<uint8_t>(std::clamp(std::ilogb(step) + 128, 0, 250));
  } else if constexpr (requires { block.lowest; }) {
    block.step = narrow<F16>(step);
    block.lowest = narrow<F16>(-step * middle_level<Block>() * near_one(random));
  } else if constexpr (requires { block.offset_step; }) {
    block.step = narrow<F16>(step);
    block.offset_step = narrow<F16>(step * middle_level<Block>() * near_one(random));
  } else {
    block.step = narrow<F16>(random.one_in(2) ? step : -step);
  }
  return block;
}

// The deviation of the weights under a step of 1.
template <class Block>
double unit_deviation(const WeightType& type) {
  constexpr int count = 1024 / Block::size;
  Random random(0);
  std::array<Block, count> blocks;
  std::ranges::generate(blocks, [&] { return random_block<Block>(1, random); });
  std::array<float, 1024> weights = {};
  type.decode(reinterpret_cast<const char*>(blocks.data()), count, weights.data());
  double squares = 0;
  for (const double weight : weights) {
    squares += weight * weight;
  }
  return std::sqrt(squares / weights.size());
}

template <class Block>
void fill_blocks(const WeightType& type, WeightSizes sizes, Random random, std::span<char> bytes) {
  const auto usual_step = static_cast<float>(sizes.deviation / unit_deviation<Block>(type));
  for (size_t at = 0; at < bytes.size(); at += sizeof(Block)) {
    const auto octave = static_cast<int>(random.between(-sizes.octaves, sizes.octaves));
    const auto block =
        random_block<Block>(std::ldexp(usual_step * near_one(random), octave), random);
    std::memcpy(&bytes[at], &block, sizeof(block));
  }
}

template <class Element>
void fill_elements(const WeightType& /*type*/, WeightSizes sizes, Random random,
                   std::span<char> bytes) {
  const auto deviation = static_cast<float>(sizes.deviation);
  for (size_t at = 0; at < bytes.size(); at += sizeof(Element)) {
    const auto element = narrow<Element>(deviation * random.normal());
    std::memcpy(&bytes[at], &element, sizeof(element));
  }
}

auto* filler_of(const WeightType& type) {
  static const std::map<std::string_view, decltype(&fill_elements<float>)> fillers = {
      {"f32", fill_elements<float>},       {"f16", fill_elements<F16>},
      {"bf16", fill_elements<BF16>},       {"q4_0", fill_blocks<BlockQ40>},
      {"q4_1", fill_blocks<BlockQ41>},     {"q5_0", fill_blocks<BlockQ50>},
      {"q5_1", fill_blocks<BlockQ51>},     {"q8_0", fill_blocks<BlockQ80>},
      {"q2_k", fill_blocks<BlockQ2K>},     {"q3_k", fill_blocks<BlockQ3K>},
      {"q4_k", fill_blocks<BlockQ4K>},     {"q5_k", fill_blocks<BlockQ5K>},
      {"q6_k", fill_blocks<BlockQ6K>},     {"iq4_nl", fill_blocks<BlockIQ4NL>},
      {"iq4_xs", fill_blocks<BlockIQ4XS>}, {"mxfp4", fill_blocks<BlockMXFP4>}};
  return fillers.at(type.name);
}

}  // namespace

RandomWeights::RandomWeights(const WeightType& type, int64_t n, int64_t k, WeightSizes sizes,
                             uint64_t seed)
    : type_(&type), n_(n), k_(k), bytes_(n * type.bytes_of(k)) {
  filler_of(type)(type, sizes, Random(Random(seed).bits()), bytes_);
}

std::span<char> RandomWeights::row(int64_t index) {
  return std::span(bytes_).subspan(index * type_->bytes_of(k_), type_->bytes_of(k_));
}

std::vector<float> RandomWeights::decoded_row(int64_t index) const {
  std::vector<float> weights(k_);
  type_->decode(&bytes_[index * type_->bytes_of(k_)], k_ / type_->block_size, weights.data());
  return weights;
}

Weights RandomWeights::pack(const tw_context& context) const {
  const tw_pack_weights_args args = {sizeof(args), type_->name, n_, k_, bytes_.data(), nullptr};
  tw_weights* weights = nullptr;
  require_ok(tw_pack_weights(&context, &args, &weights));
  return Weights(weights);
}

}  // namespace tw::tune
