// Which bits of a wave's registers hang on a load of bytes that were never written, or that another
// wave may be writing.
//
// Such a load is no bug by itself: compilers hoist loads out of the branches that guard them. So
// its result is marked, the marks follow the value, and the load is reported once a marked bit is
// stored, or decides an address or a branch.
#pragma once

#include <memory>
#include <vector>

#include "machine/access.h"

namespace tw::sim {

struct SuspectLoad {
  const Instruction* instruction;
  Use use;
  int bytes;
  uint64_t allocation_bytes;  // 0 for LDS
  LaneMask lanes = 0;
  LaneMask racing_lanes = 0;
  std::array<uint64_t, max_lanes> offsets = {};
};

using Origin = std::shared_ptr<const SuspectLoad>;

// Each register is a slot: the vectors, then the scalars, which use only lane 0, and then SCC.
namespace slot {
constexpr int scalars = reg::vector_room;
constexpr int scc = scalars + reg::scalar_room;
constexpr int count = scc + 1;
}  // namespace slot

struct Marks {
  std::array<Row, slot::count> bits = {};
  std::array<Origin, slot::count> origins;  // null where no bit is marked

  // Empty until a marked value is spilled. Then a twin of the wave's scratch, and each word's
  // origin.
  std::vector<char> scratch;
  std::vector<Origin> scratch_origins;

  std::shared_ptr<SuspectLoad> arriving;  // the load under way, if it is suspect

  void set(int slot, const Row& new_bits, const Origin& origin);
  void clear();

  // Null if no bit of the operand is marked.
  [[nodiscard]] const Origin* origin_of(const Operand& operand) const;
};

// From here on, the wave's instructions must go through execute_with_marks.
Marks& start_marking(Wave& wave);

void execute_with_marks(Wave& wave, const Instruction& instruction);

// These two are called once the addresses are resolved, before any data moves.
struct Transfer;
void transfer_marks(Wave& wave, const Transfer& transfer, const Access& access, LaneMask valid);
void mark_scalar_load(Wave& wave, const Operand& result);

// `use` says how the value came to matter, in this lane of the current instruction.
void report_suspect_load(const Wave& wave, const SuspectLoad& load, int lane, const char* use);

}  // namespace tw::sim
