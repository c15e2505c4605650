// The type table: what the host knows about each element type.
#pragma once

#include <array>
#include <string_view>

#include "common/formats.h"
#include "tilewright/tensor.h"

namespace tw {

enum class TypeKind { integer, boolean, common_float, f64, small_float, pair, complex };

struct TypeInfo {
  DType dtype;
  const char* name;         // as users write it
  const char* source_name;  // as kernel source does
  TypeKind kind;
  int size;       // bytes
  int precision;  // significant bits of a float; 0 for an integer
  DType sum;      // the type that its products are added up in

  // f32, f16 or bf16: the floats that every op takes.
  [[nodiscard]] constexpr bool is_float() const { return kind == TypeKind::common_float; }
  [[nodiscard]] constexpr bool is_any_float() const { return precision > 0; }
};

// clang-format off
inline constexpr auto type_table = [] {
  using enum DType;
  using Kind = TypeKind;
  return std::to_array<TypeInfo>({
      {f32,         "f32",         "float",    Kind::common_float, 4,  24, f32},
      {f16,         "f16",         "F16",      Kind::common_float, 2,  11, f32},
      {bf16,        "bf16",        "BF16",     Kind::common_float, 2,  8,  f32},
      {i8,          "i8",          "int8_t",   Kind::integer,      1,  0,  i32},
      {i32,         "i32",         "int32_t",  Kind::integer,      4,  0,  i32},
      {boolean,     "bool",        "int8_t",   Kind::boolean,      1,  0,  i32},
      {f64,         "f64",         "double",   Kind::f64,          8,  53, f64},
      {i64,         "i64",         "int64_t",  Kind::integer,      8,  0,  i64},
      {u8,          "u8",          "uint8_t",  Kind::integer,      1,  0,  i32},
      {e4m3,        "e4m3",        "E4M3",     Kind::small_float,  1,  4,  f32},
      {e5m2,        "e5m2",        "E5M2",     Kind::small_float,  1,  3,  f32},
      {e4m3_fnuz,   "e4m3_fnuz",   "SmallFloat<DType::e4m3_fnuz>", Kind::small_float, 1, 4, f32},
      {e5m2_fnuz,   "e5m2_fnuz",   "SmallFloat<DType::e5m2_fnuz>", Kind::small_float, 1, 3, f32},
      {e2m3,        "e2m3",        "SmallFloat<DType::e2m3>",      Kind::small_float, 1, 4, f32},
      {e3m2,        "e3m2",        "SmallFloat<DType::e3m2>",      Kind::small_float, 1, 3, f32},
      {e2m1,        "e2m1",        "SmallFloat<DType::e2m1>",      Kind::small_float, 1, 2, f32},
      {e8m0,        "e8m0",        "SmallFloat<DType::e8m0>",      Kind::small_float, 1, 1, f32},
      {e2m1_x2,     "e2m1_x2",     "uint8_t",  Kind::pair,         1,  2,  f32},
      {i4_x2,       "i4_x2",       "uint8_t",  Kind::pair,         1,  0,  f32},
      {u4_x2,       "u4_x2",       "uint8_t",  Kind::pair,         1,  0,  f32},
      {complex_f32, "complex_f32", nullptr,    Kind::complex,      8,  24, complex_f32},
      {complex_f64, "complex_f64", nullptr,    Kind::complex,      16, 53, complex_f64},
  });
}();
// clang-format on

constexpr bool is_dtype(int32_t value) {
  return value >= 1 && value <= static_cast<int32_t>(type_table.size());
}

constexpr const TypeInfo& info(DType dtype) {
  return type_table[static_cast<size_t>(dtype) - 1];
}

// The type with this name, in either letter case.
DType parse_dtype(std::string_view name);

}  // namespace tw
