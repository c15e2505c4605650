// D = A * B + C, for MFMA, WMMA and their sparse forms alike.
//
// Each operand is first unpacked into planes: plane e holds element e of every lane. In every
// layout a column of A, a row of B and a row of C then lie in consecutive lanes of one plane, so an
// instruction is no more than a table of where each starts.
#pragma once

#include <optional>

#include "isa/decoder.h"

namespace tw::sim {

enum class Element : uint8_t {
  f64,
  f32,
  xf32,
  f16,
  bf16,
  flushed_f16,
  flushed_bf16,
  e4m3,
  e5m2,
  e4m3_fnuz,
  e5m2_fnuz,
  e2m3,
  e3m2,
  e2m1,
  i32,
  i8,
  u8,
  i4,
  u4
};

int bits_of(Element element);

struct MatrixOperand {
  Operand registers;
  Element element = Element::f32;
  int planes = 0;
  int used_half = -1;  // gfx11 keeps 16-bit sums in only this half of each register
};

// One of the independent products that an instruction makes. Places count as plane * 64 + lane.
struct MatrixBlock {
  std::vector<uint16_t> a_columns;
  std::vector<uint16_t> b_rows;
  std::vector<uint16_t> c_rows;
};

// A byte of each lane: lane `row + size * block` has the scale of that block of A's row or B's
// column.
struct MatrixScale {
  Operand source;
  int first_bit = 0;
};

struct MatrixStep {
  MatrixOperand a;
  MatrixOperand b;
  MatrixOperand c;
  Operand result;
  std::vector<MatrixBlock> blocks;
  uint32_t negated = 0;  // a bit for each of A, B and C
  bool saturates = false;

  // For A and B. With these, each block is 32 of K, and they all add to the same sums.
  std::optional<std::array<MatrixScale, 2>> scales;

  // A sparse A holds two of every four elements along K, and this register two bits for each that
  // say which. Its places are those of the dense matrix.
  std::optional<Operand> sparse_index;
  int first_index_bit = 0;
};

Decoded make_matrix_step(MatrixStep step);

}  // namespace tw::sim
