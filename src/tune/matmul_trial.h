// A matmul case made real: operands on a device, the call, and the check of its result.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tune/check.h"
#include "tune/matmul_case.h"

namespace tw::tune {

// One of the further tensors of tw_matmul_args.
using MatmulField = const tw_tensor* tw_matmul_args::*;

// The views that a call takes. A test may change them before it runs.
struct MatmulCall {
  tw_tensor a;
  tw_tensor b;
  tw_tensor out;
  std::optional<tw_tensor> c = {};
  std::optional<tw_tensor> bias = {};
  std::vector<std::pair<MatmulField, tw_tensor>> others = {};
  tw_matmul_args options = tw_default_matmul_args(nullptr, nullptr, nullptr);  // all the rest

  // Points into this object.
  [[nodiscard]] tw_matmul_args args() const;

  // Queues the op, or throws Error.
  void run(const tw_context& context) const;
};

class MatmulTrial {
 public:
  // What a check spends on the reference unless told otherwise: about 20 ms.
  static constexpr int64_t default_products = 8'000'000;

  // Fills the inputs and uploads them. Weights are packed under `context`.
  MatmulTrial(const tw_context& context, const MatmulCase& problem, int copies = 1);

  // Sends the host's inputs to the device, and resets the output.
  void upload();

  // Gives the output what it holds before a call: poison, or c.
  void reset_output();

  [[nodiscard]] MatmulCall call(int copy = 0) const;

  // Fetches the first copy's output, once its stream is synchronised, and compares as many
  // elements as take about this many `products`, a few hundred at the least.
  Verdict check(int64_t products = default_products);

  // One of the further tensors, which the case must have.
  Operand& operator[](MatmulField field);

  [[nodiscard]] bool inputs_are_unchanged() const;

  // Types, shapes, strides and options, on one line.
  [[nodiscard]] std::string description() const;

  const MatmulCase problem;
  Operand a;
  Operand b;
  Operand out;
  std::optional<Operand> c;  // in place: what out holds before the call
  std::optional<Operand> bias;

 private:
  struct Other {
    MatmulField field;
    const char* name;
    Operand operand;
    bool is_output;
  };

  void make_others(tw_device device, int copies);
  [[nodiscard]] std::string check_other(const Other& other, const tw_matmul_args& args,
                                        int64_t samples) const;

  template <class View>
  MatmulCall call_with(View view) const;

  std::vector<Other> others_;
  std::vector<Packed> packed_;
};

}  // namespace tw::tune
