/* DiLoCo: workers train alone for many steps, then average how far they moved.
 *
 * In a round, each worker sends change = its weights - the shared weights; an outer optimiser moves
 * the shared weights, which are f32, along the mean change; and each worker goes on from them.
 * Workers may die, stall or join at any time. A round is applied by all survivors or by none. */
#ifndef TILEWRIGHT_DILOCO_H
#define TILEWRIGHT_DILOCO_H

#include "tilewright/group.h"

#ifdef __cplusplus
extern "C" {
#endif

/* With d the mean change, the shared weights move by outer_lr times: */
typedef enum tw_outer_optimizer {
  TW_OUTER_NESTEROV = 0, /* d + momentum v, after v = momentum v + d */
  TW_OUTER_SGD = 1,      /* d */
  TW_OUTER_ADAM = 2      /* Adam's bias-corrected step, with momentum as its first beta */
} tw_outer_optimizer;

/* The form in which changes travel. What a form loses is added to the next round's change. */
typedef enum tw_exchange {
  TW_EXCHANGE_F32 = 0,
  TW_EXCHANGE_F16 = 1,
  TW_EXCHANGE_FP8 = 2,
  TW_EXCHANGE_TOP_K = 3,
  TW_EXCHANGE_LOW_RANK = 4,
  TW_EXCHANGE_SIGN = 5
} tw_exchange;

typedef struct tw_diloco_args {
  size_t struct_size;
  tw_meeting meeting;
  /* Optional, or -1. The lowest rank's weights start a run. Rank 0 serves a tcp:// store; with no
   * ranks, the first worker that can listen on its address does. */
  int32_t rank;
  int32_t workers;         /* how many must be there to start a run; any number may join later */
  int32_t least_workers;   /* a round with fewer is an error */
  double patience_seconds; /* how long to wait for those that start a run, or for a lost store */

  int64_t inner_steps;   /* in a round; this and overlap_steps may differ among workers */
  int64_t overlap_steps; /* how many steps of the next round run during the exchange */

  int32_t outer_optimizer; /* a tw_outer_optimizer */
  double outer_lr;
  double outer_momentum;
  double outer_beta2;
  double outer_eps;

  int32_t exchange;      /* a tw_exchange */
  double top_k_fraction; /* of the elements, that TW_EXCHANGE_TOP_K keeps */
  int32_t low_rank;      /* of TW_EXCHANGE_LOW_RANK's factors */

  /* May be NULL. A call that waits for other workers asks this ten times a second, on its own
   * thread, and returns TW_ERROR_STOPPED unless it gives 0. The round stays under way. */
  int32_t (*should_stop)(void* user);
  void* user;
} tw_diloco_args;

TW_API tw_diloco_args tw_default_diloco_args(void);

typedef struct tw_diloco_status {
  size_t struct_size;    /* set by the caller */
  int64_t rounds;        /* that the shared weights have had */
  int64_t steps;         /* the inner steps in those rounds, and this worker's since */
  int32_t is_exchanging; /* a round has begun and is not finished */
  /* Of the last round: */
  int32_t workers;
  int32_t contributors; /* those whose change counted */
  int32_t contributed;  /* not if this worker joined, came too late, or had Inf or NaN */
  double seconds;       /* from arriving to the verdict */
  uint64_t bytes_sent;
  uint64_t total_bytes_sent;
} tw_diloco_status;

typedef struct tw_diloco tw_diloco;

TW_API tw_status tw_diloco_create(const tw_diloco_args* args, tw_diloco** diloco);

/* Leaves the run, so that the others need not wait. A round under way is given up. */
TW_API void tw_diloco_destroy(tw_diloco* diloco);

/* Names a trainable tensor: f32, f16 or bf16, on any device. Its values, read now on the default
 * stream, are its first shared weights. Workers must agree on names and shapes, in any order. After
 * any of the calls below, this only tells where a known parameter has moved.
 *
 * Those calls alone read and write parameters: on the context's stream if they are on its device,
 * else on the default one. */
TW_API tw_status tw_diloco_set_parameter(tw_diloco* diloco, const char* name,
                                         const tw_tensor* parameter);

/* Starts a run with the other workers, or waits for a running one's next round. Of the states that
 * meet, all take the one with the most rounds. The first step or round joins if the caller has not.
 */
TW_API tw_status tw_diloco_join(const tw_context* context, tw_diloco* diloco);

/* Call after each inner step: begins and finishes rounds as they fall due. A worker that keeps the
 * others waiting for half the time-out ends its round early. After a failure, the parameters keep
 * their progress and the next call tries again. */
TW_API tw_status tw_diloco_step(const tw_context* context, tw_diloco* diloco);

/* Holds a whole round now, after which the parameters are the shared weights. */
TW_API tw_status tw_diloco_sync(const tw_context* context, tw_diloco* diloco);

/* The two halves of a round, for a caller with its own schedule. The first finishes any earlier
 * round, and starts the exchange in the background. The second waits for it, if there is one, and
 * sets each parameter to the shared weights plus what it has moved since the round began. */
TW_API tw_status tw_diloco_begin_round(const tw_context* context, tw_diloco* diloco);
TW_API tw_status tw_diloco_finish_round(const tw_context* context, tw_diloco* diloco);

TW_API tw_status tw_diloco_describe(tw_diloco* diloco, tw_diloco_status* status);

/* Copies a parameter's shared weights to host memory, dense. `count` must be its element count. */
TW_API tw_status tw_diloco_read_shared(tw_diloco* diloco, const char* name, float* out,
                                       size_t count);

/* The file holds the shared state, and this worker's parameters, steps and error feedback. A save
 * that fails or is killed leaves the previous file whole; a load that fails changes nothing. */
TW_API tw_status tw_diloco_save(const tw_context* context, tw_diloco* diloco, const char* path);
TW_API tw_status tw_diloco_load(const tw_context* context, tw_diloco* diloco, const char* path);

#ifdef __cplusplus
}
#endif
#endif
