// What the files of the HSA runtime share. Together they stand in for libhsa-runtime64.so.1.
//
// The interface's structs and numbers are declared here and in those files, so that building needs
// no ROCm. Every handle is a struct of one 64-bit word, which is passed as that word or a pointer
// is.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#define TW_HSA extern "C" [[gnu::visibility("default")]]

namespace tw::sim::hsa {

enum class Status : uint32_t {
  success = 0,
  error = 0x1000,
  invalid_argument = 0x1001,
  invalid_allocation = 0x1003,
  out_of_resources = 0x1008,
  invalid_symbol_name = 0x1013
};

// Handle 1 is the host, and the GPUs follow.
enum class Agent : uint64_t { host = 1 };

inline Agent agent_of(int gpu) {
  return static_cast<Agent>(gpu + 2);
}

// -1 for the host.
inline int gpu_of(Agent agent) {
  return static_cast<int>(agent) - 2;
}

template <class Item>
using Visit = Status (*)(Item item, void* user);

// Stores the answer to a query. T is given explicitly, since it must be the interface's type.
template <class T>
Status answer(void* to, std::type_identity_t<T> value) {
  std::memcpy(to, static_cast<const void*>(&value), sizeof(value));
  return Status::success;
}

// Into a field of `size` characters, which is filled up with zeros.
inline Status answer_text(void* to, std::string_view text, size_t size) {
  std::memset(to, 0, size);
  text.copy(static_cast<char*>(to), size);
  return Status::success;
}

}  // namespace tw::sim::hsa
