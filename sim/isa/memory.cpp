// How LDS, flat, global and scratch instructions find each lane's address.
#include "isa/memory.h"

#include <algorithm>

namespace tw::sim {
namespace {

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

// Whether it has any of the bits that compilers give to atomic and volatile loads.
bool has_wide_scope(const Decoder& decoder) {
  if (decoder.target.generation == 12) {
    return decoder.bits(50, 2) != 0;
  }
  if (!decoder.is_gfx9()) {
    return decoder.bit(14);
  }
  return decoder.encoding == Encoding::buffer ? decoder.bits(14, 2) != 0
                                              : decoder.bit(16) || decoder.bit(25);
}

// There are no caches, so controlling them only orders this thread's accesses.
Decoded decode_cache_control(Decoder& decoder) {
  if (decoder.is_gfx9() || decoder.name == "global_inv") {
    decoder.counter = Counter::load;
  }
  return make([](Wave&) { std::atomic_thread_fence(std::memory_order_seq_cst); });
}

}  // namespace

void bind(Decoder& decoder, Transfer& transfer, const DataRegisters& registers) {
  const int words = transfer.words();
  if (transfer.use == Use::read ? !transfer.shared_offset
                                : transfer.use == Use::atomic && registers.returns) {
    transfer.result = decoder.vector_result(registers.result, words);
    decoder.writes.back().half = transfer.keeps_other_half ? transfer.half : Half::none;
  }
  if (transfer.use != Use::read) {
    transfer.data = decoder.vector_source(registers.data, words);
    decoder.reads.back().half =
        transfer.bytes < 4 ? std::max(transfer.half, Half::low) : Half::none;
    decoder.reads.back().is_stored = true;
  }
  if (transfer.atomic != nullptr && transfer.atomic->has_second) {
    transfer.second = decoder.vector_source(registers.second, words);
    decoder.reads.back().is_stored = true;
  }
  if (decoder.unit == Unit::shared) {
    transfer.subnormals = Transfer::Subnormals::by_mode;
  } else if (decoder.target.chip == Chip::gfx90a) {
    transfer.subnormals = Transfer::Subnormals::flushed;
  }
  // Later generations count stores apart, and nothing needs to wait for those.
  if (decoder.unit == Unit::memory && (decoder.is_gfx9() || transfer.result)) {
    decoder.counter = Counter::load;
  }
}

uint32_t register_bank(const Decoder& decoder, int bit) {
  return decoder.is_gfx9() && decoder.bit(bit) ? reg::accumulators : 0;
}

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
  std::optional<Transfer> transfer = Transfer::parse(
      replaced(decoder.name.substr(decoder.name.find('_') + 1), "_lds", ""), decoder.target);
  if (!transfer) {
    return nullptr;
  }
  transfer->is_cached = !has_wide_scope(decoder);
  return decoder.encoding == Encoding::buffer ? decode_buffer(decoder, *transfer)
                                              : decode_flat(decoder, *transfer);
}

}  // namespace tw::sim
