// Comparisons. Each is one test of how its operands relate, against the set of relations it
// accepts.
#include "isa/lane_op.h"

namespace tw::sim {
namespace {

constexpr u32 less = 1;
constexpr u32 equal = 2;
constexpr u32 greater = 4;
constexpr u32 unordered = 8;

constexpr std::pair<std::string_view, u32> predicates[] = {
    {"f", 0},          {"lt", less},
    {"eq", equal},     {"le", less | equal},
    {"gt", greater},   {"lg", less | greater},
    {"ne", ~equal},    {"ge", greater | equal},
    {"o", ~unordered}, {"u", unordered},
    {"nlt", ~less},    {"nge", ~(greater | equal)},
    {"ngt", ~greater}, {"nlg", ~(less | greater)},
    {"neq", ~equal},   {"nle", ~(less | equal)},
    {"t", ~0U},        {"tru", ~0U}};

template <class T>
void add_relations(LaneOps& ops, std::string_view type, std::string_view half_type = {}) {
  const LaneOp compare = op([](T a, T b, u32 accepted) {
    const u32 relation = (a < b ? less : 0) | (a == b ? equal : 0) | (a > b ? greater : 0);
    return Flag{((relation == 0 ? unordered : relation) & accepted) != 0 ? 1U : 0U};
  });
  for (const auto& [predicate, accepted] : predicates) {
    const std::string name = replaced("v_cmp_?_*", "?", predicate);
    const LaneOp meaning = compare.in(LaneOp::Form::with_constant, accepted);
    ops.add(name, meaning, type);
    if (!half_type.empty()) {
      ops.add(name, meaning.halved(), half_type);
    }
  }
}

// The classes in order: signalling and quiet NaN, then from minus infinity through normal,
// subnormal and zero, and back up to infinity.
template <int exponent_bits, int fraction_bits, class Bits>
Flag is_in_class(Bits bits, u32 classes) {
  constexpr Bits smallest_normal = Bits{1} << fraction_bits;
  constexpr Bits infinity = low_bits<Bits>(exponent_bits) << fraction_bits;
  const Bits magnitude = bits & (infinity | (smallest_normal - 1));
  const u32 size =
      u32{magnitude > 0} + u32{magnitude >= smallest_normal} + u32{magnitude == infinity};
  const u32 number_class = magnitude == bits ? 6 + size : 5 - size;
  const u32 nan_class = bits >> (fraction_bits - 1) & 1;
  return Flag{classes >> (magnitude > infinity ? nan_class : number_class) & 1};
}

}  // namespace

void add_comparisons(LaneOps& ops) {
  add_relations<float>(ops, "f32", "f16");
  add_relations<u32>(ops, "u32", "u16");
  add_relations<i32>(ops, "i32", "i16");
  add_relations<double>(ops, "f64");
  add_relations<u64>(ops, "u64");
  add_relations<i64>(ops, "i64");
  ops.add("v_cmp_class_f16", slow_op([](u32 a, u32 b) {
                               return is_in_class<5, 10>(a, b);
                             }).taking({Type::f16_bits, Type::u16}));
  ops.add("v_cmp_class_f32", op([](u32 a, u32 b) { return is_in_class<8, 23>(a, b); }));
  ops.add("v_cmp_class_f64",
          slow_op([](double a, u32 b) { return is_in_class<11, 52>(bit_cast<u64>(a), b); }));
}

}  // namespace tw::sim
