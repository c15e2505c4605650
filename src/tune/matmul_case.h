// A matmul problem, described in enough detail to make up its operands.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "tilewright/matmul.h"
#include "tune/operand.h"

namespace tw::tune {

// c, bias, or another tensor that goes with the matrices.
struct Addend {
  Sizes shape = {};
  std::optional<DType> dtype = {};  // by default out's, or f32 for a scale
  Layout layout = {};
};

struct MatmulCase {
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  DType dtype = DType::f32;
  std::optional<DType> b_dtype = {};    // by default `dtype`
  std::optional<DType> out_dtype = {};  // by default the library's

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
  std::array<double, 2> activation_arguments = {1, 1};
  tw_matmul_precision precision = TW_MATMUL_FULL;

  // The further tensors of tw_matmul_args. Those that are flags here have a fixed form.
  std::optional<Addend> scale_a = {};
  std::optional<Addend> scale_b = {};
  bool has_zeros = false;  // for each of those two scales
  bool a_is_sparse = false;
  bool b_is_sparse = false;
  std::optional<Addend> scale = {};
  bool scales_c_and_out = false;
  std::optional<Addend> pre_activation = {};  // its shape is out's
  bool is_gradient = false;
  bool has_amax = false;
  bool rounds_stochastically = false;
  std::optional<tw_bias_source> bias_gradient = {};
  std::optional<DType> bias_gradient_dtype = {};  // by default that of the sums
  std::vector<int> group_ends = {};               // b_batch is then their number
  std::vector<int> group_rows = {};

  Values values = Values::normal;
  uint64_t seed = 0;

  [[nodiscard]] DType b_type() const { return b_dtype.value_or(dtype); }
  [[nodiscard]] DType output_type() const;
  [[nodiscard]] Sizes a_shape() const;
  [[nodiscard]] Sizes b_shape() const;
  [[nodiscard]] Sizes out_shape() const;

  // The least work that the problem takes: two operations a product, and a, b and out moved once.
  [[nodiscard]] double operations() const;
  [[nodiscard]] double bytes() const;
};

}  // namespace tw::tune
