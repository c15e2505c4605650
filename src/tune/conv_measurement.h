// Checking and then timing one convolution case.
#pragma once

#include "tune/conv_trial.h"
#include "tune/result.h"

namespace tw::tune {

// Some outputs of a case, which one call makes.
struct ConvWork {
  ConvCase shape;
  ConvOutputs outputs;

  [[nodiscard]] double operations() const { return products() * shape.operations(); }
  [[nodiscard]] double bytes() const { return products() * shape.bytes(); }

 private:
  [[nodiscard]] double products() const;
};

struct ConvMeasurement {
  ConvWork problem;
  tw_device device;
  Result ours;  // if it fails its check, nothing is timed

  [[nodiscard]] std::string label() const;

  // "789 TFLOP/s"
  [[nodiscard]] std::string rate_text(const Result& result) const;

  [[nodiscard]] nlohmann::ordered_json to_json() const;
};

// If `is_cold`, the operands have left the cache before each call.
ConvMeasurement measure_conv(const tw_context& context, const ConvWork& work, bool is_cold);

}  // namespace tw::tune
