// The prelude for AMD GPUs. prelude/nvidia.h states the contracts of the functions they share.
#pragma once

// From here on every function is a device function, as under NVRTC's -default-device.
#pragma clang force_cuda_host_device begin

#define TW_INLINE inline __attribute__((always_inline))
#define TW_COPY_BYTES __builtin_memcpy
#define TW_UNROLL_LONG _Pragma("unroll 2")

#define TW_KERNEL(name, Kernel)                                                                   \
  _Pragma("clang force_cuda_host_device end") extern "C"                                          \
      __attribute__((global, amdgpu_flat_work_group_size(Kernel::threads, Kernel::threads))) void \
      name(const Kernel::Arguments arguments, const unsigned blocks) {                            \
    if (tw::block_index() < blocks) {                                                             \
      Kernel::run(arguments);                                                                     \
    }                                                                                             \
  }

#include "prelude/amd_grid.h"
#include "prelude/gpu.h"

namespace tw {

#if defined(__GFX9__)
constexpr int lane_count = 64;
#else
constexpr int lane_count = 32;
#endif

TW_INLINE int thread_index() {
  return static_cast<int>(__builtin_amdgcn_workitem_id_x());
}

TW_INLINE int lane_index() {
  return thread_index() % lane_count;
}

template <class T>
TW_INLINE T read_lane(T value, int lane) {
  return bit_cast<T>(__builtin_amdgcn_ds_bpermute(4 * lane, bit_cast<int>(value)));
}

template <class T>
TW_INLINE T exchange_lanes(T value, int mask) {
  return read_lane(value, lane_index() ^ mask);
}

TW_INLINE int first_lane_where(bool condition) {
  const uint64_t lanes = __builtin_amdgcn_ballot_w64(condition);
  return lanes == 0 ? lane_count : __builtin_ctzll(lanes);
}

TW_INLINE int warp_index() {
  return __builtin_amdgcn_readfirstlane(thread_index() / lane_count);
}

TW_INLINE uint32_t block_index() {
  return __builtin_amdgcn_workgroup_id_x() + __builtin_amdgcn_workgroup_id_y() * amd_grid_width;
}

// Kernels that ask have a few blocks for each processor, so their grid is never folded.
TW_INLINE uint32_t block_count() {
  return __builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x();
}

TW_INLINE void sync_block() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

template <int threads>
TW_INLINE void sync_first() {
  sync_block();
}

TW_INLINE void sync_warp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

template <class Arguments>
TW_INLINE void warm(const Arguments& /*arguments*/) {}

// Kernels of one stream never overlap here.
TW_INLINE void wait_for_earlier_kernels() {}
TW_INLINE void join_earlier_kernel() {}
TW_INLINE void allow_next_kernel() {}

template <class T>
TW_INLINE T* step_global(T* pointer, int64_t bytes) {
  return pointer + bytes / static_cast<int64_t>(sizeof(T));
}

extern __attribute__((shared, aligned(16))) char shared_bytes[];

TW_INLINE char* shared_memory() {
  return shared_bytes;
}

TW_INLINE void add_to_shared(uint32_t* sum, uint32_t value) {
  __atomic_fetch_add(sum, value, __ATOMIC_RELAXED);
}

TW_INLINE uint32_t pinned(uint32_t value) {
  return value;
}

// With more, the compiler keeps the addresses of all trips in registers.
constexpr int unrolling(int /*trips*/) {
  return 2;
}

TW_INLINE void keep_order() {
  __builtin_amdgcn_sched_barrier(0);
}

TW_INLINE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(static_cast<const char*>(pointer) - shared_bytes);
}

TW_INLINE char* shared_pointer(uint32_t address) {
  return shared_bytes + address;
}

constexpr bool copies_in_background = false;

// The copy goes through registers and is done on return, so there is nothing to wait for.
TW_INLINE void start_copy(uint32_t to, const void* from) {
  *reinterpret_cast<Vector<uint32_t, 4>*>(shared_bytes + to) =
      *static_cast<const Vector<uint32_t, 4>*>(from);
}

TW_INLINE void start_copy(uint32_t to, const void* from, int bytes) {
  if (bytes == 16) {
    start_copy(to, from);
    return;
  }
  *reinterpret_cast<Vector<uint32_t, 4>*>(shared_bytes + to) = {};
#pragma nounroll
  for (int index = 0; index < bytes; ++index) {
    shared_bytes[to + index] = static_cast<const char*>(from)[index];
  }
}

