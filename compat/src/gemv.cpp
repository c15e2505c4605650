// Products of a few rows with weights, plain or quantised, and the norms before them.
#include <algorithm>

#include "call.h"
#include "tensorcore/training.h"
#include "tilewright/block_linear.h"
#include "tilewright/quantize.h"
#include "tilewright/rows.h"
#include "weight_types.h"

using namespace tc;

namespace {

struct BlockRow {
  const char* type;
  int64_t bytes;
};

BlockRow row_of(tc_quant_t format, int k) {
  const auto found = std::ranges::find_if(weight_types, [&](const WeightType& type) {
    return type.is_quantized &&
           (format == type.format() || format == int{TC_QUANT_GGUF} + type.number);
  });
  require(found != weight_types.end(), "the format is unknown");
  int64_t block_weights = 0;
  int64_t block_bytes = 0;
  check(tw_block_sizes(found->name, &block_weights, &block_bytes));
  require(k > 0 && k % block_weights == 0, "k is not a whole number of blocks");
  return {found->name, k / block_weights * block_bytes};
}

// A layer norm if there is a `beta`.
const tw_tensor* normalize(Call& call, const tc_buffer* x, const tc_buffer* gamma,
                           const tc_buffer* beta, int m, int k, float epsilon, tw_dtype dtype) {
  tw_norm_args args = tw_default_norm_args(call.read(x, TW_F16, {m, k}),
                                           call.read(gamma, TW_F16, {k}), nullptr, epsilon);
  args.bias = beta == nullptr ? nullptr : call.read(beta, TW_F16, {k});
  args.out = call.scratch(dtype, {m, k});
  check((beta == nullptr ? tw_rms_norm : tw_layer_norm)(call.context(), &args));
  return args.out;
}

void multiply_plain(Call& call, const tw_tensor* x, const tc_buffer* weights, tc_buffer* y, int n) {
  const tw_matmul_args args = tw_default_matmul_args(
      x, call.read(weights, TW_F16, {x->shape[1], n}), call.write(y, TW_F16, {x->shape[0], n}));
  check(tw_matmul(call.context(), &args));
}

// The caller may change the blocks through a mapped pointer at any time, so they are not packed.
void multiply_blocks(Call& call, const tw_tensor* x, const tc_buffer* blocks, const BlockRow& row,
                     tc_buffer* y, int n) {
  const tw_block_linear_args args = {.struct_size = sizeof args,
                                     .x = x,
                                     .type = row.type,
                                     .blocks = call.read(blocks, TW_U8, {n, row.bytes}),
                                     .out = call.write(y, TW_F16, {x->shape[0], n})};
  check(tw_block_linear(call.context(), &args));
}

tc_status_t gemv(tc_context* context, const tc_buffer* x, const tc_buffer* blocks, tc_buffer* y,
                 tc_quant_t format, int m, int n, int k, const tc_stream* stream) {
  return run(context, stream, [&](Call& call) {
    const BlockRow row = row_of(format, k);
    multiply_blocks(call, call.read(x, TW_F16, {m, k}), blocks, row, y, n);
  });
}

}  // namespace

tc_status_t tc_fused_rmsnorm_gemv(tc_context* context, const tc_buffer* x, const tc_buffer* gamma,
                                  const tc_buffer* weights, tc_buffer* y, int m, int n, int k,
                                  float epsilon) {
  return run(context, [&](Call& call) {
    multiply_plain(call, normalize(call, x, gamma, nullptr, m, k, epsilon, TW_F16), weights, y, n);
  });
}

tc_status_t tc_fused_layernorm_gemv(tc_context* context, const tc_buffer* x, const tc_buffer* gamma,
                                    const tc_buffer* beta, const tc_buffer* weights, tc_buffer* y,
                                    int m, int n, int k, float epsilon) {
  return run(context, [&](Call& call) {
    const tw_tensor* normed = normalize(call, x, gamma, &given(beta), m, k, epsilon, TW_F16);
    multiply_plain(call, normed, weights, y, n);
  });
}

size_t tc_quantized_size(tc_quant_t format, int n, int k) {
  size_t bytes = 0;
  guard([&] { bytes = row_of(format, k).bytes * std::max(n, 0); });
  return bytes;
}

tc_status_t tc_quantize_weights(tc_context* context, const tc_buffer* weights, tc_buffer* blocks,
                                tc_quant_t format, int n, int k) {
  return guard([&] {
    place_of(context);
    const BlockRow row = row_of(format, k);
    const auto* from = static_cast<const uint16_t*>(view_of(weights, TW_F16, {n, k}).data);
    auto* to = static_cast<char*>(view_of(blocks, TW_U8, {n, row.bytes}).data);
    // The library takes f32, so a few rows are widened at a time.
    const int64_t step = std::max((1 << 20) / k, 1);
    std::vector<float> values;
    for (int64_t first = 0; first < n; first += step) {
      const int64_t rows = std::min(step, n - first);
      values.resize(rows * k);
      const tw_gguf_tensor halves = {
          {"", 0}, "f16", 2, {rows, k}, from + first * k, values.size() * sizeof *from};
      check(tw_gguf_dequantize(&halves, values.data(), values.size()));
      check(tw_quantize_weights_by_peak(row.type, values.data(), values.size(),
                                        to + first * row.bytes, rows * row.bytes));
    }
    note_backend(cpu);
  });
}

tc_status_t tc_gemv_quantized(tc_context* context, const tc_buffer* x, const tc_buffer* blocks,
                              tc_buffer* y, tc_quant_t format, int m, int n, int k) {
  return gemv(context, x, blocks, y, format, m, n, k, nullptr);
}

tc_status_t tc_gemv_quantized_async(tc_context* context, const tc_buffer* x,
                                    const tc_buffer* blocks, tc_buffer* y, tc_quant_t format, int m,
                                    int n, int k, tc_stream* stream) {
  // Unlike the other calls that take a stream, this one needs it.
  return stream == nullptr ? TC_ERR_INVALID_ARG
                           : gemv(context, x, blocks, y, format, m, n, k, stream);
}

tc_status_t tc_fused_rmsnorm_gemv_quantized(tc_context* context, const tc_buffer* x,
                                            const tc_buffer* gamma, const tc_buffer* blocks,
                                            tc_buffer* y, tc_quant_t format, int m, int n, int k,
                                            float epsilon) {
  return run(context, [&](Call& call) {
    const BlockRow row = row_of(format, k);
    const tw_tensor* normed = normalize(call, x, gamma, nullptr, m, k, epsilon, TW_F32);
    multiply_blocks(call, normed, blocks, row, y, n);
  });
}
