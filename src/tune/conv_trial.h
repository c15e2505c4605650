// A convolution case made real: its operands, its calls, and the check of their results.
#pragma once

#include <array>
#include <vector>

#include "tune/check.h"
#include "tune/conv_case.h"

namespace tw::tune {

// The inputs, and then the outputs.
enum class ConvRole { x, weight, bias, d_out, out, d_x, d_weight, d_bias };
inline constexpr size_t conv_roles = 8;
using ConvOutputs = std::vector<ConvRole>;

const char* role_name(ConvRole role);

// The views of one call, which a test may change.
struct ConvCall {
  tw_conv_args options;
  bool has_bias;
  std::array<tw_tensor, conv_roles> views;

  tw_tensor& operator[](ConvRole role) { return views[static_cast<size_t>(role)]; }
  const tw_tensor& operator[](ConvRole role) const { return views[static_cast<size_t>(role)]; }

  [[nodiscard]] tw_conv_args forward() const;

  // `outputs` is out alone, or some of the gradients.
  [[nodiscard]] tw_status run(const tw_context& context, const ConvOutputs& outputs) const;
};

class ConvTrial {
 public:
  // The inputs are random and the outputs poison, on the device too.
  ConvTrial(tw_device device, const ConvCase& problem, int copies = 1);

  Operand& operator[](ConvRole role) { return operands_[static_cast<size_t>(role)]; }

  [[nodiscard]] ConvCall call(int copy = 0) const;

  // Poisons the outputs, and sends all to the device.
  void reset();

  // Downloads the outputs, and compares as many elements as about `terms` products allow.
  Verdict check(const ConvOutputs& outputs, double terms);

  // Whether the device still holds what the host does, in all tensors but these.
  [[nodiscard]] bool is_unchanged_but_for(const ConvOutputs& outputs) const;

 private:
  [[nodiscard]] bool is_channels_last(ConvRole role) const;
  [[nodiscard]] ConvCall call_of(const std::function<tw_tensor(const Operand&)>& view_of) const;
  Verdict check_one(ConvRole output, double terms);

  ConvCase problem_;
  std::vector<Operand> operands_;
};

}  // namespace tw::tune
