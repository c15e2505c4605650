// From a file's matrices to the packed weights of one call.
#pragma once

#include "model/gguf.h"
#include "model/run/weights.h"

namespace tw::model {

// The order in which to take the rows of each head.
struct RowOrder {
  int64_t head_size = 1;
  int64_t pairs = 0;  // the first 2 * pairs rows are two halves, which are to alternate

  int64_t source_of(int64_t row) const {
    const int64_t within = row % head_size;
    return within < 2 * pairs ? row - within + within / 2 + within % 2 * pairs : row;
  }
};

// Its shapes are checked.
struct StoredLinear {
  const StoredTensor* matrix = nullptr;
  const StoredTensor* bias = nullptr;
  RowOrder order = {};
};

enum class Joining { stacked, alternating };

std::vector<float> values_of(const StoredTensor& tensor, RowOrder order = {});

// The matrices have one type and width. Their mapped pages are released.
Projection pack(const Stream& stream, std::span<const StoredLinear> parts,
                Joining joining = Joining::stacked);

// One projection for each run of matrices of the same type.
std::vector<Projection> pack_runs(const Stream& stream, std::span<const StoredLinear> parts,
                                  Joining joining);

}  // namespace tw::model
