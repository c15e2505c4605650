// The one exception that the library throws. The C boundary turns it into a status and a message.
#pragma once

#include <fmt/ranges.h>

#include <stdexcept>
#include <string>
#include <utility>

#include "core/format.h"
#include "tilewright/base.h"

namespace tw {

class Error : public std::runtime_error {
 public:
  Error(tw_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  [[nodiscard]] tw_status status() const { return status_; }

 private:
  tw_status status_;
};

// A message names the argument, what it was and what was expected.
template <class... Args>
[[noreturn]] void fail(tw_status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(status, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tw
