// What the bindings of the row ops share. Each returns a tuple of its results.
#pragma once

#include <deque>

#include "call.h"

namespace tw::python {

// Holds a call's arrays, so that an op can name each in one expression.
class RowCall {
 public:
  RowCall(nb::handle first, const char* name) : call_(first, name, std::nullopt) {}

  [[nodiscard]] const tw_tensor* first() const { return call_.first().get(); }

  const tw_tensor* required(nb::handle array, const char* name) {
    return arrays_.emplace_back(call_.input(array, name)).get();
  }

  // These two give null for None.
  const tw_tensor* input(nb::handle array, const char* name) {
    return array.is_none() ? nullptr : required(array, name);
  }
  const tw_tensor* writable(nb::handle array, const char* name) {
    return array.is_none() ? nullptr : arrays_.emplace_back(call_.writable(array, name)).get();
  }

  // A result: `out`, or else a new array shaped as `like`. There is none if that is null.
  const tw_tensor* result(const tw_tensor* like, nb::handle out = nb::none(),
                          nb::handle dtype = nb::none()) {
    if (like == nullptr) {
      return nullptr;
    }
    const tw_tensor dense =
        tw_dense_tensor(nullptr, like->dtype, like->device, like->rank, like->shape);
    return keep(call_.output(out, dtype, dense), out);
  }

  // A new f32 result of this shape.
  const tw_tensor* f32_result(tw_tensor like) {
    like.dtype = TW_F32;
    return result(&like);
  }

  // A new array of this type and shape, for the call alone.
  const tw_tensor* scratch(const tw_tensor& like) {
    return arrays_.emplace_back(call_.allocate(like)).get();
  }

  // Like result(), but [B, H, S, D] keeps the order that its heads and tokens have in memory.
  const tw_tensor* heads_result(const tw_tensor* like, nb::handle out) {
    const bool is_swapped =
        like != nullptr && like->rank == 4 && like->strides[1] < like->strides[2];
    return is_swapped && out.is_none() ? keep(call_.allocate(*like, true), out) : result(like, out);
  }

  // `work` is the op's beyond a step for each element of the first array.
  template <class Args>
  nb::tuple run(tw_status (*op)(const tw_context*, const Args*), const Args& args,
                double work = 0) {
    call_.run(work + element_count(*first()),
              [&](const tw_context* context) { return op(context, &args); });
    nb::list results;
    for (const auto& [array, out] : results_) {
      results.append(call_.result(out, *array));
    }
    return nb::tuple(results);
  }

 private:
  const tw_tensor* keep(Array array, nb::handle out) {
    results_.emplace_back(&arrays_.emplace_back(std::move(array)), out);
    return arrays_.back().get();
  }

  Call call_;
  std::deque<Array> arrays_;
  std::vector<std::pair<const Array*, nb::handle>> results_;
};

// Defines a function whose arguments go by position, and may be None.
template <class... Arguments>
void define(nb::module_& module, const char* name, nb::tuple (*function)(Arguments...)) {
  const auto annotation = []<class Argument>() {
    if constexpr (std::is_same_v<Argument, const nb::kwargs&>) {
      return nb::arg("keywords");
    } else if constexpr (std::is_same_v<Argument, nb::handle> ||
                         std::is_same_v<Argument, std::optional<int64_t>>) {
      return nb::arg() = nb::none();
    } else {
      return nb::arg();
    }
  };
  module.def(name, function, annotation.template operator()<Arguments>()...);
}

}  // namespace tw::python
