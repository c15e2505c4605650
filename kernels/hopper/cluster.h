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

// A barrier for every thread of the cluster, which does not wait for their writes.
TW_INLINE void meet_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// The same, after which they see each other's writes to shared memory.
TW_INLINE void sync_cluster() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
#else
  asm volatile("fence.acq_rel.cluster;" ::: "memory");  // takes a round trip to L2
#endif
  meet_cluster();
}

// Where the block of rank `rank` has what this block has at `address`.
TW_INLINE uint32_t address_in_block(uint32_t address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

// Narrower reads of another block's memory are several times slower for each byte.
TW_INLINE Vector<uint32_t, 4> read_cluster(uint32_t address) {
  Vector<uint32_t, 4> bits;
  asm volatile("ld.shared::cluster.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits[0]), "=r"(bits[1]), "=r"(bits[2]), "=r"(bits[3])
               : "r"(address));
  return bits;
}

// Writes to another block's memory, and counts the bytes in at that block's `barrier`.
TW_INLINE void send_to_block(uint32_t address, const Vector<float, 4>& values, uint32_t barrier) {
  asm volatile(
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, "
      "[%5];" ::"r"(address),
      "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]), "r"(barrier)
      : "memory");
}

}  // namespace tw::hopper
