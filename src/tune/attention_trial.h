// An attention case made real: operands on a device, the call, and the check of its results.
//
// Tensors go by the names that the C API's structs give them: "q", "key_lengths", "d_out".
#pragma once

#include <map>
#include <string>

#include "tilewright/attention.h"
#include "tune/attention_case.h"
#include "tune/check.h"

namespace tw::tune {

// The arguments of both passes, and the views that they point to. A test may change either.
class AttentionCall {
 public:
  using Views = std::map<std::string_view, tw_tensor>;

  AttentionCall(const AttentionCase& problem, Views views);
  AttentionCall(const AttentionCall&) = delete;
  AttentionCall& operator=(const AttentionCall&) = delete;
  AttentionCall(AttentionCall&& other) noexcept;

  tw_tensor& operator[](std::string_view name) { return views_.at(name); }

  // These queue an op, or throw Error. run() is the forward pass, then any backward one.
  void run_forward(const tw_context& context) const;
  void run_backward(const tw_context& context) const;
  void run(const tw_context& context) const;

  tw_attention_args args;
  tw_attention_backward_args backward;  // its d_out is null if the case has no backward pass

 private:
  Views views_;
};

class AttentionTrial {
 public:
  // What a check spends on the reference for each output unless told otherwise: about 20 ms.
  static constexpr int64_t default_products = 20'000'000;

  // Fills the inputs and uploads them.
  AttentionTrial(tw_device device, const AttentionCase& problem, int copies = 1);

  Operand& operator[](std::string_view name) { return operands.at(name); }

  // Makes up the host's inputs anew, for a `problem` whose seed or lengths may have changed.
  void fill();

  // Sends the host's inputs to the device, and poisons the outputs.
  void upload();

  [[nodiscard]] AttentionCall call(int copy = 0) const;
  [[nodiscard]] AttentionCall call_on_host() const;

  // Fetches the first copy's outputs, once its stream is synchronised, and compares as many rows
  // of each as take about this many `products`, a few dozen at the least. The error that it gives
  // is out's, or the largest of the gradients'. New keys are then in the host's cache too.
  Verdict check(int64_t products = default_products);

  // Whether the device has the very bytes of every operand on the host. After a check, that says
  // that no input has changed and that new keys went where they belong.
  [[nodiscard]] bool matches_device() const;

  // Types, shapes, strides and options.
  [[nodiscard]] std::string description() const;

  AttentionCase problem;
  std::map<std::string_view, Operand> operands;
};

}  // namespace tw::tune
