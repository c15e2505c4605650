// What came of checking and timing one implementation of an op.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "tune/check.h"

namespace tw::tune {

struct Result {
  std::string name;  // of our kernel, or of the peer
  Verdict verdict;
  double seconds = 0;

  // Adds the keys that all ops report, for a call that does this much work.
  void add_to(nlohmann::ordered_json& json, double operations, double bytes) const;
};

}  // namespace tw::tune
