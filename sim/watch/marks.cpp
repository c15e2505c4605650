// How marks pass from register to register.
//
// No instruction has a rule of its own. One that touches a marked register is run several times,
// with other values in the marked bits, and the bits of its results that change are marked. So a
// select, a mask, a shuffle or a matrix step passes on exactly what it uses.
#include "watch/marks.h"

#include <algorithm>

#include "base/numbers.h"

namespace tw::sim {
namespace {

// In each number format, a NaN or -1, zero, and large values of both signs.
constexpr std::array<uint32_t, 5> patterns = {~0U, 0, 0x5a5a5a5a, 0xa5a5a5a5, 0xfafafafa};

struct Slots {
  int first = 0;
  int end = 0;
};

Slots slots_of(const Operand& operand) {
  if (operand.bank == Bank::scc) {
    return {slot::scc, slot::count};
  }
  const int first = operand.index + (operand.is_vector() ? 0 : slot::scalars);
  return operand.is_register() ? Slots{first, first + operand.words} : Slots{};
}

Row value_of(const Wave& wave, int slot) {
  if (slot < slot::scalars) {
    return wave.vectors[slot];
  }
  return {slot == slot::scc ? uint32_t{wave.scc} : wave.scalars[slot - slot::scalars]};
}

void assign(Wave& wave, int slot, const Row& value) {
  if (slot < slot::scalars) {
    wave.vectors[slot] = value;
  } else if (slot == slot::scc) {
    wave.scc = value[0] != 0;
  } else {
    wave.scalars[slot - slot::scalars] = value[0];
  }
}

LaneMask marked_lanes(const Row& bits) {
  return lanes_where(max_lanes, [&](long lane) { return bits[lane] != 0; });
}

// Runs one instruction for real, and then on other values of the marked bits.
class Probe {
 public:
  Probe(Wave& wave, const Instruction& instruction) : wave_(wave), instruction_(instruction) {
    for (const Operand& operand : instruction.reads) {
      add(operand, false);
    }
    for (const Operand& operand : instruction.writes) {
      add(operand, true);
    }
    if (instruction.unit == Unit::scalar) {
      add({Bank::scc}, true);
    }
    add({Bank::scalar, 2, reg::exec}, true);
    instruction.execute(wave, instruction);
    for (Register& one : registers_) {
      one.after = value_of(wave, one.slot);
    }
  }

  // Each register gets another pattern, so that two marked values also differ from each other.
  void try_patterns(size_t first) {
    restore(&Register::before);
    for (const Register& one : registers_) {
      vary(one.slot, [pattern = patterns[first++ % patterns.size()]](int) { return pattern; });
    }
    run();
  }

  // No pattern would make a test for equality succeed.
  void try_equal(const Operand& operand, const Operand& other) {
    restore(&Register::before);
    const auto [first, end] = slots_of(operand);
    for (int slot = first; slot < end; ++slot) {
      vary(slot, [&](int lane) { return wave_.read(other, lane) >> 32 * (slot - first); });
    }
    run();
  }

  void finish(const Origin& origin) {
    restore(&Register::after);
    for (const Register& one : registers_) {
      const int word_of_exec = one.slot - slot::scalars - reg::exec;
      if (word_of_exec != 0 && word_of_exec != 1) {
        if (one.is_result) {
          wave_.marks->set(one.slot, one.changed, origin);
        }
      } else if (one.changed[0] != 0) {
        report_suspect_load(wave_, *origin, 32 * word_of_exec + std::countr_zero(one.changed[0]),
                            "decides a branch");
      }
    }
  }

 private:
  struct Register {
    Row before;
    Row after;
    Row changed;
    int slot;
    bool is_result;
  };

  void add(const Operand& operand, bool is_result) {
    const auto [first, end] = slots_of(operand);
    for (int slot = first; slot < end; ++slot) {
      const auto known = std::ranges::find(registers_, slot, &Register::slot);
      if (known == registers_.end()) {
        registers_.push_back({value_of(wave_, slot), {}, {}, slot, is_result});
      } else {
        known->is_result |= is_result;
      }
    }
  }

  void restore(Row Register::*state) {
    for (const Register& one : registers_) {
      assign(wave_, one.slot, one.*state);
    }
  }

  template <class Guess>
  void vary(int slot, Guess guess) {
    if (!wave_.marks->origins[slot]) {
      return;
    }
    const Row& marked = wave_.marks->bits[slot];
    Row value = value_of(wave_, slot);
    for (int lane = 0; lane < max_lanes; ++lane) {
      value[lane] ^= (value[lane] ^ guess(lane)) & marked[lane];
    }
    assign(wave_, slot, value);
  }

  void run() {
    instruction_.execute(wave_, instruction_);
    for (Register& one : registers_) {
      if (one.is_result) {
        const Row value = value_of(wave_, one.slot);
        for_lanes(wave_.lanes,
                  [&](long lane) { one.changed[lane] |= value[lane] ^ one.after[lane]; });
      }
    }
  }

