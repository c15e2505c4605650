// What NVRTC gives device code with no #include, declared so that clang-tidy can read that code.
#pragma once
#pragma clang system_header

#define __CUDACC__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __forceinline__ inline __attribute__((always_inline))
#define __shared__ __attribute__((shared))

#include <__clang_cuda_builtin_vars.h>

#pragma clang force_cuda_host_device begin

void* memcpy(void* to, const void* from, __SIZE_TYPE__ bytes);
double rint(double x);
template <class T>
T __shfl_sync(unsigned lanes, T value, int lane);
template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int mask);
void __syncwarp();
unsigned __ballot_sync(unsigned lanes, int condition);
int __any_sync(unsigned lanes, int condition);
unsigned __brev(unsigned bits);
int __clz(unsigned bits);
unsigned __reduce_max_sync(unsigned lanes, unsigned value);
unsigned atomicAdd(unsigned* sum, unsigned value);
int __popc(unsigned bits);
int __float2int_rn(float x);
float ceilf(float x);
float fabsf(float x);
float fmaf(float a, float b, float c);
float fmaxf(float a, float b);
float fminf(float a, float b);
__SIZE_TYPE__ __cvta_generic_to_shared(const void* pointer);
__SIZE_TYPE__ __cvta_generic_to_global(const void* pointer);
void* __cvta_shared_to_generic(__SIZE_TYPE__ address);
void* __cvta_global_to_generic(__SIZE_TYPE__ address);
