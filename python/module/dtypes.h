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
  const char* name;  // the same in NumPy, PyTorch, JAX and CuPy
  nb::dlpack::dtype_code code;
  uint8_t bits;

  [[nodiscard]] nb::dlpack::dtype dlpack() const { return {static_cast<uint8_t>(code), bits, 1}; }
};

// In the order of tw_dtype.
inline constexpr auto dtypes = std::to_array<DType>({
    {TW_F32, "float32", nb::dlpack::dtype_code::Float, 32},
    {TW_F16, "float16", nb::dlpack::dtype_code::Float, 16},
    {TW_BF16, "bfloat16", nb::dlpack::dtype_code::Bfloat, 16},
    {TW_I8, "int8", nb::dlpack::dtype_code::Int, 8},
    {TW_I32, "int32", nb::dlpack::dtype_code::Int, 32},
    {TW_BOOL, "bool", nb::dlpack::dtype_code::Bool, 8},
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
