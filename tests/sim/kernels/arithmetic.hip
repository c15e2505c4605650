// Expressions that are compiled both for a GPU and for the host, and must give the same bits.
//
// Each becomes TYPE_NAME(a, b, c, out, count). On a GPU that takes an element in each lane, and
// uniform_TYPE_NAME one in each wave, which brings in the scalar unit.
#include "prelude.hip"

#ifdef __HIP__
#pragma clang force_cuda_host_device begin
#define OP2(T, name, on_gpu, on_host)                                                       \
  DEVICE inline T apply_##T##_##name(T a, T b, T c) { return on_gpu; }                      \
  KERNEL T##_##name(const T* a, const T* b, const T* c, T* out, int count) {                \
    if (const int i = GROUP * 64 + THREAD; i < count) {                                     \
      out[i] = apply_##T##_##name(a[i], b[i], c[i]);                                        \
    }                                                                                       \
  }                                                                                         \
  KERNEL uniform_##T##_##name(const T* a, const T* b, const T* c, T* __restrict out, int) { \
    out[GROUP] = apply_##T##_##name(a[GROUP], b[GROUP], c[GROUP]);                          \
  }
#else
#define OP2(T, name, on_gpu, on_host)                                                 \
  extern "C" void T##_##name(const T* as, const T* bs, const T* cs, T* out, int count) { \
    for (int i = 0; i < count; ++i) {                                                 \
      [[maybe_unused]] const T a = as[i], b = bs[i], c = cs[i];                       \
      out[i] = on_host;                                                               \
    }                                                                                 \
  }
#endif
#define OP(T, name, expression) OP2(T, name, expression, expression)
#define E(function) __builtin_elementwise_##function
#define AS __builtin_bit_cast

using f16x2 = Vector<f16, 2>;
using f32x2 = Vector<f32, 2>;
using u16x2 = Vector<u16, 2>;
using i16x2 = Vector<i16, 2>;
using u8x4 = Vector<u8, 4>;

// Rounds once, where the host's own fma for f16 would round twice.
inline f16 fused(f16 a, f16 b, f16 c) { return f64(a) * f64(b) + f64(c); }
// The sign of a zero that min or max gives is open.
template <class T>
T plus_zero(T x) { return x + T(0); }
inline i32 signed_24(i32 x) { return x << 8 >> 8; }
inline u32 select_bytes(u32 high, u32 low, u32 selectors) {
  u32 result = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const u32 which = selectors >> shift & 15;
    const u64 both = u64(high) << 32 | low;
    const u32 byte = which < 8    ? both >> 8 * which
                     : which < 12 ? -(both >> (16 * (which - 8) + 15) & 1)
                                  : -(which > 12);
    result |= (byte & 255) << shift;
  }
  return result;
}
template <class T>
i32 dot_bytes(u32 a, u32 b) {
  return T(a) * T(b) + T(a >> 8) * T(b >> 8) + T(a >> 16) * T(b >> 16) + T(a >> 24) * T(b >> 24);
}
#ifdef __HIP__
#pragma clang force_cuda_host_device end
#endif

#define INTEGER(T)                                                                          \
  OP(T, sums, (a + b) ^ (b - c) ^ (a + b + c))                                              \
  OP(T, product, a * b + c)                                                                 \
  OP(T, quotient, b == 0 || b == T(-1) ? c : a / b + a % b)                                 \
  OP(T, shifts, (a << (b & (8 * sizeof(T) - 1))) ^ (c >> (b & (8 * sizeof(T) - 1))))        \
  OP(T, logic, ((a & ~b) | (c ^ a)) + ((a & b) | (~a & c)) + ~(a | c))                      \
  OP(T, extremes, E(min)(E(min)(a, b), c) - E(max)(E(max)(a, b), c))                        \
  OP(T, median, E(max)(E(min)(a, b), E(min)(E(max)(a, b), c)))                              \
  OP(T, saturating, E(add_sat)(a, b) ^ E(sub_sat)(b, c))                                    \
  OP(T, relations, (a < b) + 2 * (a <= c) + 4 * (b == c) + 8 * (a > c) + 16 * (a != b))     \
  OP(T, as_float, AS(u32, f32(a)) ^ AS(u64, f64(b)) >> 29)
INTEGER(u16) INTEGER(i16) INTEGER(u32) INTEGER(i32) INTEGER(u64) INTEGER(i64)

