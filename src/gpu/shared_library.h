// A driver or compiler, loaded at run time. It stays loaded until the process ends.
#pragma once

#include <string>
#include <vector>

#include "tilewright/base.h"

namespace tw::gpu {

class SharedLibrary {
 public:
  // Loads the first of `paths` that it can. If none, fails with `status`, `advice` and the reasons.
  SharedLibrary(const std::vector<std::string>& paths, tw_status status, const std::string& advice);

  [[nodiscard]] const std::string& path() const { return path_; }

  // Converts to whatever function pointer it initialises.
  struct Symbol {
    void* address;

    template <class Function>
    operator Function*() const {  // NOLINT(google-explicit-constructor)
      return reinterpret_cast<Function*>(address);
    }
  };

  Symbol operator[](const char* name) const;

 private:
  void* handle_ = nullptr;
  std::string path_;
  tw_status status_;
};

}  // namespace tw::gpu
