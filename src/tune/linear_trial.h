// A linear case made real: operands on a device, the call, and the check of its result.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "tune/check.h"
#include "tune/linear_case.h"
#include "tune/random_weights.h"

namespace tw::tune {

// A layer's tensors: the inputs, then the outputs.
enum class Role {
  x,
  norm_weight,
  norm_bias,
  bias,
  residual,
  positions,
  frequencies,
  out,
  k_cache,
  v_cache
};

template <class T>
struct ByRole {
  std::array<std::optional<T>, static_cast<size_t>(Role::v_cache) + 1> all;

  [[nodiscard]] bool has(Role role) const { return all[static_cast<size_t>(role)].has_value(); }
  T& operator[](Role role) { return all[static_cast<size_t>(role)].value(); }
  const T& operator[](Role role) const { return all[static_cast<size_t>(role)].value(); }
};

// The arguments of a call, with the views that they point to. A test may change either.
struct LinearCall {
  LinearCall(const LinearCase& problem, const ByRole<tw_tensor>& views, const tw_weights* weights);
  LinearCall(const LinearCall&) = delete;
  LinearCall& operator=(const LinearCall&) = delete;
  ~LinearCall() = default;

  // Queues the op, or throws Error.
  void run(const tw_context& context) const { require_ok(tw_linear(&context, &args)); }

  ByRole<tw_tensor> views;
  tw_linear_rope rope = {};
  tw_linear_args args = {};
};

class LinearTrial {
 public:
  // What a check spends on the reference unless told otherwise: about 30 ms.
  static constexpr int64_t default_products = 4'000'000;

  // Fills the inputs, uploads them and packs the weights, all `copies` times.
  LinearTrial(const tw_context& context, const LinearCase& problem, int copies = 1);

  // Sends the host's inputs to the device, and resets the outputs.
  void upload();

  // Packs the weights again, after a change to them.
  void pack(const tw_context& context);

  [[nodiscard]] LinearCall call(int copy = 0) const;
  [[nodiscard]] LinearCall call_on_host() const;

  // Fetches the first copy's outputs, once its stream is synchronised, and compares as many
  // elements of each as take about this many `products`, a few hundred at the least.
  Verdict check(int64_t products = default_products);

  [[nodiscard]] bool inputs_are_unchanged() const;

  // Whether the device's outputs have the bits that the last check() or upload() left on the host.
  [[nodiscard]] bool outputs_are_unchanged() const;

  // Types, shapes, strides and options, on one line.
  [[nodiscard]] std::string description() const;

  const LinearCase problem;
  RandomWeights weights;
  ByRole<Operand> operands;  // in place, the residual is what out holds before the call

 private:
  Operand& add(Role role, DType dtype, const Sizes& shape, const Layout& layout);
  void add_inputs();
  void add_rope(const RopeCase& rope);

  tw_device device_;
  std::vector<Weights> packed_;  // one for each copy
};

}  // namespace tw::tune
