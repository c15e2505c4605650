#include "select/config_text.h"

#include <array>
#include <sstream>

#include "core/error.h"
#include "core/text.h"
#include "select/config_fields.h"

namespace tw::select {
namespace {

enum class Compiled { always, in_portable, in_hopper, never };

struct Field : ConfigField<GemmConfig> {
  Compiled compiled;
};

// In the struct's order, which a designated initializer must keep.
constexpr std::array fields = {
    Field{{"tile_m", &GemmConfig::tile_m, 16, 512}, Compiled::always},
    Field{{"tile_n", &GemmConfig::tile_n, 8, 256}, Compiled::always},
    Field{{"tile_k", &GemmConfig::tile_k, 8, 256}, Compiled::always},
    Field{{"warps_m", &GemmConfig::warps_m, 1, 12}, Compiled::always},
    Field{{"warps_n", &GemmConfig::warps_n, 1, 8}, Compiled::always},
    Field{{"teams", &GemmConfig::teams, 1, 2}, Compiled::in_hopper},
    Field{{"store_slots", &GemmConfig::store_slots, 1, 8}, Compiled::in_hopper},
    Field{{"stages", &GemmConfig::stages, 2, hopper::max_stages}, Compiled::in_portable},
    Field{{"cluster_m", &GemmConfig::cluster_m, 1, 4}, Compiled::never},
    Field{{"cluster_n", &GemmConfig::cluster_n, 1, 4}, Compiled::never},
    Field{{"cluster_k", &GemmConfig::cluster_k, 1, 8}, Compiled::never},
    Field{{"slices", &GemmConfig::slices, 1, 1024}, Compiled::never},
    Field{{"stream_k", &GemmConfig::stream_k, 0, 1 << 20}, Compiled::never},
    Field{{"band", &GemmConfig::band, 1, 1024}, Compiled::never},
    Field{{"prefetch", &GemmConfig::prefetch, 0, 1024}, Compiled::never},
    Field{{"swap", &GemmConfig::swap, 0, 1}, Compiled::never},
    Field{{"gather", &GemmConfig::gather, 0, 3}, Compiled::never},
};

}  // namespace

const char* loop_name(MainLoop loop) {
  return loop == MainLoop::hopper ? "hopper" : "portable";
}

std::string config_name(const GemmConfig& config) {
  std::string name = loop_name(config.loop);
  for (const Field& field : fields) {
    if (field.name.starts_with("tile") || config.*field.member != GemmConfig{}.*field.member) {
      name += fmt::format(" {}={}", field.name, config.*field.member);
    }
  }
  return name;
}

MainLoop parse_loop(std::string_view kernel, const GpuTarget& target) {
  const MainLoop best = target.is_hopper() ? MainLoop::hopper : MainLoop::portable;
  const std::string family = lower_case(kernel.substr(0, kernel.find(' ')));
  if (kernel.empty() || family == loop_name(best)) {
    return best;
  }
  if (family != loop_name(MainLoop::portable)) {
    fail(TW_ERROR_ARGUMENT, "the kernel is '{}'; expected the family {}portable on {}", kernel,
         target.is_hopper() ? "hopper or " : "", target.name);
  }
  return MainLoop::portable;
}

GemmConfig parse_config(std::string_view name, const GpuTarget& target) {
  GemmConfig config = {.loop = parse_loop(name, target)};
  std::istringstream words(lower_case(name));
  std::string word;
  words >> word;
  while (words >> word) {
    parse_field(fields, word, config);
  }
  return config;
}

std::string config_source(const GemmConfig& config) {
  const Compiled here =
      config.loop == MainLoop::hopper ? Compiled::in_hopper : Compiled::in_portable;
  std::string source = fmt::format("GemmConfig{{.loop = MainLoop::{}", loop_name(config.loop));
  for (const Field& field : fields) {
    if (field.compiled == Compiled::always || field.compiled == here) {
      source += fmt::format(", .{} = {}", field.name, config.*field.member);
    }
  }
  return source + "}";
}

}  // namespace tw::select
