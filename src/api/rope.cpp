// RoPE's C functions, and the one check of its arguments.
#include "tilewright/rope.h"

#include <vector>

#include "api/row_call.h"
#include "common/rows/rope.h"

namespace tw::api {
namespace {

using Op = rows::Rope;

void require_together(const void* first, const char* first_name, const void* second,
                      const char* second_name) {
  if (first != nullptr && second == nullptr) {
    fail(TW_ERROR_ARGUMENT, "{} is given without {}; expected both", first_name, second_name);
  }
}

void require_rank(const Tensor& tensor, int rank, const char* expected) {
  if (tensor.rank() != rank) {
    fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected {}", tensor.name(),
         shape_text(tensor.shape()), expected);
  }
}

// What q, k and v share.
class RopeCall {
 public:
  RopeCall(const tw_context* context, const tw_rope_args& args)
      : args_(args),
        call_(context, args.q != nullptr ? args.q : args.k, args.q != nullptr ? "q" : "k"),
        positions_(optional(args.positions, "positions")),
        places_(args.places != nullptr ? optional(args.places, "places") : positions_),
        frequencies_(optional(args.frequencies, "frequencies")),
        cos_(optional(args.cos, "cos")),
        sin_(optional(args.sin, "sin")) {}

  RowPart& add(const tw_tensor* x, const char* name) {
    RowPart& part = call_.add(RowOp::rope, x, name);
    if (part.first().rank() < 2) {
      fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected [..., S, D]", name,
           shape_text(part.first().shape()));
    }
    return part;
  }

  void turn(RowPart& part, const tw_tensor* weight, const char* weight_name) {
    const Tensor& angles = cos_ ? *cos_ : frequencies_.value();
    const int64_t pairs = angles.size_from_end(0);
    if (angles.rank() == 0 || pairs > part.problem().columns / 2) {
      fail(TW_ERROR_ARGUMENT, "{} has shape {}; expected at most {} pairs, half of a head of {}",
           angles.name(), shape_text(angles.shape()), part.problem().columns / 2,
           part.first().name());
    }
    const auto magnitude = static_cast<float>(args_.magnitude);
    part.problem().variant = args_.is_interleaved != 0 ? 1 : 0;
    part.problem().settings = {.epsilon = check_epsilon(args_.epsilon),
                               .cosine_factor = magnitude,
                               .sine_factor = args_.is_inverse != 0 ? -magnitude : magnitude,
                               .pairs = static_cast<int32_t>(pairs)};
    part.read_vector(Op::weight, weight, weight_name);
    if (positions_) {
      part.bind_integers(Op::positions, *positions_);
    }
    if (cos_) {
      sin_.value().require_shape(cos_->shape());
      bind_table(part, Op::cos, *cos_);
      bind_table(part, Op::sin, sin_.value());
    } else {
      angles.require_type(DType::f32);
      require_rank(angles, 1, "a vector");
      part.bind(Op::frequencies, angles);
    }
  }

  void write_cache(RowPart& part, const tw_tensor* view, const char* name) {
    const Tensor cache = call_.operands().add(view, name, Access::write);
    cache.require_float();
    std::vector shape(part.first().shape().begin(), part.first().shape().end());
    shape[shape.size() - 2] = cache.size_from_end(1);
    cache.require_shape(shape);
    if (!places_) {
      fail(TW_ERROR_ARGUMENT, "{} is given without positions or places; expected one", name);
    }
    part.bind_integers(Op::places, *places_);
    part.bind_places(Op::cache, cache);
  }

  void run() { call_.run(); }

 private:
  std::optional<Tensor> optional(const tw_tensor* view, const char* name) {
    return view == nullptr ? std::nullopt : std::optional(call_.operands().add(view, name));
  }

  void bind_table(RowPart& part, int slot, const Tensor& table) const {
    table.require_float();
    if (positions_) {
      require_rank(table, 2, "[any, P], since there are positions");
      part.bind_places(slot, table);
      return;
    }
    std::vector shape(part.first().shape().begin(), part.first().shape().end());
    shape.back() = table.size_from_end(0);
    table.require_broadcasts_to(shape, "the heads, tokens and pairs");
    part.bind(slot, table);
  }

  const tw_rope_args& args_;
  RowCall call_;
  std::optional<Tensor> positions_;
  std::optional<Tensor> places_;
  std::optional<Tensor> frequencies_;
  std::optional<Tensor> cos_;
  std::optional<Tensor> sin_;
};

void check_choices(const tw_rope_args& args) {
  if ((args.frequencies == nullptr) == (args.cos == nullptr)) {
    fail(TW_ERROR_ARGUMENT, "{} frequencies and cos are given; expected one",
         args.cos == nullptr ? "neither of" : "both");
  }
  require_together(args.frequencies, "frequencies", args.positions, "positions");
  require_together(args.cos, "cos", args.sin, "sin");
  require_together(args.sin, "sin", args.cos, "cos");
  require_together(args.q_out, "q_out", args.q, "q");
  require_together(args.q_norm_weight, "q_norm_weight", args.q, "q");
  require_together(args.k_out, "k_out", args.k, "k");
  require_together(args.k_norm_weight, "k_norm_weight", args.k, "k");
  require_together(args.k_cache, "k_cache", args.k, "k");
  require_together(args.v, "v", args.v_cache, "v_cache");
  require_together(args.v_cache, "v_cache", args.v, "v");
}

void rope(const tw_context* context, const tw_rope_args& args) {
  check_choices(args);
  RopeCall call(context, args);
  if (args.q != nullptr) {
    RowPart& q = call.add(args.q, "q");
    call.turn(q, args.q_norm_weight, "q_norm_weight");
    q.write(Op::out, args.q_out, "q_out", &q.first());
  }
  if (args.k != nullptr) {
    RowPart& k = call.add(args.k, "k");
    call.turn(k, args.k_norm_weight, "k_norm_weight");
    if (args.k_out != nullptr || args.k_cache == nullptr) {
      k.write(Op::out, args.k_out, "k_out", &k.first());
    }
    if (args.k_cache != nullptr) {
      call.write_cache(k, args.k_cache, "k_cache");
    }
  }
  if (args.v != nullptr) {
    call.write_cache(call.add(args.v, "v"), args.v_cache, "v_cache");
  }
  call.run();
}

}  // namespace
}  // namespace tw::api

tw_rope_args tw_default_rope_args(const tw_tensor* q, const tw_tensor* k) {
  tw_rope_args args = {};
  args.struct_size = sizeof(args);
  args.q = args.q_out = q;
  args.k = args.k_out = k;
  args.magnitude = 1;
  return args;
}

tw_status tw_rope(const tw_context* context, const tw_rope_args* args) {
  return tw::api::guard([&] { tw::api::rope(context, tw::api::require_struct(args, "args")); });
}
