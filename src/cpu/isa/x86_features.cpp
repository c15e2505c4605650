// Reads CPUID, which every x86 compiler and system can.
#include "cpu/isa/architecture.h"

#ifdef TW_X86_64
#ifdef _MSC_VER
#include <intrin.h>
#else
#include <cpuid.h>
#endif

#include <array>
#include <initializer_list>

namespace tw::cpu {
namespace {

enum Register { eax, ebx, ecx, edx };

// All zeros for a leaf that the processor does not have.
std::array<unsigned, 4> cpuid(int leaf, int subleaf) {
  std::array<unsigned, 4> words = {};
#ifdef _MSC_VER
  std::array<int, 4> highest = {};
  __cpuid(highest.data(), 0);
  if (leaf <= highest[eax]) {
    __cpuidex(reinterpret_cast<int*>(words.data()), leaf, subleaf);
  }
#else
  __get_cpuid_count(leaf, subleaf, &words[eax], &words[ebx], &words[ecx], &words[edx]);
#endif
  return words;
}

// The kinds of register that the system saves when it switches threads.
unsigned saved_registers() {
#ifdef TW_MSVC
  return static_cast<unsigned>(_xgetbv(0));
#else
  unsigned low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
#endif
}

bool has_bits(unsigned word, std::initializer_list<int> bits) {
  for (const int bit : bits) {
    if ((word >> bit & 1U) == 0) {
      return false;
    }
  }
  return true;
}

struct Features {
  std::array<unsigned, 4> basic = cpuid(1, 0);
  std::array<unsigned, 4> extended = cpuid(7, 0);
  std::array<unsigned, 4> later = cpuid(7, 1);

  bool avx2 = has_bits(basic[ecx], {12, 27, 28, 29}) &&  // FMA, XGETBV, AVX, F16C
              has_bits(extended[ebx], {3, 5, 8}) &&      // BMI, AVX2, BMI2
              has_bits(saved_registers(), {1, 2});
  bool avx512 = avx2 && has_bits(extended[ebx], {16, 17, 30, 31}) &&  // F, DQ, BW, VL
                has_bits(saved_registers(), {5, 6, 7});
};

// Read once: in a virtual machine, each CPUID is a trip to the host.
const Features& features() {
  static const Features known;
  return known;
}

}  // namespace

bool has_avx2() {
  return features().avx2;
}

bool has_avx2_vnni() {
  return has_avx2() && has_bits(features().later[eax], {4});
}

bool has_avx512() {
  return features().avx512;
}

bool has_avx512_bf16() {
  return has_avx512() && has_bits(features().later[eax], {5});
}

bool has_avx512_vnni() {
  return has_avx512() && has_bits(features().extended[ecx], {11});
}

}  // namespace tw::cpu
#endif
