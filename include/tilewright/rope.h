/* Rotary position embedding, with the steps around it fused in. It is a row op: see rows.h. */
#ifndef TILEWRIGHT_ROPE_H
#define TILEWRIGHT_ROPE_H

#include "tilewright/rows.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Turns P pairs of columns in each head of q and k, and multiplies them by `magnitude`:
 *
 *   (a, b) -> (a cos - b sin, b cos + a sin)
 *
 * Pair i is columns i and i + P, or 2i and 2i + 1 if is_interleaved. Columns from 2P on are not
 * turned. The angles come from one of:
 *
 *   positions and frequencies     position * frequencies[i], a product in f32
 *   positions, cos and sin        row `position` of the two tables, each [any, P]
 *   cos and sin                   each broadcast to [..., heads, S, P]
 *
 * Either q or k may be NULL. Tokens that are stored as [S, heads, D] are a view with swapped
 * strides. A position outside the tables is found while the op runs, and its heads are not written;
 * a place outside a cache skips that write. The call fails on a CPU, and on a GPU a later call or
 * tw_synchronize does. */
typedef struct tw_rope_args {
  size_t struct_size;
  const tw_tensor* q;     /* [..., H, S, D] */
  const tw_tensor* k;     /* [..., Hkv, S, D] */
  const tw_tensor* q_out; /* like q; may be q itself */
  const tw_tensor* k_out; /* like k; may be k itself; optional if there is a k_cache */

  const tw_tensor* positions;   /* i32 or i64, broadcast to [..., heads, S] */
  const tw_tensor* frequencies; /* f32 [P] */
  const tw_tensor* cos;
  const tw_tensor* sin;
  double magnitude;
  int32_t is_interleaved;
  int32_t is_inverse; /* turns the other way, which makes the gradient of q from that of q_out */

  /* Each optional, [D]: the heads first go through RMSNorm with this weight. */
  const tw_tensor* q_norm_weight;
  const tw_tensor* k_norm_weight;
  double epsilon;

  /* Each cache is optional. The turned k, and v as it is, go to row `place` of theirs. Rows that
   * name one place leave it undefined. */
  const tw_tensor* v;       /* [..., Hkv, S, Dv]; given with v_cache */
  const tw_tensor* k_cache; /* [..., Hkv, any, D] */
  const tw_tensor* v_cache; /* [..., Hkv, any, Dv] */
  const tw_tensor* places;  /* like positions; NULL if the positions are the places */
} tw_rope_args;

/* The arguments that turn q and k in place, with a magnitude of 1. The angles are left to set. */
TW_API tw_rope_args tw_default_rope_args(const tw_tensor* q, const tw_tensor* k);

TW_API tw_status tw_rope(const tw_context* context, const tw_rope_args* args);

#ifdef __cplusplus
}
#endif
#endif
