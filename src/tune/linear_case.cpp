#include "tune/linear_case.h"

#include "core/format.h"
#include "tune/text.h"

namespace tw::tune {

int64_t LinearCase::out_columns() const {
  if (rope) {
    return n - (rope->key_heads + rope->value_heads) * rope->head_size;
  }
  return is_gated ? n / 2 : n;
}

double LinearCase::operations() const {
  return 2 * element_count({m, n, k});
}

double LinearCase::bytes() const {
  return element_count({n, weight_type().bytes_of(k)});
}

std::string LinearCase::label() const {
  std::string text = fmt::format("{} {}x{}x{}", weight_type().name, m, n, k);
  text += norm == TW_NORM_RMS ? " rms" : "";
  text += norm == TW_NORM_LAYER ? " layer" : "";
  text += bias ? " bias" : "";
  if (activation != TW_ACTIVATION_NONE) {
    text += fmt::format(" {}", activation_name(activation));
  }
  text += is_gated ? " gated" : "";
  text += residual == Residual::none ? "" : " residual";
  return text + (rope ? " rope" : "");
}

}  // namespace tw::tune
