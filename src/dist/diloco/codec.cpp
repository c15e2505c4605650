#include "dist/diloco/codec.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <exception>
#include <numeric>

#include "common/formats.h"
#include "cpu/threads.h"
#include "dist/diloco/low_rank.h"

namespace tw::dist {
namespace {

// So that a place in a block fits 16 bits.
constexpr int64_t block_elements = 1 << 16;
// Factors save more on a larger matrix.
constexpr int64_t low_rank_block_elements = 1 << 22;

// A scale in f32, then each element over that scale. So nothing overflows or vanishes.
template <class T>
void encode_scaled(std::span<const float> values, float largest_code, std::byte* code) {
  const auto larger_size = [](float a, float b) { return std::max(std::fabs(a), std::fabs(b)); };
  const float largest = std::reduce(values.begin(), values.end(), 0.0F, larger_size);
  const float scale = std::max(largest / largest_code, FLT_MIN);
  *reinterpret_cast<float*>(code) = scale;
  std::ranges::transform(values, reinterpret_cast<T*>(code + sizeof(float)),
                         [inverse = 1 / scale](float x) { return narrow<T>(x * inverse); });
}

template <class T>
void decode_scaled(const std::byte* code, std::span<float> values) {
  const float scale = *reinterpret_cast<const float*>(code);
  const auto* codes = reinterpret_cast<const T*>(code + sizeof(float));
  std::transform(codes, codes + values.size(), values.begin(),
                 [scale](T x) { return widen<float>(x) * scale; });
}

// The mean size in f32, then a bit for each element that is set if it is negative.
void encode_signs(std::span<const float> values, std::byte* code) {
  auto* bits = reinterpret_cast<uint8_t*>(code + sizeof(float));
  std::fill_n(bits, (values.size() + 7) / 8, 0);
  double total = 0;
  for (size_t index = 0; index < values.size(); ++index) {
    total += std::fabs(values[index]);
    bits[index / 8] |= (values[index] < 0 ? 1U : 0U) << index % 8;
  }
  *reinterpret_cast<float*>(code) = static_cast<float>(total / static_cast<double>(values.size()));
}

void decode_signs(const std::byte* code, std::span<float> values) {
  const uint32_t size = *reinterpret_cast<const uint32_t*>(code);
  const auto* bits = reinterpret_cast<const uint8_t*>(code + sizeof(float));
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] = bit_cast<float>(size | uint32_t{bits[index / 8]} >> index % 8 << 31);
  }
}

struct Kept {
  uint16_t place;
  BF16 value;
};

void encode_top_k(std::span<const float> values, std::span<Kept> kept) {
  // An element's size above its place, so that plain integers order them. The low bits of the size
  // do not travel anyway.
  std::vector<uint32_t> keys(values.size());
  for (uint32_t place = 0; place < values.size(); ++place) {
    keys[place] = (bit_cast<uint32_t>(values[place]) << 1 & 0xffff0000U) | place;
  }
  std::nth_element(keys.begin(), keys.begin() + std::ssize(kept) - 1, keys.end(), std::greater());
  for (size_t index = 0; index < kept.size(); ++index) {
    const auto place = static_cast<uint16_t>(keys[index]);
    kept[index] = {place, narrow<BF16>(values[place])};
  }
}

void decode_top_k(std::span<const Kept> kept, std::span<float> values) {
  std::ranges::fill(values, 0.0F);
  for (const Kept& one : kept) {
    if (one.place < values.size()) {
      values[one.place] = widen<float>(one.value);
    }
  }
}

}  // namespace

Codec::Codec(const tw_diloco_args& args, std::span<const MatrixShape> parameters)
    : form_(args.exchange), top_k_fraction_(args.top_k_fraction), rank_(args.low_rank) {
  int64_t first = 0;
  for (MatrixShape shape : parameters) {
    const bool keeps_rows = form_ == TW_EXCHANGE_LOW_RANK && factors_save(shape, rank_);
    shape = keeps_rows ? shape : MatrixShape{shape.rows * shape.columns, 1};
    const int64_t most_rows =
        keeps_rows ? std::max<int64_t>(low_rank_block_elements / shape.columns, 8 * rank_)
                   : block_elements;
    for (int64_t row = 0; row < shape.rows; row += most_rows) {
      add_block(first + row * shape.columns,
                {std::min(most_rows, shape.rows - row), shape.columns});
    }
    first += shape.rows * shape.columns;
  }
}

