// The calls of eshkol_bridge.h, each over the one with structs.
#include "tensorcore/tensorcore.h"

namespace {

tc_context* as_context(void* handle) {
  return static_cast<tc_context*>(handle);
}

tc_buffer* as_buffer(void* handle) {
  return static_cast<tc_buffer*>(handle);
}

// Valid until this thread asks again.
const tc_device_info& describe(void* context) {
  thread_local tc_device_info info;
  if (tc_device_info_get(as_context(context), &info) != TC_OK) {
    info = {TC_FAMILY_UNKNOWN, "unknown", 0, 0, 0, 0, 0, false, false, false, false, false};
  }
  return info;
}

}  // namespace

void* tc_eshkol_init() {
  tc_context* context = nullptr;
  tc_init(&context);
  return context;
}

int32_t tc_eshkol_shutdown(void* context) {
  return tc_shutdown(as_context(context));
}

const char* tc_eshkol_device_name(void* context) {
  return describe(context).name;
}

int32_t tc_eshkol_device_family(void* context) {
  return describe(context).family;
}

int32_t tc_eshkol_device_unified_memory(void* context) {
  return describe(context).unified_memory ? 1 : 0;
}

int32_t tc_eshkol_device_supports_bf16(void* context) {
  return describe(context).supports_bf16_simdgroup ? 1 : 0;
}

int32_t tc_eshkol_device_supports_i8(void* context) {
  return describe(context).supports_i8_simdgroup ? 1 : 0;
}

int32_t tc_eshkol_device_supports_tensorops_m5(void* context) {
  return describe(context).supports_tensorops_m5 ? 1 : 0;
}

void* tc_eshkol_buffer_alloc(void* context, int64_t bytes) {
  tc_buffer* buffer = nullptr;
  tc_buffer_alloc(as_context(context), bytes < 0 ? 0 : bytes, &buffer);
  return buffer;
}

int32_t tc_eshkol_buffer_free(void* context, void* buffer) {
  return tc_buffer_free(as_context(context), as_buffer(buffer));
}

void* tc_eshkol_buffer_map(void* buffer) {
  void* data = nullptr;
  tc_buffer_map(as_buffer(buffer), &data);
  return data;
}

int32_t tc_eshkol_gemm(void* context, int32_t dtype, void* a, void* b, void* c, int32_t m,
                       int32_t n, int32_t k, double alpha, double beta, int32_t transpose_a,
                       int32_t transpose_b) {
  if (dtype < TC_DTYPE_F16 || dtype > TC_DTYPE_I8) {
    return TC_ERR_UNSUPPORTED_DTYPE;
  }
  const auto type = static_cast<tc_dtype_t>(dtype);
  const tc_gemm_desc desc = {.M = m,
                             .N = n,
                             .K = k,
                             .a_dtype = type,
                             .b_dtype = type,
                             .c_dtype = type == TC_DTYPE_I8 ? TC_DTYPE_I32 : type,
                             .accum_dtype = type == TC_DTYPE_I8 ? TC_DTYPE_I32 : TC_DTYPE_F32,
                             .transpose_a = transpose_a != 0,
                             .transpose_b = transpose_b != 0,
                             .alpha = static_cast<float>(alpha),
                             .beta = static_cast<float>(beta),
                             .lda = 0,
                             .ldb = 0,
                             .ldc = 0};
  return tc_gemm(as_context(context), &desc, as_buffer(a), as_buffer(b), as_buffer(c));
}

int32_t tc_eshkol_attention_forward(void* context, void* q, void* k, void* v, void* out,
                                    int32_t batch, int32_t heads, int32_t queries, int32_t keys,
                                    int32_t head_size, double scale, int32_t causal) {
  const tc_attention_desc desc = {.batch = batch,
                                  .heads = heads,
                                  .seq_q = queries,
                                  .seq_kv = keys,
                                  .head_dim = head_size,
                                  .io_dtype = TC_DTYPE_F16,
                                  .accum_dtype = TC_DTYPE_F32,
                                  .softmax_scale = static_cast<float>(scale),
                                  .causal = causal != 0,
                                  .return_lse = false,
                                  .kv_heads = 0,
                                  .window_size = 0,
                                  .alibi_slopes = nullptr};
  return tc_attention_forward(as_context(context), &desc, as_buffer(q), as_buffer(k), as_buffer(v),
                              as_buffer(out), nullptr);
}

const char* tc_eshkol_last_backend() {
  return tc_backend_name(tc_last_backend());
}

int32_t tc_eshkol_last_backend_code() {
  return tc_last_backend();
}

const char* tc_eshkol_version() {
  return tc_version();
}

const char* tc_eshkol_status_string(int32_t status) {
  return tc_status_string(static_cast<tc_status_t>(status));
}
