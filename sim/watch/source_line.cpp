// AMD's code object manager reads the line table. HIP needs it too, so it is already loaded.
#include "watch/source_line.h"

#include <dlfcn.h>

#include <sstream>

namespace tw::sim {
namespace {

using Handle = uint64_t;
using Print = void (*)(const char* text, void* user);

void* find_manager() {
  void* newer = dlopen("libamd_comgr.so.3", RTLD_LAZY | RTLD_NOLOAD);
  return newer != nullptr ? newer : dlopen("libamd_comgr.so.2", RTLD_LAZY | RTLD_NOLOAD);
}

template <class... Arguments>
bool call(void* library, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function != nullptr && function(arguments...) == 0;
}

// The answer has a line "FUNCTION at PLACE" for each inlined call.
std::string places_in(const std::string& answer) {
  constexpr std::string_view separator = " at ";
  std::istringstream lines(answer);
  std::string places;
  for (std::string line; std::getline(lines, line);) {
    const size_t position = line.find(separator);
    if (position != std::string::npos && !line.ends_with("??:0:0")) {
      places +=
          (places.empty() ? "" : "\n  inlined at   ") + line.substr(position + separator.size());
    }
  }
  return places;
}

}  // namespace

std::string source_line(const std::string& file, uint64_t address) {
  constexpr int executable = 8;
  void* manager = file.empty() ? nullptr : find_manager();
  Handle data = 0;
  if (manager == nullptr || !call(manager, "amd_comgr_create_data", executable, &data)) {
    return {};
  }
  std::string answer;
  Handle symbolizer = 0;
  const Print keep = [](const char* text, void* user) { *static_cast<std::string*>(user) = text; };
  if (call(manager, "amd_comgr_set_data", data, file.size(), file.data()) &&
      call(manager, "amd_comgr_create_symbolizer_info", data, keep, &symbolizer)) {
    call(manager, "amd_comgr_symbolize", symbolizer, address, true, &answer);
    call(manager, "amd_comgr_destroy_symbolizer_info", symbolizer);
  }
  call(manager, "amd_comgr_release_data", data);
  return places_in(answer);
}

}  // namespace tw::sim
