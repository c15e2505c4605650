// The prelude for NVIDIA GPUs, from sm_80 on. Compiled with every function on the device.
#pragma once

#define TW_INLINE __forceinline__
#define TW_COPY_BYTES memcpy

// Unrolls as unrolling() says of all of a loop's trips. Given their count, NVRTC makes other code.
#define TW_UNROLL_LONG _Pragma("unroll")

// Defines the entry point `name` of a class with Arguments, threads and run().
#define TW_KERNEL(name, Kernel)                                                \
  extern "C" __global__ void __launch_bounds__(tw::bounding_threads<Kernel>(), \
                                               tw::resident_blocks<Kernel>())  \
      name(const __grid_constant__ Kernel::Arguments arguments) {              \
    Kernel::run(arguments);                                                    \
  }

#include "prelude/gpu.h"

namespace tw {

// A kernel may limit each thread's registers. The compiler is told so as a larger block.
template <class Kernel>
constexpr int bounding_threads() {
  if constexpr (requires { Kernel::max_registers; }) {
    return 65536 / Kernel::max_registers / 128 * 128;
  } else {
    return Kernel::threads;
  }
}

constexpr int lane_count = 32;
constexpr bool copies_in_background = true;

TW_INLINE int thread_index() {
  return static_cast<int>(threadIdx.x);
}

TW_INLINE int lane_index() {
  return thread_index() & (lane_count - 1);
}

template <class T>
TW_INLINE T read_lane(T value, int lane) {
  return __shfl_sync(~0U, value, lane);
}

// The value of the lane whose index differs from this one's in the bits of `mask`.
template <class T>
TW_INLINE T exchange_lanes(T value, int mask) {
  return __shfl_xor_sync(~0U, value, mask);
}

// The lowest lane whose `condition` holds, or lane_count if none's does.
TW_INLINE int first_lane_where(bool condition) {
  return __clz(__brev(__ballot_sync(~0U, condition ? 1 : 0)));
}

TW_INLINE bool any_lane(bool condition) {
  return __any_sync(~0U, condition ? 1 : 0) != 0;
}

// The shuffle shows the compiler that all lanes agree, so what follows uses uniform registers.
// All lanes must call it together: inside `if (lane_index() == 0)` it hangs.
TW_INLINE int warp_index() {
  return static_cast<int>(read_lane(threadIdx.x, 0) / lane_count);
}

TW_INLINE uint32_t block_index() {
  return blockIdx.x;
}

TW_INLINE uint32_t block_count() {
  return gridDim.x;
}

TW_INLINE void sync_block() {
  __syncthreads();
}

// For the block's first `threads` threads. Only on sm_90 may it have others.
template <int threads>
TW_INLINE void sync_first() {
  asm volatile("bar.sync 1, %0;" ::"n"(threads) : "memory");
}

TW_INLINE void sync_warp() {
  __syncwarp();
}

// Takes now the misses in the constant cache that reading part of the kernel's arguments would
// cause one by one later, at a fifth of a microsecond each. The sleep only keeps the reads alive.
template <class Arguments>
TW_INLINE void warm(const Arguments& arguments) {
  constexpr int words = sizeof(Arguments) / 4;
  const auto* first = reinterpret_cast<const uint32_t*>(&arguments);
  uint32_t mixed = first[words - 1];
#pragma unroll
  for (int word = 0; word < words; word += 16) {
    mixed ^= first[word];
  }
  asm volatile("{ .reg .pred p; setp.eq.u32 p, %0, 0x9e3779b9; @p nanosleep.u32 0; }" ::"r"(mixed));
}

// A kernel may start while the one before it in the stream still runs, and must call this before it
// touches global memory.
TW_INLINE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// In place of that wait, where the kernel before allowed this one only after its own: this one then
// sees all that is older, and runs beside it.
TW_INLINE void join_earlier_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
#endif
}

// Once every block has called this or ended, the next kernel may start and run up to its wait.
TW_INLINE void allow_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// `pointer + bytes` in global memory, as one addition. Left to itself the compiler turns a chain of
// these into a base and offsets, and pays for both at each access.
template <class T>
TW_INLINE T* step_global(T* pointer, int64_t bytes) {
  uint64_t address = __cvta_generic_to_global(pointer);
  asm("add.s64 %0, %0, %1;" : "+l"(address) : "l"(bytes));
  return static_cast<T*>(__cvta_global_to_generic(address));
}

// Keeps the compiler from regrouping the sums on either side, so that a constant added afterwards
// becomes part of the instruction that uses it.
TW_INLINE uint32_t pinned(uint32_t value) {
  asm("" : "+r"(value));
  return value;
}

// How many trips of a long loop to unroll.
constexpr int unrolling(int trips) {
  return trips;
}

