// What the system, its agents and their instruction sets say about themselves.
#include <dlfcn.h>

#include <array>
#include <climits>
#include <thread>

#include "base/failure.h"
#include "base/settings.h"
#include "hsa/hsa.h"
#include "machine/events.h"
#include "machine/memory.h"

namespace tw::sim::hsa {
namespace {

using Isa = uint64_t;
using Extensions = std::array<uint8_t, 128>;

constexpr uint16_t loader_extension = 0x201;
constexpr uint32_t most_group_size = 1024;
constexpr uint32_t most_grid_size = UINT32_MAX;
constexpr size_t name_size = 64;

std::string isa_name() {
  return formatted("amdgcn-amd-amdhsa--{}{}", settings().known_as.name,
                   settings().known_as.features);
}

// The attributes of the HSA standard.
Status standard_info(int gpu, uint32_t attribute, void* to) {
  const bool is_gpu = gpu != no_gpu;
  const Target& target = settings().target;
  switch (attribute) {
    case 0:  // name
      return answer_text(to, is_gpu ? settings().known_as.name : "host", name_size);
    case 1:  // vendor
      return answer_text(to, is_gpu ? "AMD" : "CPU", name_size);
    case 2:   // runs kernels
    case 17:  // kind of device
      return answer<uint32_t>(to, is_gpu ? 1 : 0);
    case 3:   // 64-bit addresses
    case 21:  // version, major and minor
    case 22:
      return answer<uint32_t>(to, 1);
    case 4:  // profile: base or full
      return answer<uint32_t>(to, is_gpu ? 0 : 1);
    case 5:  // rounds to nearest
    case 23:
      return answer<uint32_t>(to, 2);
    case 6:
      return answer<uint32_t>(to, target.lanes);
    case 7:
      return answer<std::array<uint16_t, 3>>(to,
                                             {most_group_size, most_group_size, most_group_size});
    case 8:
      return answer<uint32_t>(to, most_group_size);
    case 9:
      return answer<std::array<uint32_t, 3>>(to, {most_grid_size, most_grid_size, most_grid_size});
    case 10:
      return answer<uint32_t>(to, most_grid_size);
    case 11:  // barriers
      return answer<uint32_t>(to, 32);
    case 12:  // queues
      return answer<uint32_t>(to, 128);
    case 13:  // a queue's least and greatest size
      return answer<uint32_t>(to, 64);
    case 14:
      return answer<uint32_t>(to, 1 << 17);
    case 15:  // queues take several producers
      return answer<uint32_t>(to, 0);
    case 16:  // node
      return answer<uint32_t>(to, gpu + 1);
    case 18:  // caches
      return answer<std::array<uint32_t, 4>>(to, {32 << 10, 4 << 20, 0, 0});
    case 19:
      return answer<Isa>(to, 1);
    case 20:
      return answer<Extensions>(to, {});
    case 24:  // fast f16
      return answer<bool>(to, is_gpu);
    default:
      return Status::invalid_argument;
  }
}

// AMD's attributes that count parts of the chip.
Status hardware_info(int gpu, uint32_t attribute, void* to) {
  const Target& target = settings().target;
  switch (attribute) {
    case 0xa000:
      return answer<uint32_t>(to, target.pci_id);
    case 0xa001:  // cache line
      return answer<uint32_t>(to, 128);
    case 0xa002:
    case 0xa014:  // in cooperative launches
      return answer<uint32_t>(
          to, gpu == no_gpu ? std::thread::hardware_concurrency() : settings().compute_units);
    case 0xa003:  // MHz of the clock, and of the memory
    case 0xa008:
      return answer<uint32_t>(to, 1000);
    case 0xa004:  // node, and the driver's number for it
    case 0xa112:
      return answer<uint32_t>(to, gpu + 1);
    case 0xa006:  // PCI bus
      return answer<uint32_t>(to, (gpu + 1) << 8);
    case 0xa007:  // bits of the memory bus
      return answer<uint32_t>(to, 4096);
    case 0xa00a:  // waves in a compute unit
      return answer<uint32_t>(to, 32);
    case 0xa00b:  // SIMDs in a compute unit
      return answer<uint32_t>(to, target.generation == 9 ? 4 : 2);
    case 0xa00c:  // shader engines, their arrays, copy engines, and chiplets
    case 0xa00d:
    case 0xa10a:
    case 0xa111:
      return answer<uint32_t>(to, 1);
    case 0xa005:  // watch points, PCI domain, revision, family, firmware, links, IOMMU
    case 0xa00f:
    case 0xa012:
    case 0xa107:
    case 0xa108:
    case 0xa109:
    case 0xa10b:
    case 0xa110:
      return answer<uint32_t>(to, 0);
    default:
      return standard_info(gpu, attribute, to);
  }
}

}  // namespace

TW_HSA Status hsa_agent_get_info(Agent agent, uint32_t attribute, void* to) {
  const int gpu = gpu_of(agent);
  switch (attribute) {
    case 0xa009:  // product
      return answer_text(to,
                         gpu == no_gpu ? "host" : formatted("Simulated {}", settings().target.name),
                         name_size);
    case 0xa00e:  // registers that flush the host's writes
      return answer<std::array<void*, 2>>(to, {});
    case 0xa010:  // cooperative launches
      return answer<bool>(to, true);
    case 0xa011:  // UUID
      return answer_text(to, gpu == no_gpu ? "CPU-XX" : formatted("GPU-{:016x}", gpu + 1), 21);
    case 0xa013:  // the host reaches its memory
      return answer<bool>(to, false);
    case 0xa015:  // free memory
      return answer<uint64_t>(to, settings().memory_bytes - memory::bytes_in_use(gpu));
    case 0xa016:  // Hz of the constant clock
      return answer<uint64_t>(to, 100'000'000);
    case 0xa113:  // nearest CPU
      return answer<Agent>(to, Agent::host);
    case 0xa114:  // flags of the memory, and of the queues
    case 0xa115:
      return answer<uint64_t>(to, 0);
    case 0xa116:  // limits on scratch
    case 0xa117:
      return answer<uint64_t>(to, uint64_t{1} << 32);
    default:
      return hardware_info(gpu, attribute, to);
  }
}

TW_HSA Status hsa_system_get_info(uint32_t attribute, void* to) {
  switch (attribute) {
    case 0:  // version, major and minor
    case 1:
    case 0x207:  // that of AMD's extensions
      return answer<uint16_t>(to, 1);
    case 0x208:
      return answer<uint16_t>(to, 6);
    case 2:
      return answer<uint64_t>(to, nanoseconds());
    case 3:  // Hz of that clock
      return answer<uint64_t>(to, 1'000'000'000);
    case 4:  // longest wait
      return answer<uint64_t>(to, UINT64_MAX);
    case 5:  // little-endian
      return answer<uint32_t>(to, 0);
    case 6:  // 64-bit addresses
      return answer<uint32_t>(to, 1);
    case 7:
      return answer<Extensions>(to, {});
    case 0x200:
      return answer<const char*>(to, "tilewright sim");
    case 0x205:  // the virtual memory API
      return answer<bool>(to, true);
    case 0x201:  // shared virtual memory, MWAITX, DMA-BUF, XNACK
    case 0x202:
    case 0x203:
    case 0x204:
    case 0x206:
      return answer<bool>(to, false);
    default:
      return Status::invalid_argument;
  }
}

TW_HSA Status hsa_isa_get_info_alt(Isa /*isa*/, uint32_t attribute, void* to) {
  switch (attribute) {
    case 0:
      return answer<uint32_t>(to, isa_name().size() + 1);
    case 1:
      return answer_text(to, isa_name(), isa_name().size() + 1);
    case 5:  // address sizes, profiles, and rounding modes
      return answer<std::array<bool, 2>>(to, {false, true});
    case 6:
      return answer<std::array<bool, 2>>(to, {true, false});
    case 7:
    case 8:
      return answer<std::array<bool, 3>>(to, {false, false, true});
    case 9:  // fast f16
      return answer<bool>(to, true);
    case 12:  // the limits on sizes, as for an agent
    case 13:
    case 14:
      return standard_info(0, attribute - 5, to);
    case 16:
      return answer<uint64_t>(to, most_grid_size);
    case 17:
      return standard_info(0, 11, to);
    default:
      return Status::invalid_argument;
  }
}

// A HIP that does not know a GPU only says that it found none.
TW_HSA Status hsa_init() {
  Dl_info caller = {};
  std::array<char, PATH_MAX> file = {};
  if (settings().known_as.chip == Chip::gfx950 &&
      dladdr(__builtin_return_address(0), &caller) != 0 &&
      realpath(caller.dli_fname, file.data()) != nullptr &&
      std::strstr(file.data(), "libamdhip64.so.6.3") != nullptr) {
    print_error(
        "tilewright sim: HIP 6.3 is older than gfx950, and will find no GPU. Use a later HIP, or "
        R"(--config with {"target": "gfx950", "known_as": "gfx942"}.)"
        "\n");
  }
  return Status::success;
}

TW_HSA Status hsa_iterate_agents(Visit<Agent> visit, void* user) {
  Status status = Status::success;
  for (int gpu = no_gpu; gpu < settings().count && status == Status::success; ++gpu) {
    status = visit(agent_of(gpu), user);
  }
  return status;
}

TW_HSA Status hsa_agent_iterate_isas(Agent agent, Visit<Isa> visit, void* user) {
  return agent == Agent::host ? Status::success : visit(1, user);
}

TW_HSA Status hsa_system_extension_supported(uint16_t extension, uint16_t /*major*/,
                                             uint16_t /*minor*/, bool* result) {
  return answer<bool>(result, extension == loader_extension);
}

TW_HSA Status hsa_agent_extension_supported(uint16_t extension, Agent /*agent*/, uint16_t major,
                                            uint16_t minor, bool* result) {
  return hsa_system_extension_supported(extension, major, minor, result);
}

TW_HSA Status hsa_status_string(Status status, const char** text) {
  return answer<const char*>(static_cast<void*>(text), status == Status::success
                                                           ? "success"
                                                           : "the simulator refused the call");
}

}  // namespace tw::sim::hsa
