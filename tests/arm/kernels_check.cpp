// Checks each NEON micro-kernel that this core can run, and prints their names.
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>
#include <set>
#include <vector>

#include "cpu/isa/ports.h"
#include "cpu/linear/kernels.h"

namespace tw::cpu {
namespace {

std::mt19937 generator;

// Small whole numbers, whose products and sums are exact in every type.
struct Operand {
  static constexpr int64_t depth = 60;  // in three runs, an odd number of words of i8
  static constexpr int64_t words_room = 64;
  std::vector<int> values;
  std::vector<std::byte> elements;
  std::vector<Word> words = std::vector<Word>(words_room * words_room);

  Operand(DType dtype, int64_t count) : values(count * depth) {
    for (int& value : values) {
      value = static_cast<int>(generator() % 256) - 128;
      const auto real = static_cast<float>(value);
      if (dtype == DType::f32) {
        append(real);
      } else if (dtype == DType::i8) {
        append(static_cast<int8_t>(value));
      } else {
        append(dtype == DType::f16 ? f32_to_f16(real) : f32_to_bf16(real));
      }
    }
  }

  template <class T>
  void append(T element) {
    const auto bytes = std::as_bytes(std::span(&element, 1));
    elements.insert(elements.end(), bytes.begin(), bytes.end());
  }

  Words packed_by(Kernels::Pack pack) {
    const Words to = {reinterpret_cast<std::byte*>(words.data()), words_room * word_bytes};
    pack({elements.data(), depth, 1, std::ssize(values) / depth, depth}, to);
    return to;
  }
};

// Takes two tiles in one call, and K as `runs` runs.
bool multiplies(const Kernels& kernels, int tile_rows, int vectors, int64_t runs) {
  const int rows = 2 * tile_rows;
  const int columns = vectors * kernels.sizes.lanes;
  const int64_t words = kernels.words_in(Operand::depth) / runs;
  Operand a(kernels.dtype, rows);
  Operand b(kernels.dtype, columns);
  std::vector<Word> sums(rows * columns);
  Prefetcher idle;
  kernels.multiply[vectors - 1][tile_rows - 1](
      {.a = a.packed_by(kernels.pack_rows),
       .b = b.packed_by(kernels.pack_panel),
       .words = words,
       .earlier = {},
       .sums = {reinterpret_cast<std::byte*>(sums.data()), columns * word_bytes},
       .count = 2,
       .runs = runs,
       .run_step = words * word_bytes},
      idle);
  for (int index = 0; index < rows * columns; ++index) {
    const int* row = &a.values[index / columns * Operand::depth];
    const int* column = &b.values[index % columns * Operand::depth];
    const int sum = std::inner_product(row, row + Operand::depth, column, 0);
    const Word bits = kernels.dtype == DType::i8 ? sum : bit_cast<Word>(static_cast<float>(sum));
    if (sums[index] != bits) {
      return false;
    }
  }
  return true;
}

bool multiplies_every_tile(const Kernels& kernels) {
  for (int vectors = 1; vectors * kernels.sizes.lanes <= kernels.sizes.nr; ++vectors) {
    for (int rows = 1; rows <= kernels.sizes.mr[vectors - 1]; ++rows) {
      if (!multiplies(kernels, rows, vectors, 1) || !multiplies(kernels, rows, vectors, 3)) {
        return false;
      }
    }
  }
  return true;
}

// The bits of each block type's product of the same made-up bytes. All instructions must agree.
std::vector<Word> products_of(const LinearKernels& kernels) {
  constexpr int most_spans = 8;
  generator.seed();
  std::vector<Word> weights(sizeof(PackedBlock<BlockQ80>) * most_spans);
  std::ranges::generate(weights, std::ref(generator));
  std::array<float, most_spans* span_size> row = {};
  std::ranges::generate(row, [] { return std::normal_distribution<float>()(generator); });
  std::vector<Word> products;
  for (const BlockKernels& block : kernels.blocks) {
    std::array<RoundedSpan, most_spans> rounded = {};
    block.round(row.data(), most_spans, rounded.data());
    StripSums sums = {};
    block.multiply({reinterpret_cast<const std::byte*>(rounded.data()), 0, 1},
                   reinterpret_cast<const std::byte*>(weights.data()), 1, &sums);
    std::ranges::transform(sums, std::back_inserter(products), bit_cast<Word, float>);
  }
  return products;
}

int check() {
  std::set<std::string_view> names;
  bool is_right = true;
  const auto require = [&](bool holds, std::string_view name, const char* op) {
    if (!holds) {
      std::fprintf(stderr, "%s is wrong in %s\n", std::string(name).c_str(), op);
      is_right = false;
    }
  };
  for (const Kernels& kernels : neon_port()) {
    if (kernels.is_available()) {
      names.insert(kernels.name);
      require(multiplies_every_tile(kernels), kernels.name, "matmul");
    }
  }
  for (const LinearKernels& kernels : neon_linear_port()) {
    if (names.contains(kernels.name)) {
      require(products_of(kernels) == products_of(neon_linear_port().back()), kernels.name,
              "the linear layer");
    }
  }
  for (const std::string_view name : names) {
    std::puts(std::string(name).c_str());
  }
  return is_right ? 0 : 1;
}

}  // namespace
}  // namespace tw::cpu

int main() {
  return tw::cpu::check();
}
