// The loop for a few rows against columns that are contiguous along K, as a linear layer's are.
// Vectors run along K, so B is read in place and no lane is idle.
#include "cpu/matmul/block.h"

namespace tw::cpu {
namespace {

// Adds the products over `depth` elements from `k` on to the block's sums.
void add_products(const Plan& plan, const Block& block, Words a, int64_t k, int64_t depth,
                  Words sums) {
  const Kernels& kernels = plan.kernels;
  const int64_t words = kernels.words_in(depth);
  std::array<int32_t, max_dot_rows> offsets;
  kernels.pack_rows(rows_of(block.a, block.row, block.rows, block.k + k, depth), a);
  if (kernels.find_offsets != nullptr) {
    kernels.find_offsets(a, block.rows, words, offsets.data());
  }

  const int64_t lines = kernels.sizes.dot_lines;
  // The next tile's lines, or those of a later one if they are too short for memory to answer.
  constexpr int64_t lead_bytes = 4096;
  const int64_t size = info(kernels.dtype).size;
  const int64_t lead_tiles = divide_up(lead_bytes, larger<int64_t>(lines * depth * size, 1));
  const int64_t ahead = lead_tiles * lines * block.b.column_stride * size;
  for (int64_t column = 0; column < block.columns; column += lines) {
    const Tile tile = {.a = a.from(0, 0),
                       .b = {},
                       .offsets = offsets.data(),
                       .earlier = {k == 0 ? nullptr : sums.from(0, column).data, sums.stride},
                       .sums = sums.from(0, column)};
    const Lines b = columns_of(block.b, block.column + column,
                               smaller(lines, block.columns - column), block.k + k, depth);
    kernels.dot[block.rows - 1](tile, b, ahead);
  }
}

}  // namespace

void multiply_dots(const Plan& plan, const Block& block, const Workspace& workspace) {
  const Kernels& kernels = plan.kernels;
  const Words a = {workspace.rows, plan.row_bytes()};
  const Words sums = {workspace.sums, plan.nc * word_bytes};
  const int64_t kc_depth = plan.kc * kernels.group;
  for (int64_t k = 0; k == 0 || k < block.depth; k += kc_depth) {
    add_products(plan, block, a, k, smaller(kc_depth, block.depth - k), sums);
  }
  kernels.finish(block.epilogue, {sums, info(kernels.dtype).sum, block.row, block.column,
                                  block.rows, block.columns});
}

}  // namespace tw::cpu
