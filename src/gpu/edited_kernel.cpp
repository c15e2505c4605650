#include "gpu/edited_kernel.h"

#include "core/whole_file.h"
#include "gpu/disk_cache.h"
#include "select/tuned_matmul.h"

namespace tw::gpu {

std::string edit_file_name(const KernelSource& kernel, std::string_view binary) {
  return digest(headers_digest() + kernel.text() + digest(binary)) + ".bin";
}

void apply_edit(KernelSource& kernel, const std::filesystem::path& file) {
  std::string binary = is_regular_file(file) ? read_whole_file(file) : "";
  if (file.filename() == edit_file_name(kernel, binary)) {
    kernel.edited_binary = std::move(binary);
  } else {
    select::warn_of_unused_pick(file.string(),
                                "the edited kernel is missing, damaged or made for another version "
                                "of the library, so the unedited one runs; see tilewright rebuild");
  }
}

}  // namespace tw::gpu