void Codec::add_block(int64_t first, MatrixShape shape) {
  Block block = {.first = first, .shape = shape, .offset = bytes_};
  const size_t count = block.count();
  switch (form_of(block)) {
    case TW_EXCHANGE_F16:
      block.bytes = sizeof(float) + count * sizeof(F16);
      break;
    case TW_EXCHANGE_FP8:
      block.bytes = sizeof(float) + count;
      break;
    case TW_EXCHANGE_TOP_K:
      block.bytes = kept_of(block) * sizeof(Kept);
      break;
    case TW_EXCHANGE_LOW_RANK:
      block.bytes = factor_elements(shape, rank_) * sizeof(BF16);
      break;
    case TW_EXCHANGE_SIGN:
      block.bytes = sizeof(float) + (count + 7) / 8;
      break;
    default:
      block.bytes = count * sizeof(float);
  }
  block.bytes = (block.bytes + 3) / 4 * 4;
  bytes_ += block.bytes;
  blocks_.push_back(block);
}

int32_t Codec::form_of(const Block& block) const {
  const bool is_too_thin = form_ == TW_EXCHANGE_LOW_RANK && !factors_save(block.shape, rank_);
  return is_too_thin ? TW_EXCHANGE_F16 : form_;
}

int64_t Codec::kept_of(const Block& block) const {
  return static_cast<int64_t>(std::ceil(top_k_fraction_ * static_cast<double>(block.count())));
}

void Codec::encode(const Block& block, const float* values, std::byte* code) const {
  const std::span all(values, block.count());
  switch (form_of(block)) {
    case TW_EXCHANGE_F16:
      return encode_scaled<F16>(all, 32768, code);
    case TW_EXCHANGE_FP8:
      return encode_scaled<E4M3>(all, 448, code);
    case TW_EXCHANGE_TOP_K:
      return encode_top_k(all, std::span(reinterpret_cast<Kept*>(code), kept_of(block)));
    case TW_EXCHANGE_LOW_RANK:
      return factorise(values, block.shape, rank_, reinterpret_cast<BF16*>(code));
    case TW_EXCHANGE_SIGN:
      return encode_signs(all, code);
    default:
      std::memcpy(code, values, all.size_bytes());
  }
}

void Codec::decode(const Block& block, const std::byte* code, float* values) const {
  const std::span all(values, block.count());
  switch (form_of(block)) {
    case TW_EXCHANGE_F16:
      return decode_scaled<F16>(code, all);
    case TW_EXCHANGE_FP8:
      return decode_scaled<E4M3>(code, all);
    case TW_EXCHANGE_TOP_K:
      return decode_top_k(std::span(reinterpret_cast<const Kept*>(code), kept_of(block)), all);
    case TW_EXCHANGE_LOW_RANK:
      return multiply_factors(reinterpret_cast<const BF16*>(code), block.shape, rank_, values);
    case TW_EXCHANGE_SIGN:
      return decode_signs(code, all);
    default:
      std::memcpy(values, code, all.size_bytes());
  }
}

void for_each_block(std::span<const Block> blocks,
                    const std::function<void(const Block&, float*)>& body) {
  int64_t largest = 0;
  double elements = 0;
  for (const Block& block : blocks) {
    largest = std::max(largest, block.count());
    elements += static_cast<double>(block.count());
  }
  const int workers = cpu::workers_for(elements);
  std::vector<float> scratch(workers * largest);
  std::vector<std::exception_ptr> failures(workers);
  cpu::parallel_for(std::ssize(blocks), workers, [&](int64_t index, int worker) {
    try {
      body(blocks[index], scratch.data() + worker * largest);
    } catch (...) {
      failures[worker] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) {
      std::rethrow_exception(failure);
    }
  }
}

}  // namespace tw::dist
