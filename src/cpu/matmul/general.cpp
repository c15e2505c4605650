// For each block of the output, and each block of K: decode what the micro-kernels cannot read, and
// add the basic product to the block's sums. Then finish those.
//
// Blocks are large enough for each step to keep all threads busy, and stay in the last cache.
#include "cpu/matmul/general.h"

#include <cstring>

#include "core/fault.h"
#include "cpu/families.h"
#include "cpu/matmul/block.h"
#include "cpu/matmul/matmul.h"
#include "cpu/memory.h"

namespace tw::cpu {
namespace {

constexpr int64_t block_side = 1024;
constexpr int64_t block_size = block_side * block_side;

struct PlainCopy final : PackedMatrix {
  Memory memory;
  Matrix b;
};

Matrix moved(Matrix matrix, int64_t row, int64_t column) {
  matrix.data = matrix.data == nullptr ? nullptr : address_of(matrix, row, column);
  return matrix;
}

// One matrix of the batch, with no list of addresses left in it.
GeneralMatmul member(GeneralMatmul problem, int64_t outer, int64_t inner) {
  problem.rare.rounding.first_key +=
      problem.epilogue.out.offset(outer, inner, 0, 0) +
      (problem.rare.out_is_indirect ? inner << StochasticRounding::listed_shift : 0);
  for (Matrix* view : problem.views()) {
    const int64_t bytes = view->offset(outer, inner, 0, 0) * info(view->dtype).size;
    view->data = static_cast<std::byte*>(view->data) + bytes;
  }
  const auto resolve = [inner](Matrix& view, bool& is_indirect) {
    view = std::exchange(is_indirect, false) ? listed_member(view, inner) : view;
  };
  resolve(problem.a, problem.a_coding.is_indirect);
  resolve(problem.b, problem.b_coding.is_indirect);
  resolve(problem.epilogue.c, problem.rare.c_is_indirect);
  resolve(problem.epilogue.out, problem.rare.out_is_indirect);
  problem.batch = {};
  return problem;
}

class Blocks {
 public:
  // `first` is a member of the batch. The others differ from it only in their addresses.
  Blocks(const Context& context, const GeneralMatmul& first)
      : context_(context),
        dtype_(first.multiplied),
        kernels_(Request(context.kernel, loop_names)
                     .kernels_for(dtype_ == DType::f64 ? DType::f32 : dtype_)),
        decodes_a_(first.a.dtype != dtype_ || !first.a_coding.is_plain()),
        decodes_b_(first.b.dtype != dtype_ || !first.b_coding.is_plain()),
        is_basic_(!decodes_a_ && !decodes_b_ && first.is_basic_but_for_line_scales() &&
                  !first.has_line_scales() && first.epilogue.out.dtype != DType::i8 &&
                  first.epilogue.out.dtype <= DType::i32),
        name_(full_name(kernels_, loop_names[0])) {
    if (!is_basic_) {
      size_blocks(first);
    }
  }

  void multiply(const GeneralMatmul& problem, int64_t begin, int64_t end) {
    if (is_basic_ && begin < end) {
      multiply_directly(problem, begin, end);
      return;
    }
    for (int64_t row = begin; row < end; row += rows_) {
      for (int64_t column = 0; column < problem.n; column += columns_) {
        const Area area = {row, column, smaller(rows_, end - row),
                           smaller(columns_, problem.n - column)};
        for (int64_t k = 0; k == 0 || k < problem.k; k += depth_) {
          add_products(problem, area, k);
        }
        finish_area(problem, area, sums_);
      }
    }
  }

  [[nodiscard]] const char* name() const { return name_; }

 private:
  void size_blocks(const GeneralMatmul& problem) {
    const bool is_packed = problem.packed_b != nullptr;  // and so can only be used whole
    columns_ = is_packed ? problem.n : smaller(problem.n, block_side);
    rows_ = smaller(problem.m, block_side);
    depth_ = larger<int64_t>(problem.k, 1);
    if (is_packed) {
      rows_ = smaller(rows_, larger(block_size / larger(problem.n, problem.k), max_stream_rows));
    } else if (decodes_a_ || decodes_b_ || dtype_ == DType::f64) {
      const int64_t lines = larger(larger(rows_, columns_), cache_line);
      depth_ = smaller(depth_, block_size / lines / coded_run * coded_run);
    }
    const DType sum = info(dtype_).sum;
    const int64_t pitch = round_up(columns_, kernels_.sizes.nr) + cache_line / word_bytes;
    const auto bytes = [&](bool decodes, int64_t lines) {
      return decodes ? round_up(decoded_size(lines, depth_) * info(dtype_).size, cache_line) : 0;
    };
    a_bytes_ = bytes(decodes_a_, rows_);
    const int64_t operand_bytes = a_bytes_ + bytes(decodes_b_, columns_);
    memory_ = allocate_memory(operand_bytes + rows_ * pitch * info(sum).size);
    sums_ = {memory_.get() + operand_bytes, sum, pitch, 1};
  }

