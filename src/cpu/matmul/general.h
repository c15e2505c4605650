// A matmul with any types and options, as blocks of the basic one.
#pragma once

#include "core/backend.h"
#include "core/general_matmul.h"
#include "cpu/kernels.h"

namespace tw::cpu {

const char* general_matmul(const Context& context, const GeneralMatmul& problem);

// The packed form of a [k, n] matrix whose type no micro-kernel reads: a plain copy.
std::unique_ptr<PackedMatrix> pack_plainly(const Matrix& b, int64_t k, int64_t n);

// The steps of a block. Each takes one matrix of the batch, and shares out its own work.

struct Area {
  int64_t row;
  int64_t column;
  int64_t rows;
  int64_t columns;
};

// Elements that decode_area may write.
inline int64_t decoded_size(int64_t lines, int64_t depth) {
  return (lines + cache_line) * (round_up(depth, coded_run) + cache_line);
}

// Writes the values in an area of an operand, seen as lines along K, and returns a view of them.
Matrix decode_area(const Matrix& lines, const Coding& coding, const Area& area, DType dtype,
                   std::byte* memory);

// Sets the sums of an f64 product, or adds to them. Their rows are padded to the kernels' nr.
void multiply_f64(const Kernels& kernels, const Matmul& block, bool adds);

// Turns the sums of an area of the output into that output.
void finish_area(const GeneralMatmul& problem, const Area& area, const Matrix& sums);

}  // namespace tw::cpu
