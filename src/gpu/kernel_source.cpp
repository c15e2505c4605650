#include "gpu/kernel_source.h"

#include "core/format.h"

namespace tw::gpu {

std::string KernelSource::text() const {
  if (!edited_text.empty()) {
    return edited_text;
  }
  return fmt::format(
      "#include \"{}\"\n\n"
      "namespace tw {{\nusing Kernel = {};\n}}\n\n"
      "TW_KERNEL({}, tw::Kernel)\n",
      header, type, name);
}

}  // namespace tw::gpu