OP(u32, high_product, (u64(a) * b >> 32) ^ (i64(i32(b)) * i32(c) >> 32))
OP(u32, product_24, ((a & 0xffffff) * (b >> 8) + c) ^ signed_24(a) * signed_24(c))
OP(u64, wide_product, (u64(u32(a)) * u32(b) + c) ^ (i64(i32(a)) * i32(b) + c) << 1)
OP(u32, fields, (a >> 5 & 127) + (i32(b) << 7 >> 20) + i8(c) + i16(c >> 8))
OP(u32, bytes, u8(a >> 8) * u8(b >> 16) + u16(c >> 16) + __builtin_bswap32(a))
OP(u32, funnel, E(fshr)(a, b, c) + __builtin_bitreverse32(a) + (a << 3 | b) + ((b + c) << 2))
OP(u32, counts, __builtin_popcount(a) + __builtin_clzg(b, 32) * 64 + __builtin_ctzg(c, 32) * 4096)
OP(u64, counts, __builtin_popcountll(a) + __builtin_clzg(b, 64) * 128 + __builtin_ctzg(c, 64) * 16384)
OP(u32, from_bytes, AS(u32, f32(u8(a)) + f32(u8(b >> 8)) * f32(c >> 24)))
OP(u32, to_bf16, a << 1 > 0xff000000 ? 0 : AS(u16, __bf16(AS(f32, a))) * (a << 1 >> 24 != 0))
OP2(u32, permute, __builtin_amdgcn_perm(a, b, c & 0x0f0f0f0f), select_bytes(a, b, c))
#ifdef __GFX9__
OP2(u32, dot, __builtin_amdgcn_sdot4(a, b, c, false), 0)
#else
OP2(u32, dot, __builtin_amdgcn_sudot4(true, a, true, b, c, false), dot_bytes<i8>(a, b) + c)
#endif
OP2(u32, unsigned_dot, __builtin_amdgcn_udot4(a, b, c, true), E(add_sat)(u32(dot_bytes<u8>(a, b)), c))
OP(u16x2, mixed, (a * b.yx + c) ^ (a >> (b & 15)) ^ E(min)(a, c) ^ E(sub_sat)(a, b))
OP(i16x2, mixed, (a - b.xx) ^ (a >> (c & 15)) ^ E(max)(a, b) ^ E(add_sat)(a, c))
OP(u8x4, mixed, a * b.wzyx + (c >> 1))

#define REAL(T)                                                                           \
  OP(T, sum, a + b)                                                                       \
  OP(T, modified, -E(abs)(a) * b - c)                                                     \
  OP(T, constants, a * T(0.5) + T(3.25))                                                  \
  OP(T, quotient, a / b)                                                                  \
  OP(T, root, E(sqrt)(a))                                                                 \
  OP(T, extremes, plus_zero(E(maxnum)(E(minnum)(a, b), c)))                               \
  OP(T, nan_extremes, E(maximum)(E(minimum)(a, b), c))                                    \
  OP(T, clamped, plus_zero(E(minnum)(E(maxnum)(a * b, T(0)), T(1))))                      \
  OP(T, rounded, E(floor)(a) + E(ceil)(b) * E(trunc)(c) + E(roundeven)(b))                \
  OP(T, relations, (a < b) + 2 * !(a >= c) + 4 * (b == c) + 8 * (a != a) + 16 * (b != c)) \
  OP(T, classes, __builtin_isinf(a) + 2 * __builtin_isnormal(b) + 4 * __builtin_isfpclass(c, 0x92)) \
  OP(T, as_integer, E(abs)(a) < 30000 ? T(i32(a) / 2) : E(copysign)(b, T(1)))             \
  OP(T, scaled, E(ldexp)(a, int(b > 0) * 9 - int(c > 0) * 14))
REAL(f16) REAL(f32) REAL(f64)

OP2(f16, fused, E(fma)(a, b, c), fused(a, b, c))
OP2(f16x2, fused, E(fma)(a, -b.yx, c), (f16x2{fused(a.x, -b.y, c.x), fused(a.y, -b.x, c.y)}))
OP(f32, fused, E(fma)(a, b, c) + E(fma)(a, 1.7F, b) * E(fma)(b, c, 9.1F))
OP(f64, fused, E(fma)(a, b, c))
OP(f16, widened, f16(E(fma)(f32(a), f32(b), 0.25F) + f32(c)))
OP(f32, narrowed, f32(f16(a)) + f32(f64(b) * c))
OP(f16x2, mixed, a * b.yy + c.yx)
OP(f32x2, mixed, E(fma)(a, b.yx, -c) * a.xx + b)
