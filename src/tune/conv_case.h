// One convolution to check or time: its sizes, options and layouts.
#pragma once

#include <optional>
#include <string>

#include "tune/operand.h"

namespace tw::tune {

// How a tensor of a convolution lies. `layout` applies after the channels have gone last.
struct ConvLayout {
  bool is_channels_last = false;
  Layout layout = {};
};

// A list of options has one entry for each spatial axis, or one for all.
struct ConvCase {
  int64_t batch = 2;
  int64_t channels = 8;
  int64_t filters = 8;
  Sizes size = {9, 9};
  Sizes taps = {3};
  Sizes stride = {1};
  Sizes padding = {0};
  Sizes padding_after = {};  // empty: as before
  Sizes dilation = {1};
  int64_t groups = 1;
  bool bias = false;
  DType dtype = DType::f32;
  std::optional<DType> out_dtype = {};  // of the bias and all outputs; empty: dtype
  ConvLayout x = {};                    // each with its gradient
  ConvLayout weight = {};
  ConvLayout out = {};
  Values values = Values::normal;

  [[nodiscard]] tw_conv_args options() const;  // with no tensors

  [[nodiscard]] Sizes x_shape() const;
  [[nodiscard]] Sizes weight_shape() const;
  [[nodiscard]] Sizes out_shape() const;  // fails as tw_conv would

  // Of the forward pass. Each gradient takes as much again.
  [[nodiscard]] double operations() const;
  [[nodiscard]] double bytes() const;

  // "bf16 8x64x56x56 o64 k3 p1 last"
  [[nodiscard]] std::string label() const;

  [[nodiscard]] ConvCase laid_out(const ConvLayout& all) const;
};

}  // namespace tw::tune
