// What each peer's file gives to the benchmark program that it is linked into.
#pragma once

#include <vector>

#include "tune/matmul_measurement.h"

namespace tw::bench {

struct Row {
  tune::MatmulCase problem;
  bool cold = false;
  const char* kernel = nullptr;  // as in tw_context
};

struct PeerLibrary {
  const char* name;
  tw_device device;
  std::vector<DType> dtypes;  // for shapes that the user gives
  int64_t max_random_size;
  std::vector<Row> rows;  // for when the user gives none
};

PeerLibrary peer_library();

// The library's ways to compute a plain product of two dense matrices; none if it cannot.
std::vector<tune::Peer> make_peers(const tw_context& context, const tune::MatmulTrial& trial,
                                   int copies);

}  // namespace tw::bench