// No instruction is moved across it, where the compiler would else run out of registers by starting
// loads too early.
TW_INLINE void keep_order() {}

TW_INLINE char* shared_memory() {
  extern __shared__ __align__(1024) char block_bytes[];
  return block_bytes;
}

// Atomic among the threads of a block.
TW_INLINE void add_to_shared(uint32_t* sum, uint32_t value) {
  atomicAdd(sum, value);
}

// Inner loops name places in shared memory by these 32-bit addresses.
TW_INLINE uint32_t shared_address(const void* pointer) {
  return pinned(static_cast<uint32_t>(__cvta_generic_to_shared(pointer)));
}

TW_INLINE char* shared_pointer(uint32_t address) {
  return static_cast<char*>(__cvta_shared_to_generic(address));
}

// Starts to fill the 16 bytes of shared memory at `to` with `bytes` from global memory, then
// zeros. Both sides are aligned, and unless `bytes` is 0 all 16 must be readable.
TW_INLINE void start_copy(uint32_t to, const void* from, int bytes) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(bytes));
}

// The same for a whole 16 bytes, which takes a third of the instructions.
TW_INLINE void start_copy(uint32_t to, const void* from) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(to), "l"(from));
}

TW_INLINE void close_copy_group() {
  asm volatile("cp.async.commit_group;");
}

// Waits for this thread's copies, but for those of the latest `pending` groups.
template <int pending>
TW_INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

// A hint, which may come before the wait for earlier kernels: their writes land in L2 too.
TW_INLINE void prefetch_to_l2(const void* pointer) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(pointer));
}

// Byte i of the result is the byte of `high`:`low` that nibble i of `places` numbers, from 0 to 7.
TW_INLINE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t places) {
  uint32_t bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(places));
  return bytes;
}

// a * b + c on each of two f16s, rounded once. Subnormals are kept.
TW_INLINE uint32_t multiply_add_f16_pair(uint32_t a, uint32_t b, uint32_t c) {
  asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}

// One half of a word in both halves, in the form that the multiplication takes for free.
template <int half>
TW_INLINE uint32_t repeat_half(uint32_t pair) {
  if constexpr (half == 0) {
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {low, low}; }" : "+r"(pair));
  } else {
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {high, high}; }" : "+r"(pair));
  }
  return pair;
}

// Raises a word of global memory to at least `value`.
TW_INLINE void raise_atomically(uint32_t* word, uint32_t value) {
  asm volatile("red.global.max.u32 [%0], %1;" ::"l"(__cvta_generic_to_global(word)), "r"(value));
}

// Adds 1 to a word of global memory, and returns what it was. The thread then sees all that was
// written before the earlier arrivals, anywhere on the GPU.
TW_INLINE uint32_t count_arrival(uint32_t* word) {
  uint32_t before;
  asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(word) : "memory");
  return before;
}

// Sees the same, and adds nothing.
TW_INLINE uint32_t read_acquiring(const uint32_t* word) {
  uint32_t value;
  asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  return value;
}

TW_INLINE float f16_to_f32(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// Two conversions in one instruction, `low` to the lower half.
TW_INLINE uint32_t f32_to_f16_pair(float low, float high) {
  uint32_t bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}

TW_INLINE uint32_t f32_to_bf16_pair(float low, float high) {
  uint32_t bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}

TW_INLINE uint16_t f32_to_f16(float value) {
  return static_cast<uint16_t>(f32_to_f16_pair(value, 0));
}

TW_INLINE uint16_t f32_to_bf16(float value) {
  return static_cast<uint16_t>(f32_to_bf16_pair(value, 0));
}

TW_INLINE float exp2_fast(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

TW_INLINE float reciprocal_fast(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

TW_INLINE float log2_fast(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

TW_INLINE float reciprocal_root_fast(float x) {
  asm("rsqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

TW_INLINE float multiply_add(float a, float b, float c) {
  return fmaf(a, b, c);
}

// From 0 to 1, and 0 for NaN. It becomes part of the instruction that makes x.
TW_INLINE float saturate(float x) {
  asm("cvt.sat.f32.f32 %0, %0;" : "+f"(x));
  return x;
}

TW_INLINE float magnitude(float x) {
  return fabsf(x);
}

// The largest of all lanes' values, none of which is negative or NaN.
TW_INLINE float largest_in_warp(float value) {
  return bit_cast<float>(__reduce_max_sync(~0U, bit_cast<uint32_t>(value)));
}

// Of a number and NaN, the number.
TW_INLINE float maximum(float a, float b) {
  return fmaxf(a, b);
}

TW_INLINE double round_to_even(double x) {
  return rint(x);
}

}  // namespace tw

#include "prelude/nvidia_matrix.h"
#include "prelude/nvidia_tf32.h"
