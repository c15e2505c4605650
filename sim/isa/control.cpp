// Branches, barriers, waits, messages and the hardware's own registers.
#include <algorithm>

#include "base/settings.h"
#include "isa/decoder.h"
#include "machine/dispatch.h"
#include "machine/events.h"
#include "machine/work_group.h"

namespace tw::sim {
namespace {

// Every loop has a backward jump, so counting those is enough to give each wave its turn.
void jump(Wave& wave, const Instruction* target) {
  wave.next = target;
  if (target->address <= wave.current->address && --wave.turn_left <= 0) {
    wave.state = Wave::State::paused;
  }
}

const Instruction* instruction_at(const Wave& wave, uint64_t address) {
  return &wave.group->dispatch.program.at(address);
}

uint64_t following_address(const Wave& wave) {
  return wave.current->address + 4;
}

struct Branch {
  Operand condition;
  uint64_t taken_if;
  int distance;
  mutable const Instruction* target = nullptr;

  void operator()(Wave& wave) const {
    if (wave.read(condition) != taken_if) {
      return;
    }
    const std::atomic_ref link(target);
    if (link.load(std::memory_order_acquire) == nullptr) {
      link.store(instruction_at(wave, following_address(wave) + distance));
    }
    jump(wave, link.load(std::memory_order_acquire));
  }
};

Decoded decode_jump(Decoder& decoder) {
  struct Condition {
    std::string_view name;
    Bank bank;
    uint64_t taken_if;
  };
  static constexpr Condition conditions[] = {
      {"s_branch", Bank::constant, 0},           {"s_cbranch_scc0", Bank::scc, 0},
      {"s_cbranch_scc1", Bank::scc, 1},          {"s_cbranch_vccnz", Bank::vcc_is_zero, 0},
      {"s_cbranch_vccz", Bank::vcc_is_zero, 1},  {"s_cbranch_execnz", Bank::exec_is_zero, 0},
      {"s_cbranch_execz", Bank::exec_is_zero, 1}};
  const std::string_view name = decoder.name;
  const int distance = 4 * decoder.signed_bits(0, 16);
  for (const Condition& condition : conditions) {
    if (name == condition.name) {
      if (condition.bank != Bank::constant) {
        decoder.reads.push_back({condition.bank});
      }
      return make(Branch{{condition.bank}, condition.taken_if, distance});
    }
  }
  if (name == "s_getpc_b64") {
    return make([result = decoder.scalar_result(decoder.bits(16, 7), 2)](Wave& wave) {
      wave.write(result, following_address(wave));
    });
  }
  const bool is_relative = name == "s_call_b64";
  if (!is_relative && name != "s_setpc_b64" && name != "s_swappc_b64") {
    return nullptr;
  }
  const Operand link = name == "s_setpc_b64" ? Operand{Bank::scalar, 2, reg::null}
                                             : decoder.scalar_result(decoder.bits(16, 7), 2);
  const Operand to =
      is_relative ? constant(distance) : decoder.source(decoder.bits(0, 8), Type::u64);
  return make([=](Wave& wave) {
    jump(wave, instruction_at(wave, wave.read(to) + (is_relative ? following_address(wave) : 0)));
    wave.write(link, following_address(wave));
  });
}

// Results are there at once in the simulator; only --check cares about waits.
Decoded decode_wait(Decoder& decoder) {
  const std::string_view name = decoder.name;
  const uint32_t count = decoder.bits(0, 6);
  Waits::Limits most;
  if (name == "s_waitcnt") {
    most.loads =
        decoder.is_gfx9() ? decoder.bits(0, 4) | decoder.bits(14, 2) << 4 : decoder.bits(10, 6);
    most.shared = most.scalar = decoder.is_gfx9() ? decoder.bits(8, 4) : decoder.bits(4, 6);
  } else if (name == "s_waitcnt_vmcnt" || name == "s_wait_loadcnt") {
    most.loads = count;
  } else if (name == "s_waitcnt_lgkmcnt") {
    most.shared = most.scalar = count;
  } else if (name == "s_wait_kmcnt") {
    most.scalar = count;
  } else if (name == "s_wait_idle") {
    most = {0, 0, 0};
  } else if (name.ends_with("dscnt")) {
    most.shared = count;
    most.loads = name == "s_wait_loadcnt_dscnt" ? decoder.bits(8, 6) : most.loads;
  }
  return make([most](Wave& wave) { wave.waits.wait(most); });
}

Decoded decode_barrier(Decoder& decoder) {
  constexpr uint32_t minus_one = 193;  // the number of the work-group's own barrier
  if (decoder.name == "s_barrier") {
    return make([](Wave& wave) {
      wave.group->arrive(wave);
      wave.group->await_others(wave);
    });
  }
  if (decoder.name == "s_barrier_signal" && decoder.bits(0, 8) == minus_one) {
    return make([](Wave& wave) { wave.group->arrive(wave); });
  }
  if (decoder.name == "s_barrier_wait" && decoder.signed_bits(0, 16) == -1) {
    return make([](Wave& wave) { wave.group->await_others(wave); });
  }
  return nullptr;
}

// gfx90a's barrier for a whole grid. Its operand is the number of waves that take part, less one.
// A wave that must wait runs the instruction again on each of its turns.
Decoded decode_grid_barrier(Decoder& decoder) {
  if (decoder.name != "ds_gws_barrier") {
    return decoder.name == "ds_gws_init" ? make_nothing() : nullptr;
  }
  return make([others = decoder.vector_source(decoder.bits(32, 8), 1)](Wave& wave) {
    std::atomic<uint64_t>& arrivals = wave.group->dispatch.grid_arrivals;
    if (wave.awaited_arrivals == 0) {
      const uint64_t count = wave.read(others, std::countr_zero(wave.exec()) % max_lanes) + 1;
      wave.awaited_arrivals = round_up(++arrivals, count);
    }
    if (arrivals < wave.awaited_arrivals) {
      wave.next = wave.current;
      wave.state = Wave::State::paused;
    } else {
      wave.awaited_arrivals = 0;
    }
  });
}

Decoded set_mode(int first, int count, const Operand& value) {
  return make([=](Wave& wave) {
    const uint32_t mask = low_bits(count) << first;
    wave.mode = (wave.mode & ~mask) | (static_cast<uint32_t>(wave.read(value)) << first & mask);
  });
}

// HW_ID and XCC_ID, or RDNA's HW_ID1 and HW_ID2. Work-groups are dealt out to the compute units in
// turn (on RDNA, to pairs of them), which are numbered so that HIP's __smid() has no gaps.
std::array<uint32_t, 2> place_of(const Wave& wave) {
  const Target& target = settings().target;
  const int units = std::max(settings().compute_units / (target.generation == 9 ? 1 : 2), 1);
  const uint32_t unit = wave.group->number % units;
  const uint32_t simd = wave.index % 4;
  const uint32_t slot = wave.index / 4;
  if (target.generation != 9) {
    return {slot | simd << 8 | unit % 16 << 10 | unit / 16 % 2 << 16 | unit / 32 % 8 << 18, 0};
  }
  const uint32_t engines = target.chip == Chip::gfx90a ? 8 : 4;  // in a chiplet
  return {slot | simd << 4 | unit % 16 << 8 | unit / 16 % engines << 13, unit / 16 / engines};
}

uint32_t hardware_register(const Wave& wave, uint32_t id, int generation) {
  const bool is_gfx9 = generation == 9;
  if (id == 1) {
    return wave.mode;
  }
  if (id == 15) {
    return shared_aperture | private_aperture >> 16;
  }
  // The clock's halves.
  if (!is_gfx9 && (id == 29 || id == 30)) {
    return field(nanoseconds(), id == 29 ? 0 : 32, generation == 11 ? 20 : 32);
  }
  if (is_gfx9 ? id == 4 || id == 20 : id == 23 || id == 24) {
    return place_of(wave)[id == 4 || id == 23 ? 0 : 1];
  }
  stop("hardware register {} is not simulated", id);
}

Decoded decode_hardware_register(Decoder& decoder) {
  const uint32_t id = decoder.bits(0, 6);
  const int first = decoder.bits(6, 5);
  const int count = decoder.bits(11, 5) + 1;
  if (decoder.name == "s_getreg_b32") {
    return make([=, generation = decoder.target.generation,
                 result = decoder.scalar_result(decoder.bits(16, 7), 1)](Wave& wave) {
      wave.write(result, field(hardware_register(wave, id, generation), first, count));
    });
  }
  const bool is_literal = decoder.name == "s_setreg_imm32_b32";
  const Operand value =
      decoder.source(is_literal ? Decoder::literal_code : decoder.bits(16, 7), Type::u32);
  if (id == 1) {
    return set_mode(first, count, value);
  }
  constexpr uint32_t scheduling_mode = 26;
  if (id == scheduling_mode) {
    return make_nothing();
  }
  return make([id](Wave&) { stop("setting hardware register {} is not simulated", id); });
}

// While this mode is on, M0's low byte is added to the operands that its bits 12 to 15 choose.
Decoded decode_register_indexing(Decoder& decoder) {
  const std::string_view kind = decoder.name.substr(decoder.name.rfind('_') + 1);
  if (kind == "off") {
    return set_mode(mode::indexes_registers, 1, constant(0));
  }
  const bool sets_index = kind != "mode";
  const Operand index = sets_index ? decoder.source(decoder.bits(0, 8), Type::u32) : Operand{};
  const uint32_t operands = decoder.bits(sets_index ? 8 : 0, 4) << 12;
  const uint32_t mask = (sets_index ? 0xff : 0) | (kind == "idx" ? 0 : 0xf000);
  return make([=, on = kind == "on" ? 1U << mode::indexes_registers : 0](Wave& wave) {
    uint32_t& m0 = wave.scalars[reg::m0];
    m0 = (m0 & ~mask) | (((wave.read(index) & 0xff) | operands) & mask);
    wave.mode |= on;
  });
}

Decoded decode_message(Decoder& decoder) {
  constexpr uint32_t interrupt = 1;
  constexpr uint32_t get_real_time = 131;
  const uint32_t message = decoder.bits(0, 8);
  if (decoder.name == "s_sendmsg") {
    return message == interrupt ? make([](Wave&) { announce_event(); }) : make_nothing();
  }
  decoder.counter = Counter::scalar;
  const int words = decoder.name.ends_with("64") ? 2 : 1;
  return make([=, result = decoder.scalar_result(decoder.bits(16, 7), words)](Wave& wave) {
    wave.write(result, message == get_real_time ? real_time_ticks() : 0);
  });
}

bool is_hint(std::string_view name) {
  static constexpr std::string_view hints[] = {
      "s_nop",          "s_setprio",      "s_clause",     "s_delay_alu",
      "s_icache_inv",   "s_wakeup",       "s_ttracedata", "s_ttracedata_imm",
      "s_incperflevel", "s_decperflevel", "s_version",    "s_set_inst_prefetch_distance",
      "v_nop",          "v_pipeflush",    "v_clrexcp"};
  // No debugger is ever attached, so the branches that ask for one are not taken.
  return std::ranges::count(hints, name) > 0 || name.starts_with("s_cbranch_cdbg");
}

Decoded decode_any(Decoder& decoder) {
  const std::string_view name = decoder.name;
  if (is_hint(name)) {
    return make_nothing();
  }
  if (name == "s_endpgm") {
    return make([](Wave& wave) { wave.state = Wave::State::ended; });
  }
  if (name.starts_with("s_sleep")) {
    // A wave that sleeps again and again is waiting for another.
    return make([](Wave& wave) { wave.turn_left -= WorkGroup::turn_length / 16; });
  }
  if (name == "s_trap" || name == "s_sethalt") {
    return make([](Wave&) { stop("the kernel trapped, as a failed assert or abort() does"); });
  }
  if (name == "s_round_mode" || name == "s_denorm_mode") {
    return set_mode(name == "s_round_mode" ? mode::rounding : mode::subnormals, 4,
                    constant(decoder.bits(0, 4)));
  }
  using Family = std::pair<std::string_view, Decoded (*)(Decoder&)>;
  static constexpr Family families[] = {{"s_wait", decode_wait},
                                        {"s_barrier", decode_barrier},
                                        {"ds_gws", decode_grid_barrier},
                                        {"s_getreg", decode_hardware_register},
                                        {"s_setreg", decode_hardware_register},
                                        {"s_set_gpr_idx", decode_register_indexing},
                                        {"s_sendmsg_rtn", decode_message}};
  for (const auto& [prefix, decode_family] : families) {
    if (name.starts_with(prefix)) {
      return decode_family(decoder);
    }
  }
  return name == "s_sendmsg" ? decode_message(decoder) : decode_jump(decoder);
}

}  // namespace

Decoded decode_control(Decoder& decoder) {
  Decoded instruction = decode_any(decoder);
  if (instruction) {
    decoder.unit = Unit::control;
  }
  return instruction;
}

}  // namespace tw::sim
