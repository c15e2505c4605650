// Matmul on the CPU.
#pragma once

#include "core/backend.h"

namespace tw::cpu {

const char* matmul(const Context& context, const Matmul& problem);

std::unique_ptr<PackedMatrix> pack(const Context& context, const Matrix& b, int64_t k, int64_t n);

}  // namespace tw::cpu
