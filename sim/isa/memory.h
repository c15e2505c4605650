// What the decoders of vector memory instructions share.
#pragma once

#include "isa/transfer.h"

namespace tw::sim {

// A vector register or pair, plus a scalar one, plus a constant. Any may be absent.
struct Address {
  Operand vector = {};
  Operand scalar = {};
  int64_t offset = 0;

  void compute(const Wave& wave, Access& access) const {
    const uint64_t base = wave.read(scalar) + offset;
    const Row* rows = &wave.vectors[vector.index];
    if (vector.words == 2) {
      for_lanes(wave.lanes, [&](long lane) {
        access.addresses[lane] = base + read_lane<uint64_t>(rows, lane);
      });
    } else {
      const uint32_t mask = vector.is_vector() ? ~0U : 0;
      for_lanes(wave.lanes,
                [&](long lane) { access.addresses[lane] = base + ((*rows)[lane] & mask); });
    }
  }
};

struct DataRegisters {
  uint32_t data;
  uint32_t second;
  uint32_t result;
  bool returns;  // for an atomic update
};

// Gives the transfer those of the registers that it uses.
void bind(Decoder& decoder, Transfer& transfer, const DataRegisters& registers);

// What to add to a register's number, if that bit of the instruction picks the accumulators.
uint32_t register_bank(const Decoder& decoder, int bit);

Decoded decode_buffer(Decoder& decoder, Transfer transfer);

}  // namespace tw::sim
