// How marks come into registers by loads, and leave them by stores. Scratch keeps the marks of what
// is stored there, because compilers spill to it.
#include <algorithm>

#include "isa/transfer.h"
#include "watch/marks.h"

namespace tw::sim {
namespace {

constexpr size_t most_bytes = 16;

// Where in the wave's scratch the lane's access lies, if it does.
std::optional<size_t> place_in_scratch(const Wave& wave, const Access& access, int lane) {
  const size_t place = access.addresses[lane] - reinterpret_cast<uint64_t>(wave.scratch.data());
  return place < wave.scratch.size() ? std::optional(place) : std::nullopt;
}

Origin& scratch_origin(const Wave& wave, size_t place) {
  return wave.marks->scratch_origins[place % wave.group->dispatch.private_bytes / 4];
}

void store_marks(const Wave& wave, const Transfer& transfer, const Operand& data,
                 const Access& access, LaneMask valid) {
  Marks& marks = *wave.marks;
  const Origin* origin = marks.origin_of(data);
  if (!data.is_vector() || (origin == nullptr && marks.scratch.empty())) {
    return;
  }
  for_each_lane(valid, [&](int lane) {
    std::array<uint32_t, most_bytes / 4> words = {};
    for (int word = 0; word < transfer.words(); ++word) {
      words[word] = marks.bits[data.index + word][lane] >> (transfer.half == Half::high ? 16 : 0) &
                    low_bits(8 * transfer.bytes);
    }
    const bool is_marked = std::ranges::max(words) != 0;
    if (const std::optional<size_t> place = place_in_scratch(wave, access, lane)) {
      marks.scratch.resize(wave.scratch.size());
      marks.scratch_origins.resize(wave.group->dispatch.private_bytes / 4 + 1);
      std::memcpy(&marks.scratch[*place], words.data(), transfer.bytes);
      for (int byte = 0; is_marked && byte < transfer.bytes; ++byte) {
        scratch_origin(wave, *place + byte) = *origin;
      }
    } else if (is_marked) {
      report_suspect_load(wave, **origin, lane, "is stored");
    }
  });
}

// The load itself runs on the marks, which so get its widening, its halves and its transposing.
void load_marks(Wave& wave, const Transfer& transfer, const Operand& result, Access access,
                LaneMask valid, const Origin& arriving) {
  static constexpr std::array<uint32_t, most_bytes / 4> none = {};
  static constexpr std::array<uint32_t, most_bytes / 4> all = {~0U, ~0U, ~0U, ~0U};
  Marks& marks = *wave.marks;
  const Origin* old = marks.origin_of(result);
  if (!arriving && old == nullptr && marks.scratch.empty()) {
    return;
  }
  Origin origin = arriving || old == nullptr ? arriving : *old;
  for_each_lane(valid, [&](int lane) {
    const void* from = arriving && has_lane(arriving->lanes, lane) ? &all : &none;
    const std::optional<size_t> place = place_in_scratch(wave, access, lane);
    if (place && !marks.scratch.empty()) {
      from = &marks.scratch[*place];
      for (size_t byte = *place; byte < *place + transfer.bytes; ++byte) {
        origin = marks.scratch[byte] != 0 ? scratch_origin(wave, byte) : origin;
      }
    }
    access.addresses[lane] = reinterpret_cast<uint64_t>(from);
  });
  Row* values = &wave.vectors[result.index];
  Row* bits = &marks.bits[result.index];
  const Transfer load = transfer.piece(0, transfer.bytes);
  std::swap_ranges(values, values + load.words(), bits);
  load.load(wave, load, access, valid);
  std::swap_ranges(values, values + load.words(), bits);
  for (int word = 0; word < load.words(); ++word) {
    marks.set(result.index + word, bits[word], origin);
  }
}

}  // namespace

void transfer_marks(Wave& wave, const Transfer& transfer, const Access& access, LaneMask valid) {
  const Origin arriving = std::move(wave.marks->arriving);
  const bool reaches_memory = transfer.atomic != nullptr ? !transfer.atomic->is_exchange
                                                         : transfer.shared_offset.has_value();
  if (arriving && reaches_memory) {
    report_suspect_load(wave, *arriving, std::countr_zero(arriving->lanes), "is stored");
  }
  store_marks(wave, transfer, transfer.data, access, valid);
  store_marks(wave, transfer, transfer.second, access, valid);
  if (transfer.result) {
    load_marks(wave, transfer, *transfer.result, access, valid, arriving);
  }
}

}  // namespace tw::sim
