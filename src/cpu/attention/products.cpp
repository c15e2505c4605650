#include "cpu/attention/products.h"

namespace tw::cpu {
namespace {

// The last two tiles share what is left: a thin one could not hide the instruction's latency.
int64_t next_tile(int64_t left, int64_t most) {
  if (left >= 2 * most) {
    return most;
  }
  return left > most ? (left + 1) / 2 : left;
}

// An error in a score is one in an exponent, so f32 scores are summed in short chains. They are
// shorter for few queries, where they cost little and a matrix-vector product is the yardstick.
int64_t chain_words(const Kernels& kernels, int64_t words, int queries) {
  if (kernels.dtype != DType::f32) {
    return words;
  }
  return divide_up(words, divide_up(words, queries <= 16 ? 16 : 128));
}

}  // namespace

int64_t count_steps(const Kernels& kernels, const Product& product) {
  const int64_t vectors = kernels.vectors_in(product.columns);
  const int64_t panels = divide_up(vectors, kernels.vectors_in(kernels.sizes.nr));
  const int64_t height = kernels.sizes.mr[divide_up(vectors, panels) - 1];
  return panels * divide_up(product.rows, height) * product.words;
}

void multiply(const Kernels& kernels, const Product& product, Prefetcher& ahead) {
  const BlockSizes& sizes = kernels.sizes;
  const int64_t vectors = kernels.vectors_in(product.columns);
  const int64_t widest = kernels.vectors_in(sizes.nr);
  Tile tile = {.a = {}, .b = {}, .words = product.words, .earlier = {}, .sums = {}};
  for (int64_t vector = 0, width = 0; vector < vectors; vector += width) {
    width = next_tile(vectors - vector, widest);
    tile.b = product.b.from(0, vector * sizes.lanes);
    for (int64_t row = 0, height = 0; row < product.rows; row += height) {
      height = next_tile(product.rows - row, sizes.mr[width - 1]);
      tile.a = product.a.from(row, 0);
      tile.sums = product.sums.from(row, vector * sizes.lanes);
      tile.earlier = {product.adds ? tile.sums.data : nullptr, tile.sums.stride};
      kernels.multiply[width - 1][height - 1](tile, ahead);
    }
  }
}

KeyColumns::KeyColumns(const Kernels& kernels, int size, const Extent& extent, Arena& arena)
    : kernels_(kernels),
      words_(kernels.words_in(size)),
      chain_(chain_words(kernels, words_, extent.queries)),
      panel_(arena.take_words(words_, extent.keys_in_block())) {}

void KeyColumns::pack(const KeyRows& from, const Runs& runs) const {
  for (const Run& run : runs) {
    from.for_each_piece(run, block_keys, [&](const Lines& lines, int key) {
      kernels_.pack_panel(lines, panel_.from(0, key % block_keys));
    });
  }
}

void KeyColumns::multiply(ConstWords a, int rows, const Runs& runs, Words scores,
                          Prefetcher& ahead) const {
  for (const Run& run : runs) {
    for (int64_t word = 0; word < words_; word += chain_) {
      const Product product = {.a = a.from(0, word),
                               .b = panel_.from(word, run.key % block_keys),
                               .rows = rows,
                               .columns = run.keys,
                               .words = smaller(chain_, words_ - word),
                               .sums = scores.from(0, run.column),
                               .adds = word > 0};
      cpu::multiply(kernels_, product, ahead);
    }
  }
}

KeyDepth::KeyDepth(const Kernels& kernels, int size, const Extent& extent, Arena& arena)
    : kernels_(kernels),
      size_(size),
      panel_(arena.take_words(kernels.words_in(extent.keys_in_block()), size)) {}

void KeyDepth::pack(const KeyRows& from, const Runs& runs) const {
  for (const Run& run : runs) {
    from.for_each_piece(run, block_keys, [&](const Lines& lines, int key) {
      kernels_.pack_panel(transposed(lines), panel_.from(kernels_.words_in(key % block_keys), 0));
    });
  }
}

void KeyDepth::multiply(ConstWords weights, int rows, const Runs& runs, Words sums,
                        Prefetcher& ahead) const {
  for (const Run& run : runs) {
    const ConstWords a = weights.from(0, kernels_.words_in(run.column));
    const Words b = panel_.from(kernels_.words_in(run.key % block_keys), 0);
    cpu::multiply(kernels_, {a, b, rows, size_, kernels_.words_in(run.keys), sums, true}, ahead);
  }
}

}  // namespace tw::cpu
