// The type table: what the host knows about each element type.
#pragma once

#include <array>
#include <string_view>

#include "common/formats.h"
#include "tilewright/tensor.h"

namespace tw {

struct TypeInfo {
  DType dtype;
  const char* name;         // as users write it
  const char* source_name;  // as kernel source does
  int size;                 // bytes
  int precision;            // significant bits of a float; 0 for an integer
  DType sum;                // the type that its products are added up in

  [[nodiscard]] constexpr bool is_float() const { return precision > 0; }
};

inline constexpr std::array type_table = {
    TypeInfo{DType{TW_F32}, "f32", "float", 4, 24, DType::f32},
    TypeInfo{DType{TW_F16}, "f16", "F16", 2, 11, DType::f32},
    TypeInfo{DType{TW_BF16}, "bf16", "BF16", 2, 8, DType::f32},
    TypeInfo{DType{TW_I8}, "i8", "int8_t", 1, 0, DType::i32},
    TypeInfo{DType{TW_I32}, "i32", "int32_t", 4, 0, DType::i32},
    TypeInfo{DType{TW_BOOL}, "bool", "int8_t", 1, 0, DType::i32},
};

constexpr bool is_dtype(int32_t value) {
  return value >= 1 && value <= static_cast<int32_t>(type_table.size());
}

constexpr const TypeInfo& info(DType dtype) {
  return type_table[static_cast<size_t>(dtype) - 1];
}

// The type with this name, in either letter case.
DType parse_dtype(std::string_view name);

}  // namespace tw
