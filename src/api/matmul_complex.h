// A complex matmul, as four real ones on views of the real and imaginary parts.
#pragma once

#include <functional>

#include "api/matmul_product.h"

namespace tw::api {

// The call has no options but c, bias, precision and conjugates.
void complex_matmul(const Product& product,
                    const std::function<void(const tw_matmul_args&)>& real_matmul);

}  // namespace tw::api
