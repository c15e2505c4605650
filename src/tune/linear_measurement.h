// Checking and then timing one linear case.
#pragma once

#include "tune/linear_case.h"
#include "tune/result.h"

namespace tw::tune {

struct LinearMeasurement {
  LinearCase problem;
  tw_device device;
  Result ours;  // if it fails its check, nothing is timed

  [[nodiscard]] std::string label() const { return problem.label(); }

  // "789 TFLOP/s"
  [[nodiscard]] std::string rate_text(const Result& result) const;

  [[nodiscard]] nlohmann::ordered_json to_json() const;
};

// The operands have left the cache before each call, as a model's weights have.
LinearMeasurement measure_linear(const tw_context& context, const LinearCase& problem);

}  // namespace tw::tune
