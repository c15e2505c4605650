#include "isa/transfer.h"

#include <algorithm>

#include "watch/marks.h"

namespace tw::sim {
namespace {

constexpr int most_words = 4;

template <int bytes>
using Word =
    std::conditional_t<bytes == 1, uint8_t, std::conditional_t<bytes == 2, uint16_t, uint32_t>>;

template <int bytes>
bool is_contiguous(const Access& access, int lanes, LaneMask valid) {
  const uint64_t first = access.addresses[0];
  return valid == low_bits<LaneMask>(lanes) && access.addresses[1] == first + bytes &&
         valid == lanes_where(lanes, [&](long lane) {
           return access.addresses[lane] == first + lane * bytes;
         });
}

// Lines the lanes' bytes up, unless memory has them so, and then deals the words out to rows.
template <int bytes>
void read_lanes(const Access& access, int lanes, LaneMask valid, Row* to) {
  alignas(64) char lined_up[max_lanes * bytes];
  const char* from = lined_up;
  if (is_contiguous<bytes>(access, lanes, valid)) {
    from = access.pointer(0);
  } else if (valid == low_bits<LaneMask>(lanes)) {
#pragma GCC unroll 8
    for (int lane = 0; lane < lanes; ++lane) {
      std::memcpy(lined_up + lane * bytes, access.pointer(lane), bytes);
    }
  } else {
    std::memset(lined_up, 0, sizeof(lined_up));
    for_each_lane(valid, [&](int lane) {
      std::memcpy(lined_up + lane * bytes, access.pointer(lane), bytes);
    });
  }
  for_lanes(lanes, [&](long lane) {
#pragma GCC unroll 4
    for (int index = 0; 4 * index < bytes; ++index) {
      Word<bytes> word = 0;
      std::memcpy(&word, from + lane * bytes + 4 * index, sizeof(word));
      to[index][lane] = word;
    }
  });
}

template <int bytes>
void write_lanes(const Access& access, LaneMask valid) {
  constexpr int words = (bytes + 3) / 4;
  alignas(64) Word<bytes> lined_up[max_lanes * words];
  const int lanes = valid >> 32 == 0 ? 32 : 64;
  const Row* data = access.data;
  for_lanes(lanes, [&](long lane) {
#pragma GCC unroll 4
    for (int index = 0; index < words; ++index) {
      lined_up[lane * words + index] = data[index][lane];
    }
  });
  if (is_contiguous<bytes>(access, lanes, valid)) {
    std::memcpy(access.pointer(0), lined_up, lanes * bytes);
    return;
  }
  for_each_lane(
      valid, [&](int lane) { std::memcpy(access.pointer(lane), lined_up + lane * words, bytes); });
}

template <int... sizes>
void choose_movers(Transfer& transfer) {
  const auto choose = [&]<int bytes>() {
    if (transfer.bytes == bytes) {
      transfer.read = vectorized<read_lanes<bytes>>();
      transfer.write = vectorized<write_lanes<bytes>>();
    }
  };
  (choose.template operator()<sizes>(), ...);
}

// Sixteen lanes load a matrix by rows, and each ends up with a column.
[[gnu::noinline]] void transpose(Row* rows, int lanes, int bits) {
  const int count = 64 / bits;
  const Row loaded[] = {rows[0], rows[1]};
  for (int lane = 0; lane < lanes; ++lane) {
    uint64_t column = 0;
    for (int row = 0; row < count; ++row) {
      const auto piece =
          read_lane<uint64_t>(loaded, lane / 16 * 16 + (16 * row + lane % 16) / count);
      column |= uint64_t{field(piece, lane % count * bits, bits)} << row * bits;
    }
    write_lane(rows, lane, column);
  }
}

[[gnu::noinline]] void store_to_shared(Wave& wave, const Transfer& transfer, uint32_t offset,
                                       const Row* rows) {
  const int stride = transfer.bytes <= 4 ? 4 : 16;
  const uint32_t base = field(wave.scalars[reg::m0], 0, 18) + offset;
  Access access;
  for_lanes(wave.lanes, [&](long lane) { access.addresses[lane] = base + lane * stride; });
  access.use = Use::write;
  access.bytes = 4 * transfer.words();
  access.data = rows;
  transfer.piece(0, access.bytes).write(access, resolvers().shared(wave, access, wave.exec()));
}

void load_lanes(Wave& wave, const Transfer& transfer, const Access& access, LaneMask valid) {
  const bool is_plain = transfer.result && !transfer.is_signed && transfer.half == Half::none &&
                        transfer.transposed_bits == 0;
  if (is_plain && wave.exec() == wave.all_lanes) {
    transfer.read(access, wave.lanes, valid, &wave.vectors[transfer.result->index]);
    return;
  }
  Row rows[most_words];
  transfer.read(access, wave.lanes, valid, rows);
  const uint32_t sign = transfer.is_signed ? 1U << (8 * transfer.bytes - 1) : 0;
  const uint32_t mask = transfer.half == Half::none ? ~0U : 0xffff;
  const int shift = transfer.half == Half::high ? 16 : 0;
  for_lanes(wave.lanes,
            [&](long lane) { rows[0][lane] = (((rows[0][lane] ^ sign) - sign) & mask) << shift; });
  if (transfer.transposed_bits != 0) {
    transpose(rows, wave.lanes, transfer.transposed_bits);
  }
  if (transfer.shared_offset) {
    store_to_shared(wave, transfer, *transfer.shared_offset, rows);
  }
  for (int word = 0; transfer.result && word < transfer.words(); ++word) {
    merge(wave.vectors[transfer.result->index + word], rows[word], wave.lanes, wave.exec(),
          transfer.keeps_other_half ? mask << shift : ~0U);
  }
}

void update(Wave& wave, const Transfer& transfer, const Access& access, LaneMask valid) {
  const uint32_t subnormals = std::array{
      3U, 0U, field(wave.mode, mode::subnormals, 2)}[static_cast<int>(transfer.subnormals)];
  for_each_lane(wave.exec(), [&](int lane) {
    const uint64_t old =
        has_lane(valid, lane)
            ? transfer.atomic->apply(access.pointer(lane), wave.read(transfer.data, lane),
                                     wave.read(transfer.second, lane), subnormals)
            : 0;
    for (int word = 0; transfer.result && word < transfer.words(); ++word) {
      wave.vectors[transfer.result->index + word][lane] = old >> 32 * word;
    }
  });
}

struct Size {
  std::string_view name;
  int bytes;
  bool is_signed = false;
};

constexpr Size sizes[] = {
    {"byte", 1},         {"ubyte", 1},     {"b8", 1},        {"u8", 1},       {"sbyte", 1, true},
    {"i8", 1, true},     {"short", 2},     {"ushort", 2},    {"b16", 2},      {"u16", 2},
    {"sshort", 2, true}, {"i16", 2, true}, {"dword", 4},     {"b32", 4},      {"dwordx2", 8},
    {"b64", 8},          {"dwordx3", 12},  {"b96", 12},      {"dwordx4", 16}, {"b128", 16},
    {"dwordx8", 32},     {"b256", 32},     {"dwordx16", 64}, {"b512", 64}};

}  // namespace

std::optional<Transfer> Transfer::parse(std::string_view operation, const Target& target) {
  Transfer transfer;
  const size_t verb_size = operation.find('_');
  const std::string_view verb = operation.substr(0, verb_size);
  std::string rest(operation.substr(verb_size + 1));
  if (verb != "load" && verb != "read" && verb != "store" && verb != "write") {
    transfer.atomic = find_atomic(verb == "atomic" ? rest : operation);
    if (transfer.atomic == nullptr) {
      return {};
    }
    transfer.use = Use::atomic;
    transfer.bytes = 4 * transfer.atomic->words;
    return transfer;
  }
  rest = "_" + rest;
  const auto take = [&](std::string_view part) {
    const size_t size = rest.size();
    rest = replaced(rest, part, "");
    return rest.size() < size;
  };
  transfer.use = verb == "load" || verb == "read" ? Use::read : Use::write;
  if (take("_d16")) {
    transfer.half = take("_hi") ? Half::high : Half::low;
    // Registers with error correction are always written whole.
    transfer.keeps_other_half = target.generation != 9;
  }
  for (const int bits : {4, 8, 16}) {
    if (rest == formatted("_b64_tr_b{}", bits)) {
      transfer.transposed_bits = bits;
      rest = "_b64";
    }
  }
  const Size* size = std::ranges::find(sizes, std::string_view(rest).substr(1), &Size::name);
  if (size == std::end(sizes)) {
    return {};
  }
  transfer.is_signed = size->is_signed;
  return transfer.piece(0, size->bytes);
}

Transfer Transfer::piece(int offset, int count) const {
  Transfer part = *this;
  part.bytes = count;
  part.data.index += offset / 4;
  if (part.result) {
    part.result->index += offset / 4;
  }
  part.load = vectorized<load_lanes>();
  choose_movers<1, 2, 4, 8, 12, 16>(part);
  return part;
}

void Transfer::run(Wave& wave, Access& access, Resolvers::Resolve resolve, LaneMask lanes) const {
  Row high_halves;
  access.use = use;
  access.bytes = bytes;
  access.data = &wave.vectors[data.index];
  if (use == Use::write && half == Half::high) {
    for_lanes(wave.lanes, [&](long lane) { high_halves[lane] = (*access.data)[lane] >> 16; });
    access.data = &high_halves;
  }
  const LaneMask valid = resolve(wave, access, lanes);
  if (wave.has_marks) {
    transfer_marks(wave, *this, access, valid);
  }
  if (use == Use::read) {
    load(wave, *this, access, valid);
  } else if (use == Use::write) {
    write(access, valid);
  } else {
    update(wave, *this, access, valid);
  }
  if (wave.spin.wants_accesses()) {
    wave.spin.note_access(wave, access, valid, use == Use::atomic || !is_cached);
  }
}

}  // namespace tw::sim
