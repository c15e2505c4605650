#include "core/weight_type.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.h"
#include "core/text.h"

namespace tw {
namespace {

template <class Element>
void decode_elements(const char* elements, int64_t count, float* out) {
  for (int64_t index = 0; index < count; ++index) {
    Element element;
    std::memcpy(&element, elements + index * sizeof(element), sizeof(element));
    out[index] = widen<float>(element);
  }
}

template <class Block>
void decode_blocks(const char* blocks, int64_t count, float* out) {
  for (int64_t index = 0; index < count; ++index, out += Block::size) {
    Block block;
    std::memcpy(&block, blocks + index * sizeof(block), sizeof(block));
    for (int group = 0; group < Block::size / Block::group; ++group) {
      const float scale = block.scale(group);
      const float offset = block.offset(group);
#pragma GCC unroll 32
      for (int member = 0; member < Block::group; ++member) {
        const int i = group * Block::group + member;
        out[i] = scale * block.level(i) + offset;
      }
    }
  }
}

template <class Element>
constexpr WeightType plain(uint32_t id, const char* name, const char* source_name) {
  return {
      id, name, source_name, 1, sizeof(Element), decode_elements<Element>, summary_of<Element>()};
}

template <class Block>
constexpr WeightType blocked(uint32_t id, const char* name, const char* source_name) {
  return {
      id, name, source_name, Block::size, sizeof(Block), decode_blocks<Block>, summary_of<Block>()};
}

constexpr std::array types = {
    plain<float>(0, "f32", "float"),
    plain<F16>(1, "f16", "F16"),
    plain<BF16>(30, "bf16", "BF16"),
    blocked<BlockQ40>(2, "q4_0", "BlockQ40"),
    blocked<BlockQ41>(3, "q4_1", "BlockQ41"),
    blocked<BlockQ50>(6, "q5_0", "BlockQ50"),
    blocked<BlockQ51>(7, "q5_1", "BlockQ51"),
    blocked<BlockQ80>(8, "q8_0", "BlockQ80"),
    blocked<BlockQ2K>(10, "q2_k", "BlockQ2K"),
    blocked<BlockQ3K>(11, "q3_k", "BlockQ3K"),
    blocked<BlockQ4K>(12, "q4_k", "BlockQ4K"),
    blocked<BlockQ5K>(13, "q5_k", "BlockQ5K"),
    blocked<BlockQ6K>(14, "q6_k", "BlockQ6K"),
    blocked<BlockIQ4NL>(20, "iq4_nl", "BlockIQ4NL"),
    blocked<BlockIQ4XS>(23, "iq4_xs", "BlockIQ4XS"),
    blocked<BlockMXFP4>(39, "mxfp4", "BlockMXFP4"),
};

constexpr auto type_names = [] {
  std::array<const char*, types.size()> names = {};
  std::ranges::transform(types, names.begin(), &WeightType::name);
  return names;
}();

}  // namespace

std::span<const char* const> weight_type_names() {
  return type_names;
}

const WeightType& weight_type_of(uint32_t id, std::string_view tensor) {
  const auto found = std::ranges::find(types, id, &WeightType::id);
  if (found == types.end()) {
    fail(TW_ERROR_FORMAT, "tensor {:?} has the unknown type {}; expected one of {}", tensor, id,
         fmt::join(type_names, ", "));
  }
  return *found;
}

const WeightType& weight_type_named(std::string_view name) {
  const auto found = std::ranges::find(types, lower_case(name), &WeightType::name);
  if (found == types.end()) {
    fail(TW_ERROR_ARGUMENT, "the type is {:?}; expected one of {}", name,
         fmt::join(type_names, ", "));
  }
  return *found;
}

}  // namespace tw
