// Which ports are built, which of them this machine can run, and what compilers spell differently.
#pragma once

#include <cstdint>

#if defined(__x86_64__) || defined(_M_X64)
#define TW_X86_64
#elif defined(__aarch64__)
#define TW_NEON
#endif

// MSVC has no inline assembly, and Highway does not trust it with AVX-512.
#if defined(_MSC_VER) && !defined(__clang__)
#define TW_MSVC
#include <intrin.h>
#elif defined(TW_X86_64)
#define TW_AVX512
#endif

#ifdef _MSC_VER
#define TW_NO_UNIQUE_ADDRESS [[msvc::no_unique_address]]
#else
#define TW_NO_UNIQUE_ADDRESS [[no_unique_address]]
#endif

namespace tw::cpu {

// Each includes what its family needs, and the system's support for its registers.
bool has_avx2();
bool has_avx2_vnni();
bool has_avx512();
bool has_avx512_bf16();
bool has_avx512_vnni();

// Asks for a cache line. The address need not be valid.
[[gnu::always_inline]] inline void prefetch_line(const void* address) {
#ifndef TW_MSVC
  __builtin_prefetch(address);
#elif defined(TW_X86_64)
  _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T0);
#else
  __prefetch(address);
#endif
}

// GCC takes a loop that only prefetches to do nothing, and drops it unless it holds this.
[[gnu::always_inline]] inline void keep_loop() {
#ifndef TW_MSVC
  asm volatile("");
#endif
}

}  // namespace tw::cpu
