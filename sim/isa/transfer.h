// What a memory instruction does once each lane has its address, whatever the address space.
#pragma once

#include <optional>

#include "isa/atomics.h"
#include "isa/decoder.h"
#include "machine/access.h"

namespace tw::sim {

struct Transfer {
  enum class Subnormals : uint8_t { kept, flushed, by_mode };

  using Read = void (*)(const Access& access, int lanes, LaneMask valid, Row* to);
  using Load = void (*)(Wave& wave, const Transfer& transfer, const Access& access, LaneMask valid);
  using Write = void (*)(const Access& access, LaneMask valid);

  // From a mnemonic without its family's prefix, such as "load_dwordx2" or "atomic_add_u32".
  static std::optional<Transfer> parse(std::string_view operation, const Target& target);

  // The same for `count` bytes of the same registers, `offset` bytes on.
  [[nodiscard]] Transfer piece(int offset, int count) const;

  [[nodiscard]] int words() const { return (bytes + 3) / 4; }

  // Moves the data of the active lanes. Those that are not in `lanes` are out of range.
  void run(Wave& wave, Access& access, Resolvers::Resolve resolve, LaneMask lanes) const;

  Use use = Use::read;
  int bytes = 0;
  bool is_signed = false;
  bool is_cached = false;  // a real GPU could answer it from its first cache for ever
  Half half = Half::none;
  bool keeps_other_half = false;
  int transposed_bits = 0;  // the size of the elements that a load transposes among 16 lanes
  std::optional<uint32_t> shared_offset = {};  // the load goes to LDS, at M0 plus this
  const Atomic* atomic = nullptr;
  Subnormals subnormals = Subnormals::kept;  // in an atomic sum of f32
  Operand data = {};
  Operand second = {};
  std::optional<Operand> result = {};
  Read read = nullptr;
  Load load = nullptr;  // reads, and puts the data in its place
  Write write = nullptr;
};

}  // namespace tw::sim
