/* Attention and its gradients. */
#ifndef TENSORCORE_ATTENTION_H
#define TENSORCORE_ATTENTION_H

#include "tensorcore/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* q and out are [batch, heads, seq_q, head_dim], k and v [batch, kv_heads, seq_kv, head_dim], and
 * lse is f32 [batch, heads, seq_q]. Query i gives key j the score
 *
 *   softmax_scale * dot(q[i], k[j]) - alibi_slopes[head] * (i - j) */
typedef struct {
  int32_t batch;
  int32_t heads;
  int32_t seq_q;
  int32_t seq_kv;
  int32_t head_dim;       /* at most 256 */
  tc_dtype_t io_dtype;    /* f16, bf16 or f32 */
  tc_dtype_t accum_dtype; /* f32 */
  float softmax_scale;
  bool causal; /* hides j > i, whatever the two lengths are */
  bool return_lse;
  int32_t kv_heads;          /* 0: as many as `heads` */
  int32_t window_size;       /* unless it is 0, hides j < i - window_size */
  const float* alibi_slopes; /* optional; in host memory */
} tc_attention_desc;

/* `lse` is used only with return_lse. */
tc_status_t tc_attention_forward(tc_context* context, const tc_attention_desc* desc,
                                 const tc_buffer* q, const tc_buffer* k, const tc_buffer* v,
                                 tc_buffer* out, tc_buffer* lse);
tc_status_t tc_attention_forward_async(tc_context* context, const tc_attention_desc* desc,
                                       const tc_buffer* q, const tc_buffer* k, const tc_buffer* v,
                                       tc_buffer* out, tc_buffer* lse, tc_stream* stream);

/* Overwrites the three gradients. */
tc_status_t tc_attention_backward(tc_context* context, const tc_attention_desc* desc,
                                  const tc_buffer* q, const tc_buffer* k, const tc_buffer* v,
                                  const tc_buffer* out, const tc_buffer* d_out,
                                  const tc_buffer* lse, tc_buffer* d_q, tc_buffer* d_k,
                                  tc_buffer* d_v);

#ifdef __cplusplus
}
#endif
#endif
