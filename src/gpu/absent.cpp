// Takes the GPU back end's place in a build with TILEWRIGHT_GPU off.
#include "core/error.h"
#include "gpu/backend.h"

namespace tw::gpu {
namespace {

[[noreturn]] void refuse() {
#ifdef _WIN32
  fail(TW_ERROR_NO_DEVICE, "there is no GPU back end on Windows");
#else
  fail(TW_ERROR_NO_DEVICE, "this build has no GPU back end; configure with -DTILEWRIGHT_GPU=ON");
#endif
}

}  // namespace

int device_count(tw_device_kind /*kind*/) {
  refuse();
}

Backend& backend(tw_device /*device*/) {
  refuse();
}

const std::string& cache_folder() {
  refuse();
}

void add_compiler_folder(const std::string& /*folder*/) {}

}  // namespace tw::gpu
