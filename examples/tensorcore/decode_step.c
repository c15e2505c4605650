/* One token through a Llama layer with Q4_0 weights, on tensorcore's interface. */
#include <math.h>

#include "support.h"

enum { heads = 4, head_size = 64, width = heads * head_size, hidden = 512, tokens = 33 };

static const float epsilon = 1e-5F;

static tc_buffer* weights(tc_context* context, int n, int k) {
  tc_buffer* values = halves(context, n * k, 0, 0.05F);
  tc_buffer* blocks = zeros(context, tc_quantized_size(TC_QUANT_Q4_0, n, k));
  check(tc_quantize_weights(context, values, blocks, TC_QUANT_Q4_0, n, k));
  check(tc_buffer_free(context, values));
  return blocks;
}

/* RMSNorm, then a layer of n outputs. */
static tc_buffer* project(tc_context* context, const tc_buffer* x, int n) {
  tc_buffer* y = halves(context, n, 0, 0);
  check(tc_fused_rmsnorm_gemv_quantized(context, x, halves(context, width, 1, 0.1F),
                                        weights(context, n, width), y, TC_QUANT_Q4_0, 1, n, width,
                                        epsilon));
  return y;
}

/* x += a layer of k inputs. The sum is a GEMM by a 1 x 1 matrix of 1. */
static void add_projection(tc_context* context, tc_buffer* x, const tc_buffer* input, int k) {
  tc_buffer* y = halves(context, width, 0, 0);
  check(
      tc_gemv_quantized(context, input, weights(context, width, k), y, TC_QUANT_Q4_0, 1, width, k));
  tc_gemm_desc sum = half_gemm(1, width, 1);
  sum.beta = 1;
  check(tc_gemm(context, &sum, halves(context, 1, 1, 0), y, x));
}

static void turn_to_last_position(tc_context* context, tc_buffer* x) {
  tc_buffer* cosines = zeros(context, sizeof(float[head_size / 2]));
  tc_buffer* sines = zeros(context, sizeof(float[head_size / 2]));
  for (int pair = 0; pair < head_size / 2; ++pair) {
    const float angle = (tokens - 1) * powf(1e4F, -2.0F * (float)pair / head_size);
    ((float*)mapped(cosines))[pair] = cosf(angle);
    ((float*)mapped(sines))[pair] = sinf(angle);
  }
  check(tc_rope_forward(context, x, cosines, sines, 1, heads, 1, head_size));
}

/* A cache of made-up earlier tokens, with this one last. */
static tc_buffer* cache_ending_in(tc_context* context, tc_buffer* token) {
  tc_buffer* cache = halves(context, tokens * width, 0, 1);
  uint16_t(*rows)[tokens][head_size] = mapped(cache);
  uint16_t(*own)[head_size] = mapped(token);
  for (int head = 0; head < heads; ++head) {
    memcpy(rows[head][tokens - 1], own[head], sizeof own[head]);
  }
  return cache;
}

static tc_buffer* attend(tc_context* context, const tc_buffer* x) {
  tc_buffer* q = project(context, x, width);
  tc_buffer* k = project(context, x, width);
  turn_to_last_position(context, q);
  turn_to_last_position(context, k);
  tc_buffer* keys = cache_ending_in(context, k);
  tc_buffer* values = cache_ending_in(context, project(context, x, width));

  /* Not causal: that would put the one query at the first key. */
  const tc_attention_desc desc = {.batch = 1,
                                  .heads = heads,
                                  .seq_q = 1,
                                  .seq_kv = tokens,
                                  .head_dim = head_size,
                                  .io_dtype = TC_DTYPE_F16,
                                  .accum_dtype = TC_DTYPE_F32,
                                  .softmax_scale = 1 / sqrtf(head_size)};
  tc_buffer* out = halves(context, width, 0, 0);
  check(tc_attention_forward(context, &desc, q, keys, values, out, NULL));
  return out;
}

int main(void) {
  tc_context* context = NULL;
  check(tc_init(&context));
  tc_buffer* x = halves(context, width, 0, 1);
  add_projection(context, x, attend(context, x), width);
  tc_buffer* gate = project(context, x, hidden);
  check(tc_swiglu_forward(context, gate, project(context, x, hidden), gate, hidden));
  add_projection(context, x, gate, hidden);

  float square = 0;
  for (int i = 0; i < width; ++i) {
    square += powf(to_float(((uint16_t*)mapped(x))[i]), 2) / width;
  }
  printf("one layer on %s: the output's RMS is %.3f\n", tc_backend_name(tc_last_backend()),
         sqrtf(square));
  check(tc_shutdown(context));
  return square > 0.1F && square < 1 ? 0 : 1; /* near the input's, which is 1/3 */
}
