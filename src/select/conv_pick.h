// Chooses the main loop and config that serve a convolution on a GPU.
#pragma once

#include <string_view>

#include "core/conv.h"
#include "select/gemm_shape.h"
#include "select/gpu_target.h"

namespace tw::select {

// The box of x in which windows begin, as TMA takes it: from x's first corner, and from its last.
struct WindowBounds {
  ConvSizes lower = {};
  ConvSizes upper = {};
  bool has_depth = false;
  bool suits_tma = true;

  explicit WindowBounds(const Conv& problem);
};

// All that the choice depends on.
struct ConvShape {
  bool is_weight_gradient = false;
  int64_t places = 0;
  int64_t taps = 0;
  int64_t groups = 0;
  int64_t channels = 0;
  int64_t filters = 0;
  DType dtype = DType::bf16;
  DType out_dtype = DType::bf16;
  bool suits_tma = false;
  bool has_chunks = false;  // each place of the output has contiguous, aligned eights of channels
  bool is_matrix = false;   // and the places are evenly spaced

  auto operator<=>(const ConvShape&) const = default;
};

// Whether `channels` of each group and place are contiguous, and a whole number of aligned chunks.
bool has_aligned_channels(const ConvTensor& tensor, int64_t channels);

// The problem is not depthwise.
ConvShape shape_of(const Conv& problem);

struct ConvPlan {
  GemmPlan gemm;
  int64_t pitch = 0;  // columns of a window for each tap
};

// `kernel` is as for pick_gemm. A call may have several problems, so a loop or a config that cannot
// serve this one gives way to the best that can.
ConvPlan pick_conv(const ConvShape& shape, const GpuTarget& target, std::string_view kernel);

}  // namespace tw::select
