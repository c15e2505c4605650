/* Collectives among a fixed group of processes: over Gloo, and NCCL for NVIDIA GPUs.
 *
 * Nothing is encrypted or authenticated: the link and the store must be trusted. */
#ifndef TILEWRIGHT_GROUP_H
#define TILEWRIGHT_GROUP_H

#include "tilewright/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A store of the caller's: lists of one-line records, which all processes see in one order. Each
 * function returns 0 on success. They are called from any thread, one at a time. */
typedef struct tw_store {
  int32_t (*append)(void* user, const char* key, const char* record);
  /* Gives the records from index `first` on, each followed by a newline, valid until the next call.
   * A missing key has none. */
  int32_t (*read)(void* user, const char* key, int64_t first, const char** records);
  int32_t (*erase)(void* user, const char* key);
  void* user;
} tw_store;

/* How processes find each other. With neither `url` nor `store`, a process is alone. */
typedef struct tw_meeting {
  /* file://FOLDER, redis://[[USER]:PASSWORD@]HOST[:PORT][/NAME], or tcp://HOST:PORT[/NAME], which
   * rank 0 serves. An IPv6 host goes in brackets. Jobs with different NAMEs can share a server. */
  const char* url;
  const tw_store* store;
  /* This machine's address, the only one that is listened on for data. NULL: the environment's
   * TILEWRIGHT_ADDRESS, else loopback. */
  const char* address;
  double timeout_seconds; /* how long a peer may be silent */
} tw_meeting;

typedef struct tw_group_args {
  size_t struct_size;
  tw_meeting meeting;
  int32_t rank;
  int32_t size;
  int32_t avoids_nccl; /* sends GPU tensors through the host, as ranks that share a GPU must */
} tw_group_args;

static inline tw_group_args tw_default_group_args(void) {
  tw_group_args args = {sizeof(tw_group_args), {NULL, NULL, NULL, 60}, 0, 1, 0};
  return args;
}

typedef struct tw_group tw_group;

/* Returns once all ranks have met. */
TW_API tw_status tw_group_create(const tw_group_args* args, tw_group** group);
TW_API void tw_group_destroy(tw_group* group);

/* The tensor bytes that this rank has handed to Gloo. */
TW_API uint64_t tw_group_bytes_sent(tw_group* group);

/* Integer sums wrap, and their means round towards zero. */
typedef enum tw_reduction {
  TW_REDUCE_SUM = 0,
  TW_REDUCE_MEAN = 1,
  TW_REDUCE_MAX = 2,
  TW_REDUCE_MIN = 3
} tw_reduction;

/* All ranks make the same calls in the same order, and get the same bits. A call follows the work
 * on the context's stream, and returns when it is done. Reductions take f32, f16, bf16, f64, i8,
 * u8, i32 and i64; the others take any type.
 *
 * If ranks differ in the call, type or element count, all get TW_ERROR_ARGUMENT and the group stays
 * usable. After TW_ERROR_PEER it is not, and the output is undefined. */

/* In place. */
TW_API tw_status tw_all_reduce(const tw_context* context, tw_group* group, const tw_tensor* x,
                               int32_t reduction);
TW_API tw_status tw_broadcast(const tw_context* context, tw_group* group, const tw_tensor* x,
                              int32_t root);

/* `out` gets each rank's x in turn, so it has `size` times as many elements, in any shape. x may be
 * this rank's part of it. */
TW_API tw_status tw_all_gather(const tw_context* context, tw_group* group, const tw_tensor* x,
                               const tw_tensor* out);

/* `out` gets the rank-th of `size` equal parts of the reduced x. It may be that part of x. */
TW_API tw_status tw_reduce_scatter(const tw_context* context, tw_group* group, const tw_tensor* x,
                                   const tw_tensor* out, int32_t reduction);

TW_API tw_status tw_barrier(tw_group* group);

#ifdef __cplusplus
}
#endif
#endif
