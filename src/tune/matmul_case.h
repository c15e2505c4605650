// A matmul problem, described in enough detail to make up its operands.
#pragma once

#include <optional>
#include <vector>

#include "tilewright/matmul.h"
#include "tune/operand.h"

namespace tw::tune {

// c or bias.
struct Addend {
  Sizes shape = {};
  std::optional<DType> dtype = {};  // by default, out's
  Layout layout = {};
};

struct MatmulCase {
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  DType dtype = DType::f32;
  std::optional<DType> out_dtype = {};  // by default `dtype`, or i32 for i8

  Sizes a_batch = {};
  Sizes b_batch = {};
  bool a_is_vector = false;  // then m is 1, and a has no batch
  bool b_is_vector = false;  // then n is 1, and b has no batch
  Layout a = {};
  Layout b = {};
  Layout out = {};
  bool packed = false;

  double alpha = 1;
  double beta = 0;
  std::optional<Addend> c = {};
  bool in_place = false;  // c is out itself
  std::optional<Addend> bias = {};
  tw_activation activation = TW_ACTIVATION_NONE;

  Values values = Values::normal;
  uint64_t seed = 0;

  [[nodiscard]] DType output_type() const;
  [[nodiscard]] Sizes a_shape() const;
  [[nodiscard]] Sizes b_shape() const;
  [[nodiscard]] Sizes out_shape() const;

  // The least work that the problem takes: two operations a product, and a, b and out moved once.
  [[nodiscard]] double operations() const;
  [[nodiscard]] double bytes() const;
};

}  // namespace tw::tune
