// What the test kernels need of HIP's headers, which take seconds to compile.
#pragma once

#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))
#define SHARED __attribute__((shared))
#define THREAD static_cast<int>(__builtin_amdgcn_workitem_id_x())
#define GROUP static_cast<int>(__builtin_amdgcn_workgroup_id_x())

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned;
using i32 = int;
using u64 = unsigned long long;
using i64 = long long;
using f16 = _Float16;
using f32 = float;
using f64 = double;

template <class T, int count>
using Vector = T __attribute__((ext_vector_type(count)));

#ifdef __HIP__
DEVICE inline void sync() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
#endif
