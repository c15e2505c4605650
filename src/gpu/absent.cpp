// Takes the GPU back end's place in a build with TILEWRIGHT_GPU off.
#include "core/error.h"
#include "gpu/backend.h"

namespace tw::gpu {
namespace {

[[noreturn]] void refuse() {
  fail(TW_ERROR_NO_DEVICE, "this build has no GPU back end; configure with -DTILEWRIGHT_GPU=ON");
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
