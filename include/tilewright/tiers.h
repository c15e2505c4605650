/* Buffers that move between a device, host memory and disk, or are discarded and recomputed. */
#ifndef TILEWRIGHT_TIERS_H
#define TILEWRIGHT_TIERS_H

#include "tilewright/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tw_tier {
  TW_TIER_DEVICE = 0,
  TW_TIER_HOST = 1, /* pinned, if the device is a GPU */
  TW_TIER_DISK = 2,
  TW_TIER_DISCARDED = 3
} tw_tier;

/* A full tier makes room by moving buffers one tier down: the coldest first, then the longest
 * unused. */
typedef enum tw_hint {
  TW_HINT_HOT = 0,
  TW_HINT_WARM = 1,
  TW_HINT_COLD = 2,
  TW_HINT_ICE = 3
} tw_hint;

typedef struct tw_tiers_args {
  size_t struct_size;
  tw_device device;
  const char* folder;   /* for the disk tier; NULL: the system's temporary one */
  uint64_t capacity[3]; /* in bytes, by tier; 0: whatever it has */
  int32_t is_managed;   /* the host can use a GPU's acquired buffers too, while no kernel does */
} tw_tiers_args;

static inline tw_tiers_args tw_default_tiers_args(tw_device device) {
  tw_tiers_args args = {sizeof(tw_tiers_args), device, NULL, {0, 0, 0}, 0};
  return args;
}

/* By tier. A buffer that is moving counts where it was. */
typedef struct tw_tiers_usage {
  size_t struct_size; /* set by the caller */
  uint64_t bytes[4];
  uint64_t buffers[4];
  uint64_t capacity[3]; /* as given, else the size of the memory or the disk */
} tw_tiers_usage;

typedef struct tw_tiers tw_tiers;
typedef struct tw_tiered tw_tiered;

/* Its buffers may outlive it. */
TW_API tw_status tw_tiers_create(const tw_tiers_args* args, tw_tiers** tiers);
TW_API void tw_tiers_destroy(tw_tiers* tiers);
TW_API tw_status tw_tiers_describe(tw_tiers* tiers, tw_tiers_usage* usage);

/* A new buffer is on the device, with undefined contents. */
TW_API tw_status tw_tiered_create(tw_tiers* tiers, size_t bytes, int32_t hint, tw_tiered** buffer);
TW_API void tw_tiered_destroy(tw_tiered* buffer);

TW_API tw_status tw_tiered_set_hint(tw_tiered* buffer, int32_t hint);
TW_API tw_status tw_tiered_tier(tw_tiered* buffer, int32_t* tier);

/* Brings the buffer to the device, recomputing it if it was discarded, and holds it there until it
 * is released as often. The context's stream is the one whose queued work may still use it. */
TW_API tw_status tw_tiered_acquire(tw_tiered* buffer, void** data);
TW_API tw_status tw_tiered_release(const tw_context* context, tw_tiered* buffer);

/* Queues a move and returns. An acquired buffer is refused; a discarded one stays so. A move that
 * fails leaves the buffer whole where it was, and the next wait reports it. */
TW_API tw_status tw_tiered_move(tw_tiered* buffer, int32_t tier);
TW_API tw_status tw_tiered_wait(tw_tiered* buffer);

/* Fills `data` again, and returns 0 on success. It runs on the thread that acquires the buffer, and
 * may acquire any buffer. What it queues on a GPU must be done when it returns. */
typedef int32_t (*tw_recompute)(void* user, void* data, size_t bytes);

/* Makes the buffer an activation checkpoint, which can be discarded. NULL undoes that. */
TW_API tw_status tw_tiered_set_recompute(tw_tiered* buffer, tw_recompute recompute, void* user);
TW_API tw_status tw_tiered_discard(tw_tiered* buffer);

#ifdef __cplusplus
}
#endif
#endif
