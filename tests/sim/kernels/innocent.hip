// Correct kernels that look suspicious. None may get a report.
#include "prelude.hip"

// A load as the compiler leaves it when it hoists it out of its branch. The plain `if` is tested
// too, but nothing makes a compiler hoist that.
#define HOISTED(place) (*static_cast<volatile i32*>(&(place)))

KERNEL guarded_load(i32* data, int has) {
  SHARED i32 shared;
  if (has && THREAD == 0) {
    shared = 5;
  }
  sync();
  i32 result = 0;
  if (has) {
    result = shared;
  }
  data[THREAD] = result;
}

KERNEL selected_away(i32* data, int count) {
  SHARED i32 shared[128];
  if (THREAD < count) {
    shared[THREAD] = THREAD;
  }
  sync();
  const i32 value = HOISTED(shared[THREAD]);
  const i32 first = __builtin_amdgcn_ds_bpermute(4 * (THREAD % 2), 3 * value);
  const bool is_large = (THREAD < count) & (value > 4);
  if (is_large) {
    data[THREAD] += 100;
  }
  data[THREAD] += THREAD < count ? value + first : -1;
}

// The second wave's load races with the store, but only the first wave uses what it loads.
KERNEL unused_race(i32* data) {
  SHARED i32 shared;
  if (THREAD == 0) {
    shared = 7;
  }
  const i32 value = HOISTED(shared);
  data[THREAD] = THREAD == 0 ? value : 0;
}

KERNEL unwritten_half(u16* out) {
  SHARED volatile u16 shared[256];
  shared[2 * THREAD] = THREAD;
  const Vector<u16, 2> pair = {shared[2 * THREAD], shared[2 * THREAD + 1]};
  Vector<u16, 2> doubled = pair + pair;
  asm("" : "+v"(doubled));
  out[THREAD] = doubled.x;
}

KERNEL exchange(i32* unwritten, i32* data) {
  SHARED i32 shared[128];
  volatile i32 old = __atomic_exchange_n(&unwritten[THREAD], 1, __ATOMIC_RELAXED);
  old = __atomic_exchange_n(&shared[THREAD], 2, __ATOMIC_RELAXED);
  data[THREAD] = HOISTED(unwritten[THREAD]) + HOISTED(shared[THREAD]);
}

KERNEL copy(const i32* in, i32* out) {
  out[THREAD] = in[THREAD];
}

#ifdef __GFX9__
// Only A's first 4 rows are written, and only those rows of the product are stored.
KERNEL ragged_tile(f32* out) {
  SHARED volatile f32 a[64];
  if (THREAD % 16 < 4) {
    a[THREAD] = THREAD % 16;
  }
  const Vector<f32, 4> sums = __builtin_amdgcn_mfma_f32_16x16x4f32(a[THREAD], 1, {}, 0, 0, 0);
  if (THREAD < 16) {
    out[THREAD] = sums[THREAD % 4];
  }
}
#endif

// It reads the same word for long, but is not waiting: it also changes another.
KERNEL long_loop(volatile u32* data, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    data[1] = data[1] + data[0];
  }
}

// Nor this, which reads the same word again and again, but plainly.
KERNEL long_rereading(u32* data, int rounds) {
  u32 sum = 0;
  for (int round = 0; round < rounds; ++round) {
    asm volatile("" ::: "memory");
    sum += data[THREAD];
  }
  data[1] = sum;
}

// Nor is this one, which polls a little and then only computes.
KERNEL long_after_polls(volatile u32* data, int rounds) {
  u32 sum = 0;
  for (int round = 0; round < 20000; ++round) {
    sum += data[0];
  }
  for (int round = 0; round < rounds; ++round) {
    asm volatile("v_xad_u32 %0, %0, 0, 1" : "+v"(sum));
  }
  data[1] = sum;
}
