// The files of the tuner, of DiLoCo and of the simulator.
#include <xxhash.h>

#include <cstring>

#include "base/failure.h"
#include "core/split.h"
#include "dist/diloco/state_file.h"
#include "machine/code_object.h"
#include "model/quantize/config.h"
#include "model/run/settings.h"
#include "parsers.h"
#include "select/config_text.h"
#include "select/tuned_picks.h"
#include "tune/compile/known_targets.h"
#include "tune/tuner/job.h"
#include "tune/tuner/journal.h"

namespace tw::fuzz {

void config(std::string_view bytes) {
  if (!bytes.starts_with('{')) {
    tune::read_tensile_config(saved("config.yaml", bytes));
    return;
  }
  model::Metadata metadata;
  const model::Config sizes = model::read_config(saved("config.json", bytes), metadata);
  model::read_rope(metadata, model::read_settings(metadata), sizes.rope_factors);
}

void log(std::string_view bytes) {
  tune::read_log(saved("calls.log", bytes));
}

void picks(std::string_view bytes) {
  if (bytes.starts_with("tilewright-journal")) {
    const tune::Journal journal(saved("journal.txt", bytes).parent_path());
    return;
  }
  select::TunedPicks store;
  store.read(saved("picks.txt", bytes));
  static const select::GpuTarget target = tune::parse_target("sm_90a").gpu;
  for (const std::string_view line : lines_of(bytes)) {
    if (const std::vector fields = words_of(line, "\t"); fields.size() == 3) {
      const auto found = store.find(fields[0], select::MatmulKey::parse(fields[1]));
      unless_refused([&] { select::parse_config(found ? found->kernel : fields[2], target); });
    }
  }
}

void diloco(std::string_view bytes) {
  const dist::StateKind kind = {
      .outer_optimizer = 0, .layout = "w [3]\n", .weights = 3, .shared_values = 6};
  unless_refused([&] { dist::load_state(saved("state", bytes), kind); });
  // No mutation would get past the checksum.
  const uint64_t hash = XXH3_64bits(bytes.data(), bytes.size());
  const auto sealed = std::string(bytes).append(reinterpret_cast<const char*>(&hash), sizeof(hash));
  const auto [shared, local] = dist::load_state(saved("state", sealed), kind);
  expect(shared.values.size() == kind.shared_values && local.weights.size() == kind.weights &&
             (local.residual.empty() || local.residual.size() == kind.weights),
         "a state has the worker's sizes");
  expect(shared.rounds >= 0 && shared.steps >= 0 && local.steps >= 0, "no count is negative");
}

void code_object(std::string_view bytes) {
  try {
    sim::CodeObject object(bytes, {});
    for (const sim::Symbol& symbol : object.symbols()) {
      if (!symbol.is_kernel()) {
        continue;
      }
      sim::KernelDescriptor descriptor = {};
      std::memcpy(&descriptor, reinterpret_cast<const void*>(symbol.address), sizeof(descriptor));
      uint64_t address = symbol.address + descriptor.entry_offset;
      for (int step = 0; step < 64; ++step) {
        address += object.program(64).at(address).size;
      }
    }
  } catch (const sim::Stop& stop) {
    expect(*stop.what() != '\0', "a refusal has a message");
  }
}

}  // namespace tw::fuzz
