// The assertion that a C call failed, and said why.
#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "tilewright/base.h"

namespace tw::test {

inline testing::AssertionResult refused(tw_status found, tw_status status, std::string_view cause) {
  if (found == status && std::string_view(tw_last_error()).find(cause) != std::string_view::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << found << ", last error '" << tw_last_error()
                                     << "'; expected " << status << " and '" << cause << "'";
}

}  // namespace tw::test
