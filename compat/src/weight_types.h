// The interface's numbers for GGUF's types, beside the library's names.
#pragma once

#include <array>

#include "tensorcore/gguf.h"

namespace tc {

struct WeightType {
  tc_gguf_type_t number;
  const char* name;
  bool is_quantized = true;

  [[nodiscard]] constexpr tc_quant_t format() const {
    return number == TC_GGUF_TYPE_Q4_0   ? TC_QUANT_Q4_0
           : number == TC_GGUF_TYPE_Q8_0 ? TC_QUANT_Q8_0
                                         : static_cast<tc_quant_t>(int{TC_QUANT_GGUF} + number);
  }
};

inline constexpr std::array<WeightType, 16> weight_types = {{
    {TC_GGUF_TYPE_Q4_0, "q4_0"},
    {TC_GGUF_TYPE_Q8_0, "q8_0"},
    {TC_GGUF_TYPE_Q4_1, "q4_1"},
    {TC_GGUF_TYPE_Q5_0, "q5_0"},
    {TC_GGUF_TYPE_Q5_1, "q5_1"},
    {TC_GGUF_TYPE_Q2_K, "q2_k"},
    {TC_GGUF_TYPE_Q3_K, "q3_k"},
    {TC_GGUF_TYPE_Q4_K, "q4_k"},
    {TC_GGUF_TYPE_Q5_K, "q5_k"},
    {TC_GGUF_TYPE_Q6_K, "q6_k"},
    {TC_GGUF_TYPE_IQ4_NL, "iq4_nl"},
    {TC_GGUF_TYPE_IQ4_XS, "iq4_xs"},
    {TC_GGUF_TYPE_MXFP4, "mxfp4"},
    {TC_GGUF_TYPE_F32, "f32", false},
    {TC_GGUF_TYPE_F16, "f16", false},
    {TC_GGUF_TYPE_BF16, "bf16", false},
}};

}  // namespace tc
