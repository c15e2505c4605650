/* Quantising activations to 8 bits or fewer, with scales that tw_matmul takes as they are. */
#ifndef TILEWRIGHT_QUANTIZE_ROWS_H
#define TILEWRIGHT_QUANTIZE_ROWS_H

#include "tilewright/rows.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tw_scale_rounding {
  TW_SCALE_NEAREST = 0,      /* in its type; e8m0 takes this as TW_SCALE_POWER_OF_TWO */
  TW_SCALE_POWER_OF_TWO = 1, /* up, so that no element saturates */
  TW_SCALE_OCP = 2           /* as the MX specification: peak and highest go down to powers of 2 */
} tw_scale_rounding;

typedef enum tw_tensor_scale_use {
  TW_TENSOR_SCALE_GIVEN = 0,
  TW_TENSOR_SCALE_INVERSE = 1, /* given as its reciprocal, like NVFP4's "global scale" */
  TW_TENSOR_SCALE_COMPUTED = 2 /* an output with one element; x is read twice */
} tw_tensor_scale_use;

/*   y     = activation(x) * up, or the norm of x, in f32
 *   peak  = the largest |y| of a group, and at least least_peak
 *   scale = peak / highest / tensor_scale, rounded
 *   out   = y * (1 / (scale * tensor_scale)), from lowest to highest, rounded to nearest even
 *
 * So out * scale * tensor_scale stands for y. At least one of the two scales is there. A computed
 * tensor_scale is the peak of all y over `highest`, and over 448 too if there are e4m3 `scales`.
 *
 * A computed scale is never 0: it is at least 2^-126, or 2^-9 in e4m3. It is NaN if what it covers
 * is not all finite. Elements saturate, and a type with no NaN takes that as 0. */
typedef struct tw_quantize_rows_args {
  size_t struct_size;
  const tw_tensor* x; /* [..., N]; f32, f16 or bf16 */
  /* Like x, in i8 or a small float. TW_E2M1_X2 is [..., N / 2], and needs a `group`. */
  const tw_tensor* out;

  const tw_tensor* scales; /* an output, [..., the groups in a row]; f32, e8m0 or e4m3 */
  /* Columns that share a scale: a power of two from 16 to 1024, or 0 for a whole row. The last
   * group may be cut short. */
  int32_t group;
  int32_t scale_rounding;        /* a tw_scale_rounding */
  const tw_tensor* tensor_scale; /* f32; if it is given, it broadcasts to [..., 1] */
  int32_t tensor_scale_use;      /* a tw_tensor_scale_use */

  double least_peak;
  double lowest; /* if both are 0, the range of out's type */
  double highest;

  /* These three do not go with `norm`. */
  int32_t activation;  /* a tw_activation up to SiLU */
  const tw_tensor* up; /* like x */
  /* i32 or i64 [...] for an x of [..., M, N]: how many rows each matrix has. The others may hold
   * anything. They count towards no scale, and nothing is written for them. */
  const tw_tensor* row_counts;

  /* Its x and out are not used, and it has no mean or rstd. It may have a residual and a sum. */
  const tw_norm_args* norm;
  int32_t is_layer_norm;
} tw_quantize_rows_args;

/* The arguments for a scale in each row. */
TW_API tw_quantize_rows_args tw_default_quantize_rows_args(const tw_tensor* x, const tw_tensor* out,
                                                           const tw_tensor* scales);

TW_API tw_status tw_quantize_rows(const tw_context* context, const tw_quantize_rows_args* args);

#ifdef __cplusplus
}
#endif
#endif
