// A linear layer, described in enough detail to make up its operands.
#pragma once

#include <optional>
#include <string>

#include "core/weight_type.h"
#include "tilewright/linear.h"
#include "tune/operand.h"

namespace tw::tune {

// The heads that the caches do not take go to out. What has no heads is absent.
struct RopeCase {
  int64_t head_size = 64;
  int64_t key_heads = 1;
  int64_t value_heads = 1;
  std::optional<int64_t> frequencies = {};  // by default, half a head
  int64_t spare_places = 3;                 // rows take places at random, out of M and these
  double magnitude = 1;
  DType cache_dtype = DType::f16;
  Layout cache = {};
};

enum class Residual { none, apart, in_place };

struct LinearCase {
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 256;
  std::string type = "q4_0";
  double weight_scale = 1;  // at 1, y is about as large as x
  int weight_octaves = 1;   // see WeightSizes

  DType x_dtype = DType::f32;
  DType out_dtype = DType::f32;
  DType residual_dtype = DType::f32;  // unless it is in place
  Layout x = {};
  Layout out = {};
  Layout residual_layout = {};  // likewise
  Layout vectors = {};          // of biases, positions and the like; contiguous

  // x is whole numbers with 127 in every block, which no allowed rounding changes.
  bool x_is_exact = false;

  tw_norm norm = TW_NORM_NONE;
  double epsilon = 1e-5;
  bool norm_weight = false;
  bool norm_bias = false;

  bool bias = false;
  tw_activation activation = TW_ACTIVATION_NONE;
  bool is_gated = false;
  Residual residual = Residual::none;
  std::optional<RopeCase> rope = {};

  uint64_t seed = 0;

  [[nodiscard]] const WeightType& weight_type() const { return weight_type_named(type); }
  [[nodiscard]] int64_t out_columns() const;

  // Two operations a product, and the bytes of the weights as a file stores them.
  [[nodiscard]] double operations() const;
  [[nodiscard]] double bytes() const;

  // "q4_0 16x4096x4096 rms silu gated"
  [[nodiscard]] std::string label() const;
};

}  // namespace tw::tune
