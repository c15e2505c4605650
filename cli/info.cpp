// tilewright info: the devices that can be used, and why the others cannot.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "core/device.h"
#include "tune/resources.h"

namespace tw::cli {
namespace {

using Json = nlohmann::ordered_json;

// For each kind of GPU of which there is none, the reason.
std::vector<std::pair<std::string, std::string>> absent_kinds() {
  std::vector<std::pair<std::string, std::string>> absent;
  for (const char* kind : {"cuda", "hip"}) {
    if (tw_device_count(parse_device(kind).kind) == 0) {
      absent.emplace_back(kind, tw_last_error());
    }
  }
  return absent;
}

void print_json() {
  Json json = {{"version", tw_version()},
               {"threads", tw_thread_count()},
               {"cache_folder", tw_cache_folder()},
               {"devices", Json::array()},
               {"absent", Json::object()}};
  for (const tw_device device : tune::available_devices()) {
    const tw_device_info info = tune::describe(device);
    json["devices"].push_back({{"device", device_name(device)},
                               {"name", info.name},
                               {"target", info.target},
                               {"kernel_families", tune::kernel_families(device)},
                               {"processors", info.processors},
                               {"memory_bytes", info.memory_bytes},
                               {"cache_bytes", info.cache_bytes}});
  }
  for (const auto& [kind, reason] : absent_kinds()) {
    json["absent"][kind] = reason;
  }
  // A folder's name need not be UTF-8.
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_line(std::string_view label, std::string_view text) {
  fmt::print("{:<8}{}\n", label, text);
}

void print_text() {
  fmt::print("tilewright {}\n", tw_version());
  for (const tw_device device : tune::available_devices()) {
    const tw_device_info info = tune::describe(device);
    const std::string processors =
        device == cpu_device
            ? fmt::format("{} cores, {} threads in use", info.processors, tw_thread_count())
            : fmt::format("{} multiprocessors", info.processors);
    print_line(device_name(device), fmt::format("{} ({})", info.name, info.target));
    print_line("", fmt::format("{}, {:.1f} GiB of memory, {} MiB of last-level cache", processors,
                               static_cast<double>(info.memory_bytes) / (1 << 30),
                               static_cast<double>(info.cache_bytes) / (1 << 20)));
    print_line("", fmt::format("kernel families: {}", info.kernel_families));
  }
  for (const auto& [kind, reason] : absent_kinds()) {
    print_line(kind, "none: " + reason);
  }
  if (const std::string_view folder = tw_cache_folder(); !folder.empty()) {
    print_line("cache", folder);
  }
}

}  // namespace

void add_info(CLI::App& app) {
  CLI::App* info = app.add_subcommand("info", "Show devices, kernel families and the cache folder");
  const CLI::Option* json = info->add_flag("--json")->description("Print a JSON object");
  info->callback([json] { json->count() > 0 ? print_json() : print_text(); });
}

}  // namespace tw::cli
