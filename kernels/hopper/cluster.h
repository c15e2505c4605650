// A block's place in its cluster, and how blocks of a cluster meet and read each other's memory.
#pragma once

#include "prelude/prelude.h"

namespace tw::hopper {

#define TW_SPECIAL_REGISTER(function, name)       \
  TW_INLINE int function() {                      \
    int value;                                    \
    asm("mov.u32 %0, %%" name ";" : "=r"(value)); \
    return value;                                 \
  }

TW_SPECIAL_REGISTER(cluster_index, "clusterid.x")
TW_SPECIAL_REGISTER(cluster_count, "nclusterid.x")
TW_SPECIAL_REGISTER(cluster_size, "cluster_nctarank")
TW_SPECIAL_REGISTER(cluster_size_x, "cluster_nctaid.x")
TW_SPECIAL_REGISTER(cluster_size_y, "cluster_nctaid.y")
TW_SPECIAL_REGISTER(cluster_size_z, "cluster_nctaid.z")
TW_SPECIAL_REGISTER(place_x, "cluster_ctaid.x")
TW_SPECIAL_REGISTER(place_y, "cluster_ctaid.y")
TW_SPECIAL_REGISTER(place_z, "cluster_ctaid.z")

#undef TW_SPECIAL_REGISTER

TW_INLINE int cluster_rank(int x, int y, int z) {
  return x + cluster_size_x() * (y + cluster_size_y() * z);
}

// A barrier for every thread of the cluster, which makes their writes visible to each other.
TW_INLINE void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// The same with no wait for writes in flight.
TW_INLINE void meet_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// Where the block of rank `rank` has what this block has at `address`.
TW_INLINE uint32_t address_in_block(uint32_t address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

template <class T>
TW_INLINE T read_cluster(uint32_t address) {
  uint32_t bits;
  asm volatile("ld.shared::cluster.b32 %0, [%1];" : "=r"(bits) : "r"(address));
  return bit_cast<T>(bits);
}

}  // namespace tw::hopper
