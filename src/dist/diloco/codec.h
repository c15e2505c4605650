// The forms in which changes travel.
//
// The parameters lie end to end, cut into blocks that are coded one by one. A block's code has a
// size that is known beforehand, and decodes to the same bits on every machine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "tilewright/diloco.h"

namespace tw::dist {

// A parameter's first axis, by all the others.
struct MatrixShape {
  int64_t rows = 0;
  int64_t columns = 0;
};

struct Block {
  int64_t first = 0;  // element
  MatrixShape shape;
  size_t offset = 0;  // of its code, which is aligned to 4 bytes
  size_t bytes = 0;

  [[nodiscard]] int64_t count() const { return shape.rows * shape.columns; }
};

class Codec {
 public:
  Codec(const tw_diloco_args& args, std::span<const MatrixShape> parameters);

  [[nodiscard]] const std::vector<Block>& blocks() const { return blocks_; }
  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] bool is_exact() const { return form_ == TW_EXCHANGE_F32; }

  // `values`, which are finite, and `code` are the block's own.
  void encode(const Block& block, const float* values, std::byte* code) const;
  void decode(const Block& block, const std::byte* code, float* values) const;

 private:
  void add_block(int64_t first, MatrixShape shape);
  [[nodiscard]] int32_t form_of(const Block& block) const;
  [[nodiscard]] int64_t kept_of(const Block& block) const;

  int32_t form_;
  double top_k_fraction_;
  int rank_;
  std::vector<Block> blocks_;
  size_t bytes_ = 0;
};

// Calls body(block, scratch) on all threads. The scratch has room for the block's elements.
void for_each_block(std::span<const Block> blocks,
                    const std::function<void(const Block&, float*)>& body);

}  // namespace tw::dist
