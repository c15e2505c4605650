#include "isa/atomics.h"

#include <algorithm>
#include <atomic>

#include "isa/catalog.h"
#include "isa/decoder.h"

namespace tw::sim {
namespace {

template <class T>
using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <class T, class Function>
Atomic atomic(Function /*function*/) {
  constexpr bool has_second = std::is_invocable_v<Function, T, T, T>;
  const auto update = [](uint64_t old, uint64_t data, uint64_t second) -> uint64_t {
    const auto value = [](uint64_t bits) { return bit_cast<T>(static_cast<Bits<T>>(bits)); };
    if constexpr (has_second) {
      return bit_cast<Bits<T>>(T{Function{}(value(old), value(data), value(second))});
    } else {
      return bit_cast<Bits<T>>(T{Function{}(value(old), value(data))});
    }
  };
  return {update, sizeof(T) / 4, has_second};
}

// `old_size` is the suffix of gfx9's memory instructions, whose names have no type.
template <class T, class Real>
void add_of_size(Catalog<Atomic>& all, std::string_view size, std::string_view old_size) {
  using Signed = std::make_signed_t<T>;
  const auto add = [&](std::string_view names, std::string_view old_name, const Atomic& meaning) {
    all.add(names, meaning, size);
    all.add(old_name, meaning, old_size);
  };
  add("add_u*", "add*", atomic<T>([](T a, T b) { return a + b; }));
  add("sub_u*", "sub*", atomic<T>([](T a, T b) { return a - b; }));
  add("and_b*", "and*", atomic<T>([](T a, T b) { return a & b; }));
  add("or_b*", "or*", atomic<T>([](T a, T b) { return a | b; }));
  add("xor_b*", "xor*", atomic<T>([](T a, T b) { return a ^ b; }));
  add("min_u*", "umin*", atomic<T>([](T a, T b) { return std::min(a, b); }));
  add("max_u*", "umax*", atomic<T>([](T a, T b) { return std::max(a, b); }));
  add("min_i*", "smin*", atomic<Signed>([](Signed a, Signed b) { return std::min(a, b); }));
  add("max_i*", "smax*", atomic<Signed>([](Signed a, Signed b) { return std::max(a, b); }));
  add("inc_u*", "inc*", atomic<T>([](T a, T b) { return a >= b ? 0 : a + 1; }));
  add("dec_u*", "dec*", atomic<T>([](T a, T b) { return a == 0 || a > b ? b : a - 1; }));
  Atomic exchange = atomic<T>([](T, T b) { return b; });
  exchange.is_exchange = true;
  add("swap_b* wrxchg_b* storexchg_b*", "swap*", exchange);
  add("cmpswap_b* cmpstore_b*", "cmpswap*",
      atomic<T>([](T a, T b, T c) { return a == c ? b : a; }));
  all.add("cmpst_b*", atomic<T>([](T a, T b, T c) { return a == b ? c : a; }), size);
  all.add("rsub_u*", atomic<T>([](T a, T b) { return b - a; }), size);
  all.add("mskor_b*", atomic<T>([](T a, T b, T c) { return (a & ~b) | c; }), size);
  all.add("csub_u* sub_clamp_u*", atomic<T>([](T a, T b) { return a - std::min(a, b); }), size);
  all.add("cond_sub_u*", atomic<T>([](T a, T b) { return a >= b ? a - b : a; }), size);
  Atomic sum = atomic<Real>([](Real a, Real b) { return a + b; });
  sum.is_f32_sum = sizeof(Real) == 4;
  all.add("add_f*", sum, size);
  all.add("min_f*", atomic<Real>([](Real a, Real b) { return std::fmin(a, b); }), size);
  all.add("max_f*", atomic<Real>([](Real a, Real b) { return std::fmax(a, b); }), size);
  all.add("cmpswap_f* cmpstore_f*",
          atomic<Real>([](Real a, Real b, Real c) { return a == c ? b : a; }), size);
  all.add("cmpst_f*", atomic<Real>([](Real a, Real b, Real c) { return a == b ? c : a; }), size);
}

template <float (*widen)(uint32_t), uint32_t (*narrow)(float)>
Atomic packed_add() {
  return atomic<uint32_t>([](uint32_t a, uint32_t b) {
    return narrow(widen(a) + widen(b)) | narrow(widen(a >> 16) + widen(b >> 16)) << 16;
  });
}

template <class T, class Update>
T update_in_place(char* address, Update update) {
  const std::atomic_ref value(*reinterpret_cast<T*>(address));
  T old = value.load();
  while (!value.compare_exchange_weak(old, static_cast<T>(update(old)))) {
  }
  return old;
}

}  // namespace

uint64_t Atomic::apply(char* address, uint64_t data, uint64_t second, uint32_t subnormals) const {
  if (reinterpret_cast<uint64_t>(address) % (4 * words) != 0) {
    stop("an atomic update of {} bytes is not aligned to its size", 4 * words);
  }
  const auto flush = [&](int bit_that_keeps, uint64_t bits) -> uint64_t {
    return !is_f32_sum || has_bit(subnormals, bit_that_keeps)
               ? bits
               : bit_cast<uint32_t>(flush_subnormal(bit_cast<float>(static_cast<uint32_t>(bits))));
  };
  const auto updated = [&](uint64_t old) {
    return flush(1, update(flush(0, old), flush(0, data), second));
  };
  return words == 1 ? update_in_place<uint32_t>(address, updated)
                    : update_in_place<uint64_t>(address, updated);
}

const Atomic* find_atomic(std::string_view operation) {
  static const Catalog<Atomic>& all = *[] {
    auto* atomics = new Catalog<Atomic>;
    add_of_size<uint32_t, float>(*atomics, "32", "");
    add_of_size<uint64_t, double>(*atomics, "64", "_x2");
    atomics->add("pk_add_f16", packed_add<from_f16, to_f16>());
    atomics->add("pk_add_bf16", packed_add<from_bf16, to_bf16>());
    return atomics;
  }();
  return all.find(replaced(replaced(operation, "_rtn", ""), "_num", ""));
}

}  // namespace tw::sim
