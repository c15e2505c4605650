// Attention, with the first query at the first key.
#include "tensorcore/attention.h"

#include "call.h"
#include "tilewright/attention.h"

using namespace tc;

namespace {

// The library's ALiBi takes the distance without its sign, which is the same for causal attention.
// Otherwise the bias is a mask. It depends on j - i alone, so each head's is a view of one row.
void add_alibi(Call& call, const tc_attention_desc& desc, tw_attention_args& args) {
  if (desc.causal) {
    args.alibi_slopes = call.upload({desc.alibi_slopes, desc.alibi_slopes + desc.heads});
    return;
  }
  std::vector<float> biases;
  for (int head = 0; head < desc.heads; ++head) {
    for (int ahead = 1 - desc.seq_q; ahead < desc.seq_kv; ++ahead) {
      biases.push_back(desc.alibi_slopes[head] * static_cast<float>(ahead));
    }
  }
  tw_tensor* mask = call.upload(std::move(biases));
  *mask = {.data = static_cast<float*>(mask->data) + desc.seq_q - 1,
           .dtype = TW_F32,
           .device = mask->device,
           .rank = 3,
           .shape = {desc.heads, desc.seq_q, desc.seq_kv},
           .strides = {int64_t{desc.seq_q} + desc.seq_kv - 1, -1, 1}};
  args.mask = mask;
}

// All but out and lse.
tw_attention_args read_inputs(Call& call, const tc_attention_desc& desc, const tc_buffer* q,
                              const tc_buffer* k, const tc_buffer* v) {
  require(desc.io_dtype <= TC_DTYPE_F32 && desc.accum_dtype == TC_DTYPE_F32,
          "attention takes f16, bf16 or f32, with f32 sums", TC_ERR_UNSUPPORTED_DTYPE);
  const tw_dtype dtype = to_library(desc.io_dtype);
  const int key_heads = desc.kv_heads > 0 ? desc.kv_heads : desc.heads;
  require(key_heads > 0 && desc.heads % key_heads == 0, "kv_heads does not divide heads");
  const Sizes keys = {desc.batch, key_heads, desc.seq_kv, desc.head_dim};
  tw_attention_args args = tw_default_attention_args(
      call.read(q, dtype, {desc.batch, desc.heads, desc.seq_q, desc.head_dim}),
      call.read(k, dtype, keys), call.read(v, dtype, keys), nullptr);
  args.scale = desc.softmax_scale;
  args.alignment = TW_TOP_LEFT;
  args.causal = desc.causal ? 1 : 0;
  args.window_left = desc.window_size > 0 ? desc.window_size : -1;
  if (desc.alibi_slopes != nullptr) {
    add_alibi(call, desc, args);
  }
  return args;
}

}  // namespace

tc_status_t tc_attention_forward(tc_context* context, const tc_attention_desc* desc,
                                 const tc_buffer* q, const tc_buffer* k, const tc_buffer* v,
                                 tc_buffer* out, tc_buffer* lse) {
  return tc_attention_forward_async(context, desc, q, k, v, out, lse, nullptr);
}

tc_status_t tc_attention_forward_async(tc_context* context, const tc_attention_desc* desc,
                                       const tc_buffer* q, const tc_buffer* k, const tc_buffer* v,
                                       tc_buffer* out, tc_buffer* lse, tc_stream* stream) {
  return run(context, stream, [&](Call& call) {
    tw_attention_args args = read_inputs(call, given(desc), q, k, v);
    args.out = call.write(out, to_library(desc->io_dtype),
                          {desc->batch, desc->heads, desc->seq_q, desc->head_dim});
    if (desc->return_lse) {
      args.lse = call.write(lse, TW_F32, {desc->batch, desc->heads, desc->seq_q});
    }
    check(tw_attention(call.context(), &args));
  });
}

tc_status_t tc_attention_backward(tc_context* context, const tc_attention_desc* desc,
                                  const tc_buffer* q, const tc_buffer* k, const tc_buffer* v,
                                  const tc_buffer* out, const tc_buffer* d_out,
                                  const tc_buffer* lse, tc_buffer* d_q, tc_buffer* d_k,
                                  tc_buffer* d_v) {
  return run(context, [&](Call& call) {
    tw_attention_args forward = read_inputs(call, given(desc), q, k, v);
    const tw_dtype dtype = to_library(desc->io_dtype);
    const Sizes queries = {desc->batch, desc->heads, desc->seq_q, desc->head_dim};
    const Sizes keys = {desc->batch, forward.k->shape[1], desc->seq_kv, desc->head_dim};
    forward.out = call.read(out, dtype, queries);
    forward.lse = call.read(lse, TW_F32, {desc->batch, desc->heads, desc->seq_q});
    const tw_attention_backward_args args = {.struct_size = sizeof args,
                                             .forward = &forward,
                                             .d_out = call.read(d_out, dtype, queries),
                                             .d_lse = nullptr,
                                             .d_q = call.write(d_q, dtype, queries),
                                             .d_k = call.write(d_k, dtype, keys),
                                             .d_v = call.write(d_v, dtype, keys)};
    check(tw_attention_backward(call.context(), &args));
  });
}
