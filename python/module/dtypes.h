// Element types and devices, as Python's array libraries name them.
#pragma once

#include <nanobind/ndarray.h>

#include <array>
#include <string>

#include "errors.h"
#include "tilewright/tensor.h"

namespace tw::python {

struct DType {
  tw_dtype id;
  const char* name;  // the same in NumPy or ml_dtypes, PyTorch, JAX and CuPy, if they have the type
  uint8_t code;      // DLPack's
  uint8_t bits;
  uint16_t lanes = 1;

  [[nodiscard]] nb::dlpack::dtype dlpack() const { return {code, bits, lanes}; }
};

// In the order of tw_dtype.
inline constexpr auto dtypes = std::to_array<DType>({
    {TW_F32, "float32", 2, 32},
    {TW_F16, "float16", 2, 16},
    {TW_BF16, "bfloat16", 4, 16},
    {TW_I8, "int8", 0, 8},
    {TW_I32, "int32", 0, 32},
    {TW_BOOL, "bool", 6, 8},
    {TW_F64, "float64", 2, 64},
    {TW_I64, "int64", 0, 64},
    {TW_U8, "uint8", 1, 8},
    {TW_E4M3, "float8_e4m3fn", 10, 8},
    {TW_E5M2, "float8_e5m2", 12, 8},
    {TW_E4M3_FNUZ, "float8_e4m3fnuz", 11, 8},
    {TW_E5M2_FNUZ, "float8_e5m2fnuz", 13, 8},
    {TW_E2M3, "float6_e2m3fn", 15, 8},
    {TW_E3M2, "float6_e3m2fn", 16, 8},
    {TW_E2M1, "float4_e2m1fn", 17, 8},
    {TW_E8M0, "float8_e8m0fnu", 14, 8},
    {TW_E2M1_X2, "float4_e2m1fn_x2", 17, 4, 2},
    {TW_I4_X2, "int4_x2", 0, 4, 2},
    {TW_U4_X2, "uint4_x2", 1, 4, 2},
    {TW_COMPLEX_F32, "complex64", 5, 64},
    {TW_COMPLEX_F64, "complex128", 5, 128},
});

inline const DType& dtype_info(int32_t id) {
  return dtypes.at(id - 1);
}

// The type of the argument `name`, which is `array`. Fails if the library has no such type.
tw_dtype dtype_of(nb::handle array, const char* name, nb::dlpack::dtype dlpack);

// Reads "float32", numpy.float32, torch.float32 and the like.
tw_dtype parse_dtype(nb::handle dtype, const char* name);

// "cpu" or "cuda:0".
std::string device_name(tw_device device);

}  // namespace tw::python
