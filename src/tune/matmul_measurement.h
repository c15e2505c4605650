// Checking and then timing one matmul case, alone or beside other libraries.
#pragma once

#include "tune/matmul_trial.h"
#include "tune/result.h"
#include "tune/timing.h"

namespace tw::tune {

// Another library's way to compute a trial's output from the same buffers.
struct Peer {
  std::string name;
  Call call;
};

using MakePeers = std::function<std::vector<Peer>(const MatmulTrial& trial, int copies)>;

struct MatmulMeasurement {
  MatmulCase problem;
  tw_device device;
  bool cold;
  Result ours;                // if it fails its check, nothing is timed
  std::vector<Result> peers;  // they may round more often than we allow, so only their error counts

  // "bf16 16x4096x4096 b.T packed"
  [[nodiscard]] std::string label() const;

  // "789 TFLOP/s"
  [[nodiscard]] std::string rate_text(const Result& result) const;

  [[nodiscard]] nlohmann::ordered_json to_json() const;
};

// Operands are `cold` if they have left the cache before each call. On a GPU they always are.
MatmulMeasurement measure_matmul(const tw_context& context, const MatmulCase& problem, bool cold,
                                 const MakePeers& make_peers = {});

}  // namespace tw::tune
