/* Buffers that give up their memory, and are computed again when they are needed. */
#ifndef TENSORCORE_CHECKPOINT_H
#define TENSORCORE_CHECKPOINT_H

#include "tensorcore/device.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t tc_checkpoint_id;
typedef tc_status_t checkpoint_recompute_status_t;

/* Fills the buffer, through an op or a new tc_buffer_map. It may realize other checkpoints. */
typedef checkpoint_recompute_status_t (*tc_checkpoint_recompute_fn)(void* user);

/* A buffer has one id at most, which ends when the buffer is freed. */
tc_status_t tc_checkpoint_register(tc_buffer* buffer, tc_checkpoint_recompute_fn recompute,
                                   void* user, tc_checkpoint_id* id);
tc_status_t tc_checkpoint_unregister(tc_checkpoint_id id);

/* Each does nothing the second time. If `recompute` fails, the buffer stays discarded. */
tc_status_t tc_checkpoint_discard(tc_checkpoint_id id);
tc_status_t tc_checkpoint_realize(tc_checkpoint_id id);

int tc_checkpoint_is_resident(tc_checkpoint_id id);

/* Over the whole process. */
uint64_t tc_checkpoint_total_bytes_discarded(void);
uint64_t tc_checkpoint_count_resident(void);
uint64_t tc_checkpoint_count_discarded(void);

#ifdef __cplusplus
}
#endif
#endif
