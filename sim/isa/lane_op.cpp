#include "isa/lane_op.h"

#include <algorithm>
#include <mutex>

namespace tw::sim {

template class Catalog<LaneOp>;

int LaneOp::source_count() const {
  return static_cast<int>(std::ranges::find(sources, Type::none) - sources.begin());
}

LaneOp LaneOp::in(Form new_form, uint32_t new_constant) const {
  LaneOp copy = *this;
  copy.form = new_form;
  copy.constant = new_constant;
  return copy;
}

LaneOp LaneOp::giving(Type type) const {
  LaneOp copy = *this;
  copy.result = type;
  return copy;
}

LaneOp LaneOp::taking(std::initializer_list<Type> first_sources) const {
  LaneOp copy = *this;
  std::ranges::copy(first_sources, copy.sources.begin());
  return copy;
}

LaneOp LaneOp::clamped_by(const LaneOp& other) const {
  LaneOp copy = *this;
  copy.saturating = other.kernel;
  return copy;
}

LaneOp LaneOp::halved() const {
  const auto halve = [](Type type) {
    switch (type) {
      case Type::u32:
        return Type::u16;
      case Type::i32:
        return Type::i16;
      case Type::f32:
        return Type::f16;
      default:
        return type;
    }
  };
  LaneOp copy = giving(halve(result));
  std::ranges::transform(sources, copy.sources.begin(), halve);
  return copy;
}

const LaneOp* find_lane_op(const Target& target, std::string_view name) {
  static std::array<std::once_flag, targets.size()> made;
  static auto& catalogs = *new std::array<LaneOps, targets.size()>;
  LaneOps& ops = catalogs[static_cast<int>(target.chip)];
  std::call_once(made[static_cast<int>(target.chip)], [&] {
    add_integer_ops(ops);
    add_bit_ops(ops);
    add_float_ops(ops);
    add_function_ops(ops);
    add_comparisons(ops);
    add_conversions(ops, target);
    add_dot_products(ops);
  });
  // Later generations mark the ops that ignore NaN, and those that give no carry.
  return ops.find(replaced(replaced(name, "_num_", "_"), "_nc_", "_"));
}

}  // namespace tw::sim
