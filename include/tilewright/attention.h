/* Attention, its gradients, and the merging of partial results. */
#ifndef TILEWRIGHT_ATTENTION_H
#define TILEWRIGHT_ATTENTION_H

#include "tilewright/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TW_MAX_HEAD_SIZE 256

/* The most queries, keys, or sequences times heads. */
#define TW_MAX_ATTENTION_SIZE 500000000

/* Which key a query stands at, for causal masks, windows and ALiBi. */
typedef enum tw_alignment {
  TW_BOTTOM_RIGHT = 0, /* the last query at the last key */
  TW_TOP_LEFT = 1      /* the first query at the first key */
} tw_alignment;

typedef enum tw_precision {
  TW_PRECISION_FULL = 0,
  TW_PRECISION_8BIT = 1 /* allows 8-bit products, where the device is faster for them */
} tw_precision;

/* For each query i, which stands at key p, and each key j that it sees:
 *
 *   score = scale * dot(q[i], k[j])
 *   score = soft_cap * tanh(score / soft_cap)            if soft_cap is not 0
 *   score += mask[i, j] - alibi_slope * |p - j|
 *   out[i] = sum over j of dropout(softmax(score))[j] * v[j]
 *   lse[i] = log(sum over j of exp(score))
 *
 * A query that sees no key gets zeros, and an lse of -infinity. Keys past a sequence's length are
 * never used, whatever they hold. q, k, v and out share a type: f32, f16 or bf16. H is a multiple
 * of Hkv, and head h reads key head h / (H / Hkv). D and Dv are 1 to TW_MAX_HEAD_SIZE.
 *
 * Starts, lengths and pages are i32 tensors on the call's device. A GPU finds a bad value in them
 * while it runs: it skips that sequence or page, and a later call or tw_synchronize reports it. */
typedef struct tw_attention_args {
  size_t struct_size;
  const tw_tensor* q;   /* [B, H, Sq, D] */
  const tw_tensor* k;   /* [B, Hkv, Sk, D] */
  const tw_tensor* v;   /* [B, Hkv, Sk, Dv] */
  const tw_tensor* out; /* [B, H, Sq, Dv] */
  const tw_tensor* lse; /* optional; f32 [B, H, Sq] */
  double scale;         /* NaN: 1 / sqrt(D) */
  int32_t precision;    /* a tw_precision */

  /* A query sees the keys that all of these allow. */
  int32_t alignment;    /* a tw_alignment */
  int32_t causal;       /* not 0: j <= p */
  int64_t window_left;  /* not -1: j >= p - window_left, or j < sink_tokens */
  int64_t window_right; /* not -1: j <= p + window_right */
  int64_t sink_tokens;
  const tw_tensor* mask; /* broadcast to [B, H, Sq, Sk]: bool (true: seen), or floats to add */
  const tw_tensor* block_mask; /* bool, broadcast to [B, H, ceil(Sq / rows), ceil(Sk / columns)] */
  int32_t block_rows;          /* both powers of two, from 16 to 65,536 */
  int32_t block_columns;

  double soft_cap;
  const tw_tensor* alibi_slopes; /* f32, broadcast to [B, H] */

  /* The chance, below 1, of dropping a weight. A seed drops the same ones on every device. */
  double dropout;
  uint64_t seed;
  const tw_tensor* device_seed; /* optional; i32 [2], the low and high half of a number that is
                                   added to `seed`, so that each replay of a graph can differ */

  /* Packed sequences. Given query_starts, q, out and lse have a first axis of 1, and sequence b is
   * their rows from query_starts[b] up to query_starts[b + 1]; rows of no sequence are not written.
   * Likewise key_starts for k and v. Masks count from each sequence's own start, and their Sq and
   * Sk are max_queries and max_keys. */
  const tw_tensor* query_starts; /* [B + 1] */
  const tw_tensor* key_starts;   /* [B + 1] */
  int64_t max_queries; /* a bound on the lengths; 0: the number of rows, which is slower */
  int64_t max_keys;

  /* A cache of keys, in place of key_starts. Sequence b has key_lengths[b] of them. With a page
   * table, k and v are [pages, Hkv, page size, D or Dv], Sk is P * page size, and key j lies in
   * page page_table[b, j / page size]. */
  const tw_tensor* key_lengths; /* [B] */
  const tw_tensor* page_table;  /* [B, P]; needs key_lengths */

  /* Keys and values for the queries' own tokens, shaped like q but for Hkv and Dv. They are first
   * written into k and v as each sequence's last keys, which key_lengths already counts. */
  const tw_tensor* new_k;
  const tw_tensor* new_v;
} tw_attention_args;

/* The arguments of plain attention, with blocks of 128 x 128 should a block mask be added. */
TW_API tw_attention_args tw_default_attention_args(const tw_tensor* q, const tw_tensor* k,
                                                   const tw_tensor* v, const tw_tensor* out);

TW_API tw_status tw_attention(const tw_context* context, const tw_attention_args* args);

/* Describes a dense `out`, and `lse` unless that is NULL, for the q and v of `args`: all but the
 * data pointers. */
TW_API tw_status tw_attention_output(const tw_attention_args* args, tw_tensor* out, tw_tensor* lse);

/* The gradients are written, not added to; rows of no sequence, and keys past a length, get zeros.
 * They are the same bits on every run. */
typedef struct tw_attention_backward_args {
  size_t struct_size;
  const tw_attention_args* forward; /* as it ran, with out and lse; not paged, appended or 8-bit */
  const tw_tensor* d_out;
  const tw_tensor* d_lse; /* optional */
  const tw_tensor* d_q;
  const tw_tensor* d_k;
  const tw_tensor* d_v;
} tw_attention_backward_args;

TW_API tw_status tw_attention_backward(const tw_context* context,
                                       const tw_attention_backward_args* args);

/* Joins the results of the same queries on two separate sets of keys into the result on both. */
typedef struct tw_attention_merge_args {
  size_t struct_size;
  const tw_tensor* out_a; /* [B, H, Sq, Dv]; each of the three may have any float type */
  const tw_tensor* lse_a; /* f32 [B, H, Sq] */
  const tw_tensor* out_b;
  const tw_tensor* lse_b;
  const tw_tensor* out; /* may be out_a itself */
  const tw_tensor* lse; /* optional; may be lse_a itself */
} tw_attention_merge_args;

TW_API tw_status tw_attention_merge(const tw_context* context, const tw_attention_merge_args* args);

#ifdef __cplusplus
}
#endif
#endif
