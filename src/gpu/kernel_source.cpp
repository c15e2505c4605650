#include "gpu/kernel_source.h"

#include <algorithm>

#include "core/format.h"

namespace tw::gpu {
namespace {

// Device source names each header by its whole path under kernels/.
void add_includes(std::string_view text, std::vector<const SourceFile*>& found) {
  constexpr std::string_view directive = "#include \"";
  const std::span<const SourceFile> headers = embedded_headers();
  for (size_t place = 0; (place = text.find(directive)) != std::string_view::npos;) {
    text.remove_prefix(place + directive.size());
    const auto header =
        std::ranges::find(headers, text.substr(0, text.find('"')), &SourceFile::name);
    if (header != headers.end() && std::ranges::count(found, &*header) == 0) {
      found.push_back(&*header);
      add_includes(header->text, found);
    }
  }
}

}  // namespace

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

std::vector<const SourceFile*> included_headers(const KernelSource& kernel) {
  std::vector<const SourceFile*> found;
  add_includes(kernel.text(), found);
  return found;
}

}  // namespace tw::gpu
