/* Moving buffers to slower memory and back. */
#ifndef TENSORCORE_MEMORY_TIER_H
#define TENSORCORE_MEMORY_TIER_H

#include "tensorcore/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The two remote tiers hold nothing, and a move to one is refused. */
typedef enum {
  TC_TIER_L0_DEVICE = 0,
  TC_TIER_L1_HOST_RAM = 1,
  TC_TIER_L2_REMOTE_RAM = 2,
  TC_TIER_L3_LOCAL_NVME = 3, /* a file in the system's temporary folder */
  TC_TIER_L4_REMOTE_NVME = 4
} tc_memory_tier_t;

/* Which demoted buffers go further down first, should their tier be full. */
typedef enum {
  TC_TIER_HINT_HOT = 0,
  TC_TIER_HINT_WARM = 1,
  TC_TIER_HINT_COLD = 2,
  TC_TIER_HINT_ICE = 3
} tc_tier_hint_t;

tc_status_t tc_buffer_set_tier_hint(tc_buffer* buffer, tc_tier_hint_t hint);
tc_status_t tc_buffer_get_tier(const tc_buffer* buffer, tc_memory_tier_t* tier);

/* Each does nothing to a buffer that is there or beyond, and waits if there is no stream. Demoting
 * ends the use of a mapped pointer. Any op, or tc_buffer_map, brings the buffer back. */
tc_status_t tc_buffer_promote_async(tc_buffer* buffer, tc_memory_tier_t tier, tc_stream* stream);
tc_status_t tc_buffer_demote_async(tc_buffer* buffer, tc_memory_tier_t tier, tc_stream* stream);
tc_status_t tc_buffer_tier_sync(tc_buffer* buffer);

/* In bytes. Either pointer may be NULL. */
tc_status_t tc_memory_tier_usage(tc_context* context, tc_memory_tier_t tier, uint64_t* used,
                                 uint64_t* capacity);

#ifdef __cplusplus
}
#endif
#endif
