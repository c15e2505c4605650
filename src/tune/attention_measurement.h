// Checking and then timing one dense attention case.
#pragma once

#include "tune/attention_case.h"
#include "tune/result.h"

namespace tw::tune {

struct AttentionMeasurement {
  AttentionCase problem;
  tw_device device;
  bool cold;
  Result ours;  // if it fails its check, nothing is timed

  // "bf16 B2 H16 S8192 D128 causal backward"
  [[nodiscard]] std::string label() const;

  // "615 TFLOP/s"
  [[nodiscard]] std::string rate_text(const Result& result) const;

  [[nodiscard]] nlohmann::ordered_json to_json() const;
};

// Of a case with a backward pass, both passes are checked and that one alone is timed. Operands
// are `cold` if they have left the cache before each call. On a GPU they always are.
AttentionMeasurement measure_attention(const tw_context& context, const AttentionCase& problem,
                                       bool cold);

}  // namespace tw::tune
