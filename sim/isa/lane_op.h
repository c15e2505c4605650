// The meaning of a vector instruction: a function of one lane's operands.
//
// It sees only 32-bit and 64-bit values. Narrow operands are widened before it and its result is
// narrowed after, so v_add_f16, v_pk_add_f16, v_pk_add_f32, v_dual_add_f32 and s_add_f32 all run
// the one loop made for v_add_f32.
#pragma once

#include <utility>

#include "isa/catalog.h"
#include "isa/decoder.h"

namespace tw::sim {

constexpr int max_sources = 4;

using Kernel = void (*)(Row* result, Row* carry, const Row* const* sources, int lanes);

// A result, and a bit for the lane in a mask.
template <class T>
struct Carried {
  T value;
  uint32_t carry;
};

// A lane's bit of a mask operand, as 0 or 1.
enum class Flag : uint32_t {};

struct LaneOp {
  // Where the sources come from that the encoding has no field for.
  enum class Form : uint8_t {
    plain,
    accumulates,     // the last is the result's old value
    literal_factor,  // the second is a literal
    literal_addend,  // the third is a literal
    with_constant,   // the last is `constant`
    with_mode        // the last is the MODE register
  };

  Kernel kernel = nullptr;
  Kernel saturating = nullptr;  // for integers, under the clamp modifier
  Type result = Type::none;
  std::array<Type, max_sources> sources = {};
  bool has_carry = false;
  Form form = Form::plain;
  uint32_t constant = 0;

  [[nodiscard]] int source_count() const;

  // Each of these gives a changed copy.
  [[nodiscard]] LaneOp in(Form new_form, uint32_t new_constant = 0) const;
  [[nodiscard]] LaneOp giving(Type type) const;
  [[nodiscard]] LaneOp taking(std::initializer_list<Type> first_sources) const;
  [[nodiscard]] LaneOp clamped_by(const LaneOp& other) const;
  [[nodiscard]] LaneOp halved() const;  // with 16-bit operands in place of 32-bit ones
};

namespace lane_op {

template <class T>
constexpr Type type_of = Type::mask;
template <>
inline constexpr Type type_of<uint32_t> = Type::u32;
template <>
inline constexpr Type type_of<int32_t> = Type::i32;
template <>
inline constexpr Type type_of<float> = Type::f32;
template <>
inline constexpr Type type_of<uint64_t> = Type::u64;
template <>
inline constexpr Type type_of<int64_t> = Type::i64;
template <>
inline constexpr Type type_of<double> = Type::f64;
template <class T>
constexpr Type type_of<Carried<T>> = type_of<T>;

template <class T>
constexpr bool is_carried = false;
template <class T>
constexpr bool is_carried<Carried<T>> = true;

template <class Function, class Result, class... Sources>
struct Loop {
  template <size_t... index>
  static void run(Row* result, Row* carry, const Row* const* sources, int lanes,
                  std::index_sequence<index...> /*indices*/) {
    const Row* const rows[] = {sources[index]...};
    for_lanes(lanes, [&](long lane) {
      const Result value = Function{}(read_lane<Sources>(rows[index], lane)...);
      if constexpr (is_carried<Result>) {
        write_lane(result, lane, value.value);
        write_lane(carry, lane, value.carry);
      } else {
        write_lane(result, lane, value);
      }
    });
  }

  static void kernel(Row* result, Row* carry, const Row* const* sources, int lanes) {
    run(result, carry, sources, lanes, std::index_sequence_for<Sources...>{});
  }
};

template <bool is_hot, class Function, class Result, class... Sources>
LaneOp describe(Result (Function::* /*call*/)(Sources...) const) {
  constexpr Kernel kernel = Loop<Function, Result, Sources...>::kernel;
  LaneOp op = {
      .result = type_of<Result>, .sources = {type_of<Sources>...}, .has_carry = is_carried<Result>};
  if constexpr (is_hot) {
    op.kernel = vectorized<kernel>();
  } else {
    op.kernel = kernel;
  }
  return op;
}

}  // namespace lane_op

// The operand types are those of the lambda.
template <class Function>
LaneOp op(Function /*function*/) {
  return lane_op::describe<true>(&Function::operator());
}

// For what is rare or does not vectorize, and so is compiled only once.
template <class Function>
LaneOp slow_op(Function /*function*/) {
  return lane_op::describe<false>(&Function::operator());
}

using LaneOps = Catalog<LaneOp>;
extern template class Catalog<LaneOp>;

using u32 = uint32_t;
using i32 = int32_t;
using u64 = uint64_t;
using i64 = int64_t;

void add_integer_ops(LaneOps& ops);
void add_bit_ops(LaneOps& ops);
void add_float_ops(LaneOps& ops);
void add_function_ops(LaneOps& ops);
void add_comparisons(LaneOps& ops);
void add_conversions(LaneOps& ops, const Target& target);
void add_dot_products(LaneOps& ops);

// Null if there is none.
const LaneOp* find_lane_op(const Target& target, std::string_view name);

}  // namespace tw::sim
