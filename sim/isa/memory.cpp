// How LDS, flat, global, scratch and buffer instructions find each lane's address.
#include <algorithm>

#include "isa/transfer.h"

namespace tw::sim {
namespace {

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

// One transfer, or the two of an LDS instruction with two addresses.
struct Addressed {
  Resolvers::Resolve resolve;
  int count;
  std::array<Address, 2> addresses;
  std::array<Transfer, 2> transfers;

  void operator()(Wave& wave) const {
    Access accesses[2];
    for (int index = 0; index < count; ++index) {
      addresses[index].compute(wave, accesses[index]);
    }
    for (int index = 0; index < count; ++index) {
      transfers[index].run(wave, accesses[index], resolve, wave.exec());
    }
  }
};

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

struct Registers {
  uint32_t data;
  uint32_t second;
  uint32_t result;
  bool returns;  // for an atomic update
};

void bind(Decoder& decoder, Transfer& transfer, const Registers& registers) {
  const int words = transfer.words();
  if (transfer.use == Use::read ? !transfer.shared_offset
                                : transfer.use == Use::atomic && registers.returns) {
    transfer.result = decoder.vector_result(registers.result, words);
  }
  if (transfer.use != Use::read) {
    transfer.data = decoder.vector_source(registers.data, words);
  }
  if (transfer.atomic != nullptr && transfer.atomic->has_second) {
    transfer.second = decoder.vector_source(registers.second, words);
  }
  // Later generations count stores apart, and nothing needs to wait for those.
  if (decoder.unit == Unit::memory && (decoder.is_gfx9() || transfer.result)) {
    decoder.counter = Counter::load;
  }
}

uint32_t register_bank(const Decoder& decoder, int bit) {
  return decoder.is_gfx9() && decoder.bit(bit) ? reg::accumulators : 0;
}

Decoded decode_shared(Decoder& decoder) {
  decoder.unit = Unit::shared;
  decoder.counter = Counter::shared;
  std::string operation(decoder.name.substr(3));
  const bool is_far = decoder.name_has("st64") || decoder.name_has("stride64");
  operation = replaced(replaced(operation, "st64", ""), "_stride64", "");
  const std::string single = replaced(replaced(operation, "_2addr", ""), "2_", "_");
  const int count = single == operation ? 1 : 2;
  const std::optional<Transfer> transfer = Transfer::parse(single, decoder.target);
  const bool is_gds = decoder.target.generation < 12 && decoder.bit(decoder.is_gfx9() ? 16 : 17);
  if (!transfer || is_gds) {
    return decoder.name == "ds_nop" ? make_nothing() : nullptr;
  }
  const uint32_t bank = register_bank(decoder, 25);
  const Operand address = decoder.vector_source(decoder.bits(32, 8), 1);
  Addressed plan = {resolvers().shared, count, {}, {*transfer, *transfer}};
  for (int index = 0; index < count; ++index) {
    const uint32_t offset = count == 1
                                ? decoder.bits(0, 16)
                                : decoder.bits(8 * index, 8) * transfer->bytes * (is_far ? 64 : 1);
    plan.addresses[index] = {address, {}, offset};
    bind(decoder, plan.transfers[index],
         {bank + decoder.bits(40 + 8 * index, 8), bank + decoder.bits(48, 8),
          bank + decoder.bits(56, 8) + index * transfer->words(), decoder.name_has("_rtn")});
  }
  return make_vectorized(plan);
}

// Where the generations keep the fields of flat, global and scratch instructions.
struct FlatLayout {
  int address;
  int data;
  int result;
  int scalar;
  int returns;
  int has_vector;  // for scratch
  int offset;
  int offset_bits;
};

Address flat_address(Decoder& decoder, const FlatLayout& at) {
  const uint32_t scalar = decoder.bits(at.scalar, 7);
  const bool has_scalar =
      decoder.encoding != Encoding::flat && scalar != 127 && (decoder.is_gfx9() || scalar != 124);
  const bool is_scratch = decoder.encoding == Encoding::scratch;
  const bool is_old = decoder.target.chip == Chip::gfx90a;
  Address address = {.offset = decoder.signed_bits(at.offset, at.offset_bits)};
  if (!is_scratch || (is_old ? !has_scalar : decoder.bit(at.has_vector))) {
    address.vector =
        decoder.vector_source(decoder.bits(at.address, 8), is_scratch || has_scalar ? 1 : 2);
  }
  if (has_scalar) {
    address.scalar = decoder.scalar_source(scalar, is_scratch ? 1 : 2);
  }
  return address;
}

Decoded decode_flat(Decoder& decoder, Transfer transfer) {
  const FlatLayout at =
      decoder.target.generation == 12
          ? FlatLayout{64, 55, 32, 0, 52, 49, 72, 24}
          : FlatLayout{32, 40, 56, 48, decoder.is_gfx9() ? 16 : 14, decoder.is_gfx9() ? 13 : 55,
                       0,  13};
  const Address address = flat_address(decoder, at);
  const bool is_old_lds = decoder.target.chip == Chip::gfx90a && decoder.bit(13);
  if (decoder.name_has("_lds") || is_old_lds) {
    transfer.shared_offset = address.offset;
  }
  const uint32_t bank = register_bank(decoder, 55);
  const uint32_t data = bank + decoder.bits(at.data, 8);
  bind(decoder, transfer,
       {data, data + transfer.words(), bank + decoder.bits(at.result, 8), decoder.bit(at.returns)});
  Resolvers::Resolve resolve = resolvers().flat;
  if (decoder.encoding != Encoding::flat) {
    resolve = decoder.encoding == Encoding::global ? resolvers().global : resolvers().scratch;
  }
  return make_vectorized(Addressed{resolve, 1, {address}, {transfer}});
}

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

// There are no caches, so controlling them only orders this thread's accesses.
Decoded decode_cache_control(Decoder& decoder) {
  if (decoder.is_gfx9() || decoder.name == "global_inv") {
    decoder.counter = Counter::load;
  }
  return make([](Wave&) { std::atomic_thread_fence(std::memory_order_seq_cst); });
}

}  // namespace

Decoded decode_memory(Decoder& decoder) {
  if (decoder.encoding == Encoding::ds) {
    return decode_shared(decoder);
  }
  if (decoder.encoding < Encoding::flat) {
    return nullptr;
  }
  decoder.unit = Unit::memory;
  if (decoder.name_has("_inv") || decoder.name_has("_wb")) {
    return decode_cache_control(decoder);
  }
  const std::optional<Transfer> transfer = Transfer::parse(
      replaced(decoder.name.substr(decoder.name.find('_') + 1), "_lds", ""), decoder.target);
  if (!transfer) {
    return nullptr;
  }
  return decoder.encoding == Encoding::buffer ? decode_buffer(decoder, *transfer)
                                              : decode_flat(decoder, *transfer);
}

}  // namespace tw::sim
