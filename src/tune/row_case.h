// A call of a row op, as a test or a timing describes it.
#pragma once

#include <optional>

#include "tilewright/quantize_rows.h"
#include "tune/operand.h"

namespace tw::tune {

enum class Angles { frequencies, table_by_position, table };

struct QuantizingCase {
  DType dtype = DType::e4m3;
  int32_t group = 0;
  std::optional<DType> scale_dtype = DType::f32;  // none if the tensor's scale is the only one
  tw_scale_rounding rounding = TW_SCALE_NEAREST;
  std::optional<tw_tensor_scale_use> tensor_scale = {};
};

// Each op reads the options that it has.
struct RowCase {
  std::string op;  // one of row_op_names()
  Sizes shape;     // of the first input; for RoPE it is q's, [..., H, S, D]
  DType dtype = DType::bf16;
  std::optional<DType> vector_dtype = {};  // of weights, tables and their gradients
  std::optional<DType> out_dtype = {};
  Layout layout = {};
  bool in_place = false;

  bool weight = true;
  bool bias = false;
  double weight_offset = 0;
  bool residual = false;
  bool statistics = false;
  Sizes modulation = {};  // the shape of scale and shift, if there are any

  tw_activation activation = TW_ACTIVATION_SILU;

  int64_t key_heads = 1;
  std::optional<int64_t> pairs = {};  // half of a head by default
  Angles angles = Angles::frequencies;
  int64_t first_position = 0;
  bool interleaved = false;
  bool inverse = false;
  bool head_norm = false;
  bool cache = false;

  bool ignores = true;  // every third target

  QuantizingCase quantizing = {};

  // "rms_norm bf16 16384x4096"
  [[nodiscard]] std::string label() const;
};

}  // namespace tw::tune
