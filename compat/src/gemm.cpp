// GEMM, with transposes and leading dimensions as strides.
#include <utility>

#include "call.h"
#include "tilewright/matmul.h"

using namespace tc;

namespace {

bool has_known_types(const tc_gemm_desc& desc) {
  const tc_dtype_t in = desc.a_dtype;
  const tc_dtype_t out = in == TC_DTYPE_I8 ? TC_DTYPE_I32 : in;
  const tc_dtype_t sums = tc_dtype_size(out) == 2 ? TC_DTYPE_F32 : out;
  return in != TC_DTYPE_I32 && desc.b_dtype == in && desc.c_dtype == out &&
         desc.accum_dtype == sums;
}

// The strides of a matrix's rows and columns.
std::pair<int64_t, int64_t> strides_of(int64_t rows, int64_t columns, bool is_transposed,
                                       int64_t leading) {
  const int64_t line = is_transposed ? rows : columns;
  require(leading == 0 || leading >= line, "a leading dimension is shorter than a row");
  const int64_t pitch = leading == 0 ? line : leading;
  return {is_transposed ? 1 : pitch, is_transposed ? pitch : 1};
}

void multiply(Call& call, const tc_gemm_batched_desc& batch, const tc_buffer* a, const tc_buffer* b,
              tc_buffer* c) {
  const tc_gemm_desc& desc = batch.base;
  require(desc.M > 0 && desc.N > 0 && desc.K >= 0 && batch.batch > 0, "a size is out of range");
  require(has_known_types(desc), "GEMM takes no such mix of types", TC_ERR_UNSUPPORTED_DTYPE);
  require(batch.batch == 1 || (batch.stride_a > 0 && batch.stride_b > 0 && batch.stride_c > 0),
          "a batch stride is not positive", TC_ERR_INVALID_SHAPE);
  const tw_dtype dtype = to_library(desc.a_dtype);
  const auto operand = [&](const tc_buffer* buffer, int64_t rows, int64_t columns,
                           bool is_transposed, int64_t leading, int64_t stride) {
    const Sizes shape = {batch.batch, rows, columns};
    if (desc.K == 0) {
      given(buffer);
      return tw_dense_tensor(nullptr, dtype, call.context()->device, 3, shape.begin());
    }
    const auto [down, across] = strides_of(rows, columns, is_transposed, leading);
    return *call.read(buffer, dtype, shape, {stride, down, across});
  };
  const tw_tensor left = operand(a, desc.M, desc.K, desc.transpose_a, desc.lda, batch.stride_a);
  const tw_tensor right = operand(b, desc.K, desc.N, desc.transpose_b, desc.ldb, batch.stride_b);
  const int64_t pitch = strides_of(desc.M, desc.N, false, desc.ldc).first;
  const tw_tensor* out = call.write(c, to_library(desc.c_dtype), {batch.batch, desc.M, desc.N},
                                    {batch.stride_c, pitch, 1});
  tw_matmul_args args = tw_default_matmul_args(&left, &right, out);
  args.c = desc.beta == 0 ? nullptr : out;
  args.alpha = desc.alpha;
  args.beta = desc.beta;
  check(tw_matmul(call.context(), &args));
}

}  // namespace

tc_status_t tc_gemm(tc_context* context, const tc_gemm_desc* desc, const tc_buffer* a,
                    const tc_buffer* b, tc_buffer* c) {
  return tc_gemm_async(context, desc, a, b, c, nullptr);
}

tc_status_t tc_gemm_async(tc_context* context, const tc_gemm_desc* desc, const tc_buffer* a,
                          const tc_buffer* b, tc_buffer* c, tc_stream* stream) {
  return run(context, stream, [&](Call& call) {
    multiply(call, {given(desc), 1, 0, 0, 0}, a, b, c);
  });
}

tc_status_t tc_gemm_batched(tc_context* context, const tc_gemm_batched_desc* desc,
                            const tc_buffer* a, const tc_buffer* b, tc_buffer* c) {
  if (context == nullptr) {
    return TC_ERR_INVALID_ARG;  // unlike the other ops
  }
  return run(context, [&](Call& call) { multiply(call, given(desc), a, b, c); });
}

const char* tc_tensorops_gemm_kernel_name(const tc_gemm_desc* desc, tc_status_t* status) {
  constexpr std::array names = {"tc4_gemm_f16", "tc4_gemm_bf16", "tc4_gemm_f32"};
  const char* name = nullptr;
  const tc_status_t found = guard([&] {
    require(has_known_types(given(desc)) && static_cast<size_t>(desc->a_dtype) < names.size(),
            "the interface names no kernel for these types", TC_ERR_UNSUPPORTED_DTYPE);
    name = names.at(desc->a_dtype);
  });
  if (status != nullptr) {
    *status = found;
  }
  return name;
}