TW_INLINE void close_copy_group() {}

template <int pending>
TW_INLINE void wait_for_copies() {}

TW_INLINE void prefetch_to_l2(const void* /*pointer*/) {}

// The instruction takes a byte for each place.
TW_INLINE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t places) {
  const uint32_t halves = (places & 0xffU) | (places & 0xff00U) << 8;
  return __builtin_amdgcn_perm(high, low, (halves | halves << 4) & 0x07070707U);
}

TW_INLINE uint32_t multiply_add_f16_pair(uint32_t a, uint32_t b, uint32_t c) {
  using Pair = _Float16 __attribute__((ext_vector_type(2)));
  return bit_cast<uint32_t>(
      __builtin_elementwise_fma(bit_cast<Pair>(a), bit_cast<Pair>(b), bit_cast<Pair>(c)));
}

// The sum plus the products of both halves. gfx90a's instruction would flush subnormals to zero.
TW_INLINE float add_f16_products(uint32_t a, uint32_t b, float sum) {
  using Pair = _Float16 __attribute__((ext_vector_type(2)));
  const auto x = bit_cast<Pair>(a);
  const auto y = bit_cast<Pair>(b);
#if defined(__gfx906__) || defined(__gfx908__) || defined(__gfx942__) || defined(__gfx950__) ||   \
    defined(__gfx1011__) || defined(__gfx1012__) || defined(__gfx1030__) || defined(__GFX11__) || \
    defined(__gfx1200__) || defined(__gfx1201__)
  return __builtin_amdgcn_fdot2(x, y, sum, false);
#else
  return __builtin_fmaf(x[1], y[1], __builtin_fmaf(x[0], y[0], sum));
#endif
}

template <int half>
TW_INLINE uint32_t repeat_half(uint32_t pair) {
  return permute_bytes(pair, 0, half == 0 ? 0x1010 : 0x3232);
}

TW_INLINE void raise_atomically(uint32_t* word, uint32_t value) {
  __hip_atomic_fetch_max(word, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

TW_INLINE uint32_t count_arrival(uint32_t* word) {
  return __hip_atomic_fetch_add(word, 1, __ATOMIC_ACQ_REL, __HIP_MEMORY_SCOPE_AGENT);
}

TW_INLINE uint32_t read_acquiring(const uint32_t* word) {
  return __hip_atomic_load(word, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);
}

TW_INLINE float f16_to_f32(uint16_t bits) {
  return bit_cast<_Float16>(bits);
}

TW_INLINE uint16_t f32_to_f16(float value) {
  return bit_cast<uint16_t>(static_cast<_Float16>(value));
}

TW_INLINE uint16_t f32_to_bf16(float value) {
  return bit_cast<uint16_t>(static_cast<__bf16>(value));
}

TW_INLINE uint32_t f32_to_f16_pair(float low, float high) {
  return f32_to_f16(low) | static_cast<uint32_t>(f32_to_f16(high)) << 16;
}

TW_INLINE uint32_t f32_to_bf16_pair(float low, float high) {
  return f32_to_bf16(low) | static_cast<uint32_t>(f32_to_bf16(high)) << 16;
}

TW_INLINE float exp2_fast(float x) {
  return __builtin_amdgcn_exp2f(x);
}

TW_INLINE float reciprocal_fast(float x) {
  return __builtin_amdgcn_rcpf(x);
}

TW_INLINE float log2_fast(float x) {
  return __builtin_amdgcn_logf(x);
}

TW_INLINE float reciprocal_root_fast(float x) {
  return __builtin_amdgcn_rcpf(__builtin_sqrtf(x));
}

TW_INLINE float multiply_add(float a, float b, float c) {
  return __builtin_fmaf(a, b, c);
}

TW_INLINE float maximum(float a, float b) {
  return __builtin_fmaxf(a, b);
}

TW_INLINE float saturate(float x) {
  return __builtin_fminf(__builtin_fmaxf(x, 0), 1);
}

TW_INLINE float magnitude(float x) {
  return __builtin_fabsf(x);
}

TW_INLINE float largest_in_warp(float value) {
  for (int distance = 1; distance < lane_count; distance *= 2) {
    value = maximum(value, exchange_lanes(value, distance));
  }
  return value;
}

TW_INLINE double round_to_even(double x) {
  return __builtin_rint(x);
}

}  // namespace tw

#include "prelude/amd_matrix.h"
