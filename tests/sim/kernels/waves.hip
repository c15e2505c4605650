// Kernels that use memory, other lanes, other waves and the MODE register.
#include "prelude.hip"

#define LANE static_cast<int>(__builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0)))

KERNEL coordinates(u32* out) {
  const u32 item = THREAD + 5 * (__builtin_amdgcn_workitem_id_y() + 3 * __builtin_amdgcn_workitem_id_z());
  const u32 group = GROUP + 2 * (__builtin_amdgcn_workgroup_id_y() + 3 * __builtin_amdgcn_workgroup_id_z());
  out[group * 105 + item] = group * 105 + item;
}

// Row r of `out` has the lanes that each lane took its value from, or -1.
KERNEL shuffles(i32* out) {
  const int lane = LANE;
  const auto dpp = [=]<int control, int rows = 15, int banks = 15>() {
    return __builtin_amdgcn_update_dpp(-1, lane, control, rows, banks, false);
  };
  const i64 results[] = {dpp.operator()<0x1b>(),
                         dpp.operator()<0x103>(),
                         dpp.operator()<0x112, 0xd, 0x7>(),
                         dpp.operator()<0x125>(),
                         dpp.operator()<0x140>(),
                         dpp.operator()<0x141>(),
                         __builtin_amdgcn_ds_swizzle(lane, 0x101f),
                         __builtin_amdgcn_ds_bpermute(4 * (lane ^ 21), lane),
                         __builtin_amdgcn_ds_permute(4 * (lane / 8 * 8 + (lane + 1) % 8), lane),
                         __builtin_amdgcn_readlane(lane, 19),
                         __builtin_popcountll(__builtin_amdgcn_ballot_w64(lane % 3 == 0)),
#ifdef __GFX9__
                         dpp.operator()<0x142, 0xa>(),
                         dpp.operator()<0x138>()};
#else
                         __builtin_amdgcn_permlanex16(-1, lane, 0x89abcdef, 0x01234567, false, false),
                         __builtin_amdgcn_mov_dpp8(lane, 0b000'001'010'011'100'101'110'111)};
#endif
  for (int row = 0; row < 13; ++row) {
    out[row * 64 + lane] = results[row];
  }
}

// A recursive call, a private array with a variable index, and flat pointers to all three spaces.
DEVICE __attribute__((noinline)) i32 add_up(const i32* values, int count) {
  volatile i32 first = values[0];
  return count == 1 ? first : add_up(values + 1, count - 1) + 2 * first;
}

KERNEL spaces(const i32* in, i32* out) {
  SHARED i32 shared[96 * 4];
  i32 own[40];
  for (int index = 0; index < 40; ++index) {
    own[index] = in[THREAD * 4 + index % 4];
    shared[THREAD * 4 + index % 4] = own[index];
  }
  const i32* places[] = {in + THREAD * 4, shared + THREAD * 4, own + THREAD % 10 * 4};
  out[THREAD] = add_up(places[THREAD % 3], 4);
}

KERNEL indexed_registers(const Vector<i32, 16>* in, i32* out, int which) {
  Vector<i32, 16> values = in[THREAD];
  values[which] = 7;
  out[THREAD] = values[which + 1] + 3 * values[5];
}

KERNEL small_elements(const i8* bytes, const u16* halves, Vector<u16, 2>* pairs, u8* out) {
  SHARED i16 shared[64];
  shared[THREAD] = bytes[THREAD];
  sync();
  pairs[THREAD] = {u16(shared[63 - THREAD]), halves[2 * THREAD]};
  out[THREAD] = pairs[THREAD + 64].y;
}

KERNEL atomics(i32* counts, u64* most, f32* single, f64* twice) {
  SHARED i32 local[2];
  local[0] = local[1] = 0;
  sync();
  __hip_atomic_fetch_add(&local[0], THREAD, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
  i32 old = 0;
  while (!__atomic_compare_exchange_n(&local[1], &old, old + 2, false, 0, 0)) {
  }
  sync();
  __atomic_fetch_add(&counts[THREAD % 2], local[THREAD % 2], __ATOMIC_RELAXED);
  __atomic_fetch_min(&counts[2], -THREAD, __ATOMIC_RELAXED);
  __atomic_fetch_max(most, u64(GROUP) << 32 | THREAD, __ATOMIC_RELAXED);
  __atomic_fetch_add(single, 0.5F, __ATOMIC_RELAXED);
  __atomic_fetch_add(twice, 0.25, __ATOMIC_RELAXED);
}

// The buffer ends after 50 words, in the middle of a lane's four.
KERNEL buffer(i32* in, Vector<u32, 4>* out) {
#ifdef __GFX9__
  constexpr int flags = 0x00027000;
#else
  constexpr int flags = 0x31027000;
#endif
  const auto resource = __builtin_amdgcn_make_buffer_rsrc(in, 0, 200, flags);
  out[THREAD] = __builtin_amdgcn_raw_buffer_load_b128(resource, 16 * THREAD, 0, 0);
  __builtin_amdgcn_raw_buffer_store_b32(-1, resource, 4 * THREAD, 0, 0);
}

// Each work-group waits for all the others, so they must all be resident.
KERNEL grid_barrier(i32* arrived, i32* seen, int groups) {
  if (THREAD == 0) {
    __atomic_fetch_add(arrived, 1, __ATOMIC_ACQ_REL);
    while (__atomic_load_n(arrived, __ATOMIC_ACQUIRE) < groups) {
    }
  }
  sync();
  seen[GROUP] = __atomic_load_n(arrived, __ATOMIC_RELAXED);
}

KERNEL functions(const f32* in, f32* out) {
  const f32 x = in[THREAD];
  const f32 results[] = {__builtin_amdgcn_exp2f(x), __builtin_amdgcn_logf(x), __builtin_amdgcn_rcpf(x),
                         __builtin_amdgcn_rsqf(x), __builtin_amdgcn_sinf(x), __builtin_amdgcn_cosf(x),
                         __builtin_amdgcn_frexp_mantf(x), f32(__builtin_amdgcn_frexp_expf(x))};
  for (int row = 0; row < 8; ++row) {
    out[row * 256 + THREAD] = results[row];
  }
}

#ifdef __GFX9__
KERNEL straight_to_shared(i32* data) {
  SHARED i32 shared[64];
  using Shared = __attribute__((address_space(3))) void;
  __builtin_amdgcn_global_load_lds(data + 63 - THREAD, (Shared*)shared, 4, 0, 0);
  sync();
  data[THREAD] = shared[THREAD];
}
#endif

// a * b under MODE's low byte.
KERNEL modes(const f32* a, const f32* b, f32* out, int mode) {
  asm volatile("s_setreg_b32 hwreg(1, 0, 8), %3\n s_nop 2\n v_mul_f32 %0, %1, %2"
               : "=v"(out[THREAD])
               : "v"(a[THREAD]), "v"(b[THREAD]), "s"(__builtin_amdgcn_readfirstlane(mode)));
}

// Sums that are subnormal, or need rounding, under MODE's low byte: in memory, in LDS, and on gfx9
// from a matrix instruction.
KERNEL modes_of_sums(const f32* in, f32* out, int mode) {
  SHARED f32 shared[64];
  const f32 a = in[THREAD % 2], b = in[2 + THREAD % 2];
  out[THREAD] = shared[THREAD] = a;
  sync();
  asm volatile("s_setreg_b32 hwreg(1, 0, 8), %0\n s_nop 2"
               ::"s"(__builtin_amdgcn_readfirstlane(mode)) : "memory");
  asm volatile("global_atomic_add_f32 %0, %1, off" ::"v"(out + THREAD), "v"(b) : "memory");
  using Shared = __attribute__((address_space(3))) f32;
  asm volatile("ds_add_f32 %0, %1" ::"v"((Shared*)&shared[THREAD]), "v"(b) : "memory");
  sync();
  out[64 + THREAD] = shared[THREAD];
#ifdef __GFX9__
  out[128 + THREAD] = __builtin_amdgcn_mfma_f32_4x4x1f32(1, b, {a, a, a, a}, 0, 0, 0)[0];
#endif
}

// As HIP's __smid().
KERNEL compute_unit(i32* out) {
#define BITS(id, first, count) __builtin_amdgcn_s_getreg((id) | (first) << 6 | ((count) - 1) << 11)
#if defined(__gfx90a__)
  out[GROUP] = BITS(4, 13, 3) << 4 | BITS(4, 8, 4);
#elif defined(__GFX9__)
  out[GROUP] = BITS(20, 0, 4) << 6 | BITS(4, 13, 2) << 4 | BITS(4, 8, 4);
#else
  out[GROUP] = BITS(23, 18, 3) << 5 | BITS(23, 16, 1) << 4 | BITS(23, 10, 4);
#endif
}

#if defined(__gfx942__) || defined(__gfx950__) || defined(__GFX12__)
KERNEL eight_bit_floats(const f32* in, u32* packed, f32* back) {
  const int i = GROUP * 64 + THREAD;
  const int low = __builtin_amdgcn_cvt_pk_fp8_f32(in[i], -in[i], 0, false);
  packed[i] = __builtin_amdgcn_cvt_pk_bf8_f32(in[i], -in[i], low, true);
  back[2 * i] = __builtin_amdgcn_cvt_f32_fp8(packed[i], 1);
  back[2 * i + 1] = __builtin_amdgcn_cvt_pk_f32_bf8(packed[i], true)[0];
}
#endif
