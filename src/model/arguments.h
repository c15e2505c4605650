// Reading the arguments of this folder's C functions.
#pragma once

#include <span>
#include <string>

#include "api/boundary.h"

namespace tw::model {

// An empty array may be null.
template <class T>
std::span<T> require_array(T* first, size_t count, const char* name) {
  return {count == 0 ? first : &api::require_pointer(first, name), count};
}

inline std::string require_string(const char* text, const char* name) {
  return &api::require_pointer(text, name);
}

}  // namespace tw::model
