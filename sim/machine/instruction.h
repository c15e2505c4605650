// A decoded instruction. Each family in isa/ derives from it and adds the operands that it needs.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>
#include <vector>

namespace tw::sim {

struct Wave;

// Scalar registers are numbered as on gfx9. What is written to `null` is never read.
namespace reg {
constexpr int vcc = 106;
constexpr int trap_temporaries = 108;
constexpr int m0 = 124;
constexpr int exec = 126;
constexpr int null = 128;
constexpr int accumulators = 256;  // a0, among the vector registers

// Each file has room past its end for the widest operand that starts at its last register.
constexpr int scalar_room = null + 16;
constexpr int vector_room = 2 * accumulators + 32;
}  // namespace reg

enum class Bank : uint8_t { constant, scalar, vector, scc, vcc_is_zero, exec_is_zero, mode };

enum class Half : uint8_t { none, low, high };

// By default, the constant 0.
struct Operand {
  Bank bank = Bank::constant;
  uint8_t words = 1;
  uint16_t index = 0;
  Half half = Half::none;  // if only one matters, for the check of waits
  bool is_stored = false;  // the data of a vector store or atomic update
  uint64_t value = 0;      // of a constant

  [[nodiscard]] bool is_vector() const { return bank == Bank::vector; }
  [[nodiscard]] bool is_register() const {
    return is_vector() || (bank == Bank::scalar && index != reg::null);
  }
};

enum class Unit : uint8_t { scalar, control, vector, matrix, scalar_memory, memory, shared };
constexpr int unit_count = 7;

// The queue that an instruction's result comes back through, which the program must wait for.
enum class Counter : uint8_t { none, load, shared, scalar };

// One that computes only makes registers from registers, so it can be run again on other values.
enum class Role : uint8_t { computes, indexes_registers, acts };

struct Instruction {
  using Execute = void (*)(Wave&, const Instruction&);

  Instruction() = default;
  Instruction(const Instruction&) = delete;
  Instruction& operator=(const Instruction&) = delete;
  virtual ~Instruction() = default;

  Execute execute = nullptr;
  mutable std::atomic<const Instruction*> next = nullptr;  // linked when a wave first gets there
  uint64_t address = 0;
  int size = 4;  // 0 for one that cannot be simulated

  // The rest serves reports, statistics and traces.
  Unit unit = Unit::scalar;
  Counter counter = Counter::none;
  Role role = Role::acts;
  std::string_view name = "?";
  std::vector<Operand> reads;
  std::vector<Operand> writes;
};

}  // namespace tw::sim
