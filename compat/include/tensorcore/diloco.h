/* DiLoCo: ranks train alone, and now and then average how far their parameters moved. */
#ifndef TENSORCORE_DILOCO_H
#define TENSORCORE_DILOCO_H

#include "tensorcore/distributed.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tc_diloco_ctx tc_diloco_ctx;

/* The form in which changes travel. What it loses is added to the next round's. */
typedef enum {
  TC_DILOCO_COMPRESS_NONE = 0,
  TC_DILOCO_COMPRESS_FP16 = 1,
  TC_DILOCO_COMPRESS_FP8 = 2,
  TC_DILOCO_COMPRESS_TOPK_1PCT = 3,
  TC_DILOCO_COMPRESS_TOPK_01PCT = 4,
  TC_DILOCO_COMPRESS_LOWRANK = 5,
  TC_DILOCO_COMPRESS_SIGNSGD = 6
} tc_diloco_compress_t;

typedef enum {
  TC_DILOCO_OUTER_SGD = 0,
  TC_DILOCO_OUTER_NESTEROV = 1,
  TC_DILOCO_OUTER_ADAM = 2
} tc_diloco_outer_optimizer_t;

typedef struct {
  int inner_steps;
  float outer_lr;
  float outer_momentum; /* Nesterov's, or Adam's first beta */
  float outer_beta2;
  float outer_eps;
  tc_diloco_outer_optimizer_t outer_optimizer;
  tc_diloco_compress_t compress;
  bool async_overlap;     /* tc_diloco_apply_outer only begins its round */
  bool tolerate_dropouts; /* a round goes on without ranks that are gone */
} tc_diloco_config;

/* With no `group`, this process is alone. */
tc_status_t tc_diloco_init(tc_dist_ctx* group, const tc_diloco_config* config,
                           tc_diloco_ctx** diloco);
tc_status_t tc_diloco_finalize(tc_diloco_ctx* diloco);

/* Before the first round. All ranks start from rank 0's values as they are now. The buffer can then
 * be neither demoted nor discarded. */
tc_status_t tc_diloco_add_parameter(tc_diloco_ctx* diloco, const char* name, tc_buffer* parameter,
                                    size_t count, tc_dtype_t dtype);

/* Counts an inner step, and says whether it is time for tc_diloco_apply_outer. */
tc_status_t tc_diloco_step(tc_diloco_ctx* diloco, bool* is_due);
tc_status_t tc_diloco_apply_outer(tc_diloco_ctx* diloco);

uint64_t tc_diloco_inner_steps_completed(const tc_diloco_ctx* diloco);

/* An overlapped round ends, and writes the parameters, in the next tc_diloco_apply_outer or
 * tc_diloco_finalize, or in one of these three. It never does so behind the caller's back. */
uint64_t tc_diloco_outer_steps_completed(const tc_diloco_ctx* diloco);
double tc_diloco_last_outer_step_seconds(const tc_diloco_ctx* diloco);
double tc_diloco_last_outer_bytes_sent(const tc_diloco_ctx* diloco);

#ifdef __cplusplus
}
#endif
#endif