  Wave& wave_;
  const Instruction& instruction_;
  std::vector<Register> registers_;
};

// A marked result counts too: the lanes or the half that the instruction leaves keep their marks.
const Origin* first_origin(const Marks& marks, const Instruction& instruction) {
  for (const std::vector<Operand>* operands : {&instruction.reads, &instruction.writes}) {
    for (const Operand& operand : *operands) {
      if (const Origin* origin = marks.origin_of(operand)) {
        return origin;
      }
    }
  }
  return instruction.unit == Unit::scalar ? marks.origin_of({Bank::scc}) : nullptr;
}

void compute(Wave& wave, const Instruction& instruction) {
  const Origin* found = first_origin(*wave.marks, instruction);
  if (found == nullptr) {
    instruction.execute(wave, instruction);
    return;
  }
  const Origin origin = *found;
  Probe probe(wave, instruction);
  for (size_t first = 0; first < patterns.size(); ++first) {
    probe.try_patterns(first);
  }
  if (instruction.name.substr(1).starts_with("_cmp") && instruction.reads.size() == 2) {
    probe.try_equal(instruction.reads[0], instruction.reads[1]);
    probe.try_equal(instruction.reads[1], instruction.reads[0]);
  }
  probe.finish(origin);
}

// One lane that is surely set decides a test of VCC.
void check_test_of_vcc(const Wave& wave) {
  const Marks& marks = *wave.marks;
  const Operand vcc = {Bank::scalar, static_cast<uint8_t>(wave.lanes / 32), reg::vcc};
  const auto marked = read_lane<uint64_t>(&marks.bits[slots_of(vcc).first], 0) & wave.all_lanes;
  if (marked != 0 && (wave.read(vcc) & ~marked) == 0) {
    report_suspect_load(wave, **marks.origin_of(vcc), std::countr_zero(marked), "decides a branch");
  }
}

// For the source of an address or of a branch.
void check_unmarked(const Wave& wave, const Operand& operand, const char* use) {
  const auto [first, end] = slots_of(operand);
  for (int slot = first; slot < end; ++slot) {
    if (const Origin& origin = wave.marks->origins[slot]) {
      const LaneMask lanes =
          wave.exec() & (operand.is_vector() ? marked_lanes(wave.marks->bits[slot]) : ~LaneMask{0});
      if (lanes != 0) {
        report_suspect_load(wave, *origin, std::countr_zero(lanes), use);
      }
    }
  }
}

void act(Wave& wave, const Instruction& instruction) {
  const char* use = instruction.unit == Unit::control ? "decides a branch" : "decides an address";
  for (const Operand& operand : instruction.reads) {
    if (operand.bank == Bank::vcc_is_zero) {
      check_test_of_vcc(wave);
    } else if (!operand.is_stored) {
      check_unmarked(wave, operand, use);
    }
  }
  for (const Operand& operand : instruction.writes) {
    const auto [first, end] = operand.is_vector() ? Slots{} : slots_of(operand);
    for (int slot = first; slot < end; ++slot) {
      wave.marks->set(slot, {}, nullptr);
    }
  }
  instruction.execute(wave, instruction);
}

}  // namespace

void Marks::set(int slot, const Row& new_bits, const Origin& origin) {
  bits[slot] = new_bits;
  origins[slot] = marked_lanes(new_bits) == 0 ? nullptr : origin;
}

void Marks::clear() {
  for (int slot = 0; slot < slot::count; ++slot) {
    if (origins[slot]) {
      set(slot, {}, nullptr);
    }
  }
  scratch.clear();
  scratch_origins.clear();
}

const Origin* Marks::origin_of(const Operand& operand) const {
  const auto [first, end] = slots_of(operand);
  for (int slot = first; slot < end; ++slot) {
    if (origins[slot]) {
      return &origins[slot];
    }
  }
  return nullptr;
}

Marks& start_marking(Wave& wave) {
  if (!wave.marks) {
    wave.marks = std::make_shared<Marks>();
  } else if (!wave.has_marks) {
    wave.marks->clear();
  }
  wave.has_marks = true;
  return *wave.marks;
}

void execute_with_marks(Wave& wave, const Instruction& instruction) {
  // Which registers these touch is known only as they run, and a stale mark would be a false
  // report.
  if (instruction.role == Role::indexes_registers || has_bit(wave.mode, mode::indexes_registers)) {
    wave.has_marks = false;
    instruction.execute(wave, instruction);
  } else if (instruction.role == Role::computes) {
    compute(wave, instruction);
  } else {
    act(wave, instruction);
  }
}

void mark_scalar_load(Wave& wave, const Operand& result) {
  if (const Origin origin = std::move(wave.marks->arriving)) {
    const auto [first, end] = slots_of(result);
    for (int slot = first; slot < end; ++slot) {
      wave.marks->set(slot, {~0U}, origin);
    }
  }
}

}  // namespace tw::sim
