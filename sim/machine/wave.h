// The state of one wave.
#pragma once

#include <array>
#include <cstring>
#include <memory>

#include "base/simd.h"
#include "machine/instruction.h"
#include "machine/spin.h"
#include "watch/waits.h"

namespace tw::sim {

class WorkGroup;
struct Marks;

// Flat addresses with these high halves lie in LDS and in scratch. No host address has them.
constexpr uint32_t shared_aperture = 0x10000;
constexpr uint32_t private_aperture = 0x20000;

// Fields of the MODE register. Each pair of bits is for f32, and the next pair for f16 and f64.
namespace mode {
constexpr int rounding = 0;
constexpr int subnormals = 4;  // the lower bit keeps them in inputs, the higher in results
constexpr int clamps_nan = 8;
constexpr int ieee = 9;
constexpr int saturates_f16 = 23;
constexpr int indexes_registers = 27;
}  // namespace mode

struct Wave {
  enum class State : uint8_t { running, paused, at_barrier, ended };

  std::array<Row, reg::vector_room> vectors;
  std::array<uint32_t, reg::scalar_room> scalars;
  bool scc;
  uint32_t mode;

  int lanes;
  LaneMask all_lanes;
  State state;
  const Instruction* current;
  const Instruction* next;  // null: the one after `current`, not yet linked
  int turn_left;            // backward branches until the other waves get a turn

  WorkGroup* group;
  int index;  // in its group
  uint64_t awaited_barrier;
  uint64_t awaited_arrivals;  // at the grid's barrier; 0 if it is not there
  std::vector<char> scratch;  // each lane's private memory in turn
  Waits waits;
  std::shared_ptr<Marks> marks;  // kept for the next wave, and stale unless `has_marks`
  bool has_marks;
  bool is_traced;
  SpinDetector spin;

  [[nodiscard]] uint64_t pair(int first) const {
    return scalars[first] | uint64_t{scalars[first + 1]} << 32;
  }

  [[nodiscard]] LaneMask mask(int first) const {
    return lanes == 32 ? scalars[first] : pair(first);
  }
  [[nodiscard]] LaneMask exec() const { return mask(reg::exec); }

  // Of any operand but a vector.
  [[nodiscard]] uint64_t read(const Operand& operand) const {
    if (operand.bank == Bank::scalar) {
      return operand.words == 1 ? scalars[operand.index] : pair(operand.index);
    }
    return operand.bank == Bank::constant ? operand.value : read_status(operand.bank);
  }

  [[nodiscard]] uint64_t read(const Operand& operand, int lane) const {
    if (!operand.is_vector()) {
      return read(operand);
    }
    const Row* rows = &vectors[operand.index];
    return operand.words == 1 ? rows[0][lane] : read_lane<uint64_t>(rows, lane);
  }

  void write(const Operand& scalar, uint64_t value) {
    // A pair goes in one store, or reading it back at once would stall the host.
    if (scalar.words == 2) {
      std::memcpy(&scalars[scalar.index], &value, sizeof(value));
    } else {
      scalars[scalar.index] = static_cast<uint32_t>(value);
    }
  }

  [[nodiscard]] uint64_t read_status(Bank bank) const {
    if (bank == Bank::mode) {
      return mode;
    }
    const int tested = bank == Bank::vcc_is_zero ? reg::vcc : reg::exec;
    return static_cast<uint64_t>(bank == Bank::scc ? scc : mask(tested) == 0);
  }
};

}  // namespace tw::sim
