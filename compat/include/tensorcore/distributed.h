/* Collectives. Nothing is encrypted or authenticated. */
#ifndef TENSORCORE_DISTRIBUTED_H
#define TENSORCORE_DISTRIBUTED_H

#include "tensorcore/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* RING and GLOO both run over Gloo. SINGLE is for a world of one. */
typedef enum { TC_DIST_SINGLE = 0, TC_DIST_RING = 1, TC_DIST_GLOO = 2 } tc_dist_backend_t;

typedef enum {
  TC_REDUCE_SUM = 0,
  TC_REDUCE_AVG = 1,
  TC_REDUCE_MAX = 2,
  TC_REDUCE_MIN = 3
} tc_reduce_op_t;

typedef struct tc_dist_ctx tc_dist_ctx;

/* Ranks meet at tcp://HOST:PORT or gloo+tcp://HOST:PORT, which rank 0 serves. On several machines,
 * each must have its own address in TILEWRIGHT_ADDRESS. A world of one needs no `url`. */
tc_status_t tc_dist_init(tc_context* context, tc_dist_backend_t backend, int world_size, int rank,
                         const char* url, tc_dist_ctx** group);
tc_status_t tc_dist_finalize(tc_dist_ctx* group);

int tc_dist_world_size(const tc_dist_ctx* group);
int tc_dist_rank(const tc_dist_ctx* group);

/* In place, on `count` elements. */
tc_status_t tc_allreduce(tc_dist_ctx* group, tc_buffer* buffer, size_t count, tc_dtype_t dtype,
                         tc_reduce_op_t reduction);
tc_status_t tc_broadcast(tc_dist_ctx* group, tc_buffer* buffer, size_t count, tc_dtype_t dtype,
                         int root);

/* `all` gets `count` elements from each rank in turn. */
tc_status_t tc_allgather(tc_dist_ctx* group, const tc_buffer* own, tc_buffer* all, size_t count,
                         tc_dtype_t dtype);

tc_status_t tc_barrier(tc_dist_ctx* group);

#ifdef __cplusplus
}
#endif
#endif
