// Buffer instructions. Four scalar registers describe the buffer, and an access past its end reads
// zeros and writes nothing.
#include "isa/memory.h"

namespace tw::sim {
namespace {

struct Buffered {
  Operand descriptor;
  Operand index;
  Operand offset;
  Operand scalar_offset;
  uint32_t constant_offset;
  bool is_gfx9;
  Transfer transfer;

  void operator()(Wave& wave) const {
    const uint64_t first = wave.pair(descriptor.index);
    const uint64_t second = wave.pair(descriptor.index + 2);
    const uint64_t base = first & low_bits<uint64_t>(48);
    Access access;
    Address{offset, constant(constant_offset)}.compute(wave, access);
    for_lanes(wave.lanes, [&](long lane) { access.addresses[lane] &= ~0U; });
    if (has_bit(first, 63) || has_bit(second, 55)) {
      run_on_scratch(wave, access, base);
    } else if (is_gfx9 ? index.is_vector() && field(first, 48, 14) != 0
                       : field(second, 60, 2) != 3) {
      run_on_records(wave, access, first, second);
    } else {
      run_on_bytes(wave, access, base, field(second, 0, 32));
    }
  }

  void run_on_bytes(Wave& wave, Access& access, uint64_t base, uint64_t size) const {
    const uint64_t start = base + wave.read(scalar_offset);
    for_lanes(wave.lanes, [&](long lane) { access.addresses[lane] += start; });
    const auto lanes_with = [&](uint64_t bytes) {
      return wave.exec() & lanes_where(wave.lanes, [&](long lane) {
               return access.addresses[lane] + bytes <= base + size;
             });
    };
    const LaneMask whole = lanes_with(transfer.bytes);
    if (whole == wave.exec() || transfer.bytes <= 4 || transfer.use == Use::atomic ||
        transfer.shared_offset || whole == lanes_with(4)) {
      transfer.run(wave, access, resolvers().global, whole);
      return;
    }
    // Some lane straddles the end, and each of its words is in or out by itself.
    for (int word = 0; word < transfer.words(); ++word) {
      transfer.piece(4 * word, 4).run(wave, access, resolvers().global, lanes_with(4));
      for_lanes(wave.lanes, [&](long lane) { access.addresses[lane] += 4; });
    }
  }

  [[gnu::noinline]] void run_on_records(Wave& wave, Access& access, uint64_t first,
                                        uint64_t second) const {
    const uint64_t stride = field(first, 48, 14);
    const uint32_t count = field(second, 0, 32);
    const uint32_t test = is_gfx9 ? 1 : field(second, 60, 2);
    LaneMask inside = 0;
    for_each_lane(wave.exec(), [&](int lane) {
      const uint64_t record = wave.read(index, lane);
      const bool fits = test != 0 || access.addresses[lane] + transfer.bytes <= stride;
      inside |= LaneMask{test == 2 ? count != 0 : record < count && fits} << lane;
      access.addresses[lane] +=
          (first & low_bits<uint64_t>(48)) + wave.read(scalar_offset) + record * stride;
    });
    transfer.run(wave, access, resolvers().global, inside);
  }

  // gfx90a reaches its stack through a swizzled buffer, whose scalar offset counts all the lanes.
  [[gnu::noinline]] void run_on_scratch(Wave& wave, Access& access, uint64_t base) const {
    if (base != reinterpret_cast<uint64_t>(wave.scratch.data())) {
      stop("swizzled buffers other than scratch are not simulated");
    }
    const uint64_t frame = wave.read(scalar_offset) / wave.lanes;
    for_lanes(wave.lanes, [&](long lane) { access.addresses[lane] += frame; });
    transfer.run(wave, access, resolvers().scratch, wave.exec());
  }
};

}  // namespace

Decoded decode_buffer(Decoder& decoder, Transfer transfer) {
  const bool is_gfx12 = decoder.target.generation == 12;
  const int older_flags = decoder.is_gfx9() ? 12 : 54;
  const int flags = is_gfx12 ? 62 : older_flags;
  uint32_t address = decoder.bits(is_gfx12 ? 64 : 32, 8);
  Buffered plan = {};
  plan.is_gfx9 = decoder.is_gfx9();
  if (decoder.bit(flags + 1)) {
    plan.index = decoder.vector_source(address++, 1);
  }
  if (decoder.bit(flags)) {
    plan.offset = decoder.vector_source(address, 1);
  }
  plan.descriptor =
      decoder.scalar_source(is_gfx12 ? decoder.bits(41, 7) : 4 * decoder.bits(48, 5), 4);
  plan.scalar_offset =
      decoder.source(is_gfx12 ? decoder.bits(0, 7) : decoder.bits(56, 8), Type::u32);
  plan.constant_offset = is_gfx12 ? decoder.bits(72, 24) : decoder.bits(0, 12);
  if (decoder.is_gfx9() && decoder.bit(16)) {
    transfer.shared_offset = plan.constant_offset;
  }
  const uint32_t data = register_bank(decoder, 55) + decoder.bits(is_gfx12 ? 32 : 40, 8);
  bind(decoder, transfer, {data, data + transfer.words(), data, decoder.bit(is_gfx12 ? 52 : 14)});
  plan.transfer = transfer;
  return make_vectorized(plan);
}

}  // namespace tw::sim