  void multiply_directly(const Matmul& whole, int64_t begin, int64_t end) {
    Matmul rows = whole;
    rows.m = end - begin;
    for (Matrix* view : {&rows.a, &rows.epilogue.out, &rows.epilogue.c, &rows.epilogue.bias}) {
      *view = moved(*view, begin, 0);
    }
    name_ = matmul(context_, rows);
  }

  void add_products(const GeneralMatmul& problem, const Area& area, int64_t k) {
    const int64_t depth = smaller(depth_, problem.k - k);
    Matmul block = {
        .m = area.rows,
        .n = area.columns,
        .k = depth,
        .batch = {},
        .a = moved(problem.a, area.row, k),
        .b = moved(problem.b, k, area.column),
        .packed_b = problem.packed_b,
        .epilogue = {.out = sums_, .c = k > 0 ? sums_ : Matrix{}, .bias = {}, .beta = 1}};
    if (decodes_a_) {
      block.a = decode_area(problem.a, problem.a_coding, {area.row, k, area.rows, depth}, dtype_,
                            memory_.get());
    }
    if (decodes_b_) {
      block.b = decode_area(problem.b.transposed(), problem.b_coding,
                            {area.column, k, area.columns, depth}, dtype_, memory_.get() + a_bytes_)
                    .transposed();
    }
    if (dtype_ == DType::f64) {
      multiply_f64(kernels_, block, k > 0);
    } else {
      name_ = matmul(context_, block);
    }
  }

  const Context& context_;
  const DType dtype_;
  const Kernels& kernels_;
  const bool decodes_a_;
  const bool decodes_b_;
  const bool is_basic_;  // it needs none of the steps here
  const char* name_;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t depth_ = 0;
  Memory memory_;  // holds the blocks of a and of b, and then the sums
  int64_t a_bytes_ = 0;
  Matrix sums_;
};

}  // namespace

const char* general_matmul(const Context& context, const GeneralMatmul& problem) {
  GeneralMatmul unpacked = problem;
  if (const auto* copy = dynamic_cast<const PlainCopy*>(problem.packed_b)) {
    unpacked.b = copy->b;
    unpacked.packed_b = nullptr;
  }
  const Groups& groups = problem.groups;
  for (int64_t group = 0; groups.sizes != nullptr && group < problem.batch.inner; ++group) {
    if (!Groups::fit(groups.rows(group), problem.m)) {
      fail_with_fault(Fault::group_sizes, static_cast<int>(group));
    }
  }
  Blocks blocks(context, member(unpacked, 0, 0));
  for (int64_t outer = 0; outer < problem.batch.outer; ++outer) {
    for (int64_t inner = 0; inner < problem.batch.inner; ++inner) {
      const Groups::Rows rows = groups.sizes == nullptr
                                    ? Groups::Rows{0, static_cast<int>(problem.m)}
                                    : groups.rows(inner);
      blocks.multiply(member(unpacked, outer, inner), rows.begin, rows.end);
    }
  }
  return blocks.name();
}

std::unique_ptr<PackedMatrix> pack_plainly(const Matrix& b, int64_t k, int64_t n) {
  const int64_t size = info(b.dtype).size;
  auto copy = std::make_unique<PlainCopy>();
  copy->memory = allocate_memory(static_cast<size_t>(k * n) * size);
  copy->b = {copy->memory.get(), b.dtype, 1, k};
  for (int64_t column = 0; column < n; ++column) {
    for (int64_t row = 0; row < k; ++row) {
      std::memcpy(address_of(copy->b, row, column), address_of(b, row, column), size);
    }
  }
  return copy;
}

}  // namespace tw::cpu
