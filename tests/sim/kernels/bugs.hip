// Kernels with planted bugs. A comment names what must be reported on its line.
#include "prelude.hip"

KERNEL overrun(i32* data) {
  data[THREAD + 1] = 1;  // out of bounds
}

KERNEL underrun(i32* data) {
  data[THREAD] = data[THREAD - 1];  // out of bounds
}

KERNEL freed(i32* data) {
  data[THREAD] = 1;  // use after free
}

KERNEL unwritten(i32* data) {
  data[THREAD] += 1;  // uninitialised read
}

KERNEL shared_overrun(i32* data) {
  SHARED volatile i32 shared[128];
  shared[THREAD + data[0]] = 1;  // out of bounds
}

KERNEL shared_unwritten(i32* data) {
  SHARED volatile i32 shared[256];
  shared[THREAD] = 1;
  sync();
  data[THREAD] = shared[THREAD + 1];  // uninitialised read
}

KERNEL unwritten_scalar(i32* data) {
  data[THREAD] = data[0];  // uninitialised read
}

KERNEL decides_a_branch(i32* data) {
  SHARED volatile i32 shared[128];
  const i32 value = shared[THREAD];  // uninitialised read
  if (value + THREAD == 4242) {
    data[THREAD] = 1;
  }
}

KERNEL decides_for_the_wave(i32* data) {
  SHARED volatile i32 shared;
  const i32 value = __builtin_amdgcn_readfirstlane(shared);  // uninitialised read
  if (value > 1000) {
    data[THREAD] = 1;
  }
}

KERNEL decides_an_address(i32* data) {
  SHARED volatile i32 shared[128];
  const i32 value = shared[THREAD];  // uninitialised read
  data[__builtin_amdgcn_ds_swizzle(value, 0x101f) & 127] = 1;
}

KERNEL times_zero(f32* data) {
  SHARED volatile f32 shared[128];
  volatile f32 spilled = shared[THREAD];  // uninitialised read
  data[THREAD] = spilled * 0;
}

KERNEL read_races(i32* data) {
  SHARED volatile i32 shared[128];
  shared[THREAD] = THREAD;
  data[THREAD] = shared[THREAD % 32];  // LDS race
}

KERNEL writes_race(i32*) {
  SHARED volatile i32 shared[32];
  shared[THREAD % 32] = THREAD;  // LDS race
}

KERNEL early_load(i32* data) {
  i32 value;
  asm volatile("global_load_dword %0, %1, off" : "=v"(value) : "v"(data + THREAD));
  data[THREAD] = value;  // missing wait
}

KERNEL early_exit(i32* data) {
  if (THREAD < 64) {
    __builtin_amdgcn_s_barrier();  // barrier not reached by all waves
    data[THREAD] = 1;
  }
}

// These stop the program, with or without --check.

KERNEL wild_pointer(i32*) {
  reinterpret_cast<volatile i32*>(64)[THREAD] = 1;
}

KERNEL unknown_instruction(i32*) {
  asm volatile(".long 0xffffffff");
}

KERNEL unsimulated_instruction(i32*) {
  asm volatile("v_cubeid_f32 v0, v0, v0, v0" ::: "v0");
}

KERNEL output_multiplier(i32*) {
  asm volatile("v_add_f32_e64 v0, v0, v0 mul:2" ::: "v0");
}

#ifdef __GFX11__
KERNEL bf16_constant(i32*) {
  asm volatile("v_dot2_f32_bf16 v0, v0, 1.0, v0" ::: "v0");
}
#endif

KERNEL deadlock(i32* data) {
  while (__atomic_load_n(data, __ATOMIC_RELAXED) != 2) {
  }
}

KERNEL counting_deadlock(i32* data) {
  i32 rounds = 0;
  while (__atomic_exchange_n(data, 1, __ATOMIC_ACQUIRE) != 0) {
    ++rounds;
  }
  data[1] = rounds;
}

KERNEL backing_off_deadlock(i32* data) {
  for (u64 pause = 1; __atomic_load_n(data, __ATOMIC_RELAXED) != 2; pause *= 2) {
    for (volatile u64 step = 0; step < pause; step = step + 1) {
    }
  }
}

DEVICE __attribute__((noinline)) i32 descend(i32 depth) {
  volatile i32 own = depth;
  return depth == 0 ? 0 : descend(depth - 1) ^ own;
}

KERNEL deep_recursion(i32* data) {
  data[THREAD] = descend(1000 * data[THREAD]);
}

// This one is right, but every 32 lanes read two words from each of the even banks.
KERNEL strided(i32* data) {
  SHARED volatile i32 shared[256];
  shared[THREAD] = THREAD;
  shared[THREAD + 128] = THREAD;
  sync();
  data[THREAD] = shared[2 * THREAD];
}
