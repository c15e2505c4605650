#include "gpu/shared_library.h"

#include <dlfcn.h>

#include "core/error.h"

namespace tw::gpu {

SharedLibrary::SharedLibrary(const std::vector<std::string>& paths, tw_status status,
                             const std::string& advice)
    : status_(status) {
  std::vector<std::string> reasons;
  for (const std::string& path : paths) {
    handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) {
      path_ = path;
      return;
    }
    reasons.emplace_back(dlerror());
  }
  fail(status, "{} ({})", advice, fmt::join(reasons, "; "));
}

SharedLibrary::Symbol SharedLibrary::operator[](const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    fail(status_, "{} is too old: it has no {}", path_, name);
  }
  return {address};
}

}  // namespace tw::gpu
