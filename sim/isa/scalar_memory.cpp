// The scalar unit's loads, stores and atomic updates, and its clocks.
#include <algorithm>

#include "isa/transfer.h"
#include "machine/events.h"
#include "watch/marks.h"

namespace tw::sim {
namespace {

struct ScalarTransfer {
  Transfer transfer;
  Operand registers;
  Operand base;  // an address, or a buffer's descriptor
  Operand scalar_offset;
  int32_t offset;
  bool returns;

  void operator()(Wave& wave) const {
    const int unit = std::min(transfer.bytes, 4);
    const uint64_t total_offset = (wave.read(scalar_offset) + offset) & -unit;
    uint64_t address = wave.pair(base.index);
    uint64_t bytes = transfer.bytes;
    if (base.words == 4) {
      const uint64_t size =
          uint64_t{wave.scalars[base.index + 2]} * std::max(field(address, 48, 14), 1U);
      bytes = std::min(bytes, size - std::min(size, total_offset));
      address &= low_bits<uint64_t>(48);
    }
    address = (address & -unit) + total_offset;
    const bool is_valid = bytes > 0 && resolve_scalar(wave, address, bytes, transfer.use);
    if (wave.has_marks) {
      mark_scalar_load(wave, registers);
    }
    move(wave, reinterpret_cast<char*>(address), is_valid ? bytes : 0);
  }

  void move(Wave& wave, char* memory, size_t bytes) const {
    uint32_t* words = &wave.scalars[registers.index];
    if (transfer.use == Use::read) {
      std::fill_n(words, transfer.words(), 0);
      std::copy_n(memory, bytes, reinterpret_cast<char*>(words));
      *words = transfer.is_signed ? signed_field(*words, 0, 8 * transfer.bytes) : *words;
    } else if (transfer.use == Use::write) {
      std::copy_n(reinterpret_cast<char*>(words), bytes, memory);
    } else if (bytes > 0) {
      Operand second = registers;
      second.index += registers.words;
      const uint64_t old = transfer.atomic->apply(memory, wave.read(registers), wave.read(second));
      wave.write(registers, returns ? old : wave.read(registers));
    }
  }
};

}  // namespace

Decoded decode_scalar_memory(Decoder& decoder) {
  if (decoder.encoding != Encoding::smem) {
    return nullptr;
  }
  decoder.unit = Unit::scalar_memory;
  decoder.counter = Counter::scalar;
  const uint32_t registers = decoder.bits(6, 7);
  if (decoder.name_has("cache") || decoder.name_has("prefetch") || decoder.name_has("_inv") ||
      decoder.name_has("probe")) {
    return make_nothing();
  }
  if (decoder.name.ends_with("time")) {
    return make([is_real = decoder.name_has("real"),
                 result = decoder.scalar_result(registers, 2)](Wave& wave) {
      wave.write(result, is_real ? real_time_ticks() : nanoseconds());
    });
  }
  const std::optional<Transfer> transfer =
      Transfer::parse(replaced(decoder.name.substr(2), "buffer_", ""), decoder.target);
  if (!transfer) {
    return nullptr;
  }
  ScalarTransfer plan = {*transfer, {}, {}, {}, 0, decoder.is_gfx9() && decoder.bit(16)};
  plan.base = decoder.scalar_source(2 * decoder.bits(0, 6), decoder.name_has("buffer") ? 4 : 2);
  const bool has_constant = !decoder.is_gfx9() || decoder.bit(17);
  if (has_constant) {
    plan.offset = decoder.signed_bits(32, decoder.target.generation == 12 ? 24 : 21);
  }
  if (!decoder.is_gfx9() || decoder.bit(14)) {
    plan.scalar_offset = decoder.scalar_source(decoder.bits(57, 7), 1);
  } else if (!has_constant) {
    plan.scalar_offset = decoder.scalar_source(decoder.bits(32, 7), 1);
  }
  if (transfer->use != Use::read) {
    plan.registers = decoder.scalar_source(registers, transfer->words());
  }
  if (transfer->use == Use::read || (transfer->use == Use::atomic && plan.returns)) {
    plan.registers = decoder.scalar_result(registers, transfer->words());
  }
  return make(plan);
}

}  // namespace tw::sim
