// A loop of vector ALU instructions, for bench/simulator.py.
#include "prelude.hip"

KERNEL loop(f32* data, int steps) {
  const int index = GROUP * 256 + THREAD;
  f32 x = data[index];
  f32 y = 0.5F * x;
  u32 bits = index;
#pragma unroll 4
  for (int step = 0; step < steps; ++step) {
    x = __builtin_fmaf(x, 0.999F, y);
    y = y > x ? y - x : y * 0.25F;
    bits = (bits ^ bits >> 7) + __builtin_bit_cast(u32, x);
  }
  data[index] = x + y + static_cast<f32>(bits);
}
