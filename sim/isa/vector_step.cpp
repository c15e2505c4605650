// Runs a VectorStep: widens its sources into rows, calls the kernel, and narrows and stores the
// result.
#include "isa/vector_step.h"

#include <algorithm>
#include <cfenv>

#include "base/failure.h"
#include "machine/wave.h"

namespace tw::sim {
namespace {

using Rows = Row[2];

struct Outcome {
  Rows value;
  Row carry;
  LaneMask active;
};

bool is_float(Type type) {
  return type == Type::f16 || type == Type::f32 || type == Type::f64;
}

// Rounding to nearest, subnormals kept, and nothing else switched on.
bool has_usual_mode(const Wave& wave) {
  constexpr u32 relevant = 0xff | 1U << mode::saturates_f16 | 1U << mode::indexes_registers;
  return (wave.mode & relevant) == 0xf0;
}

void fill(Row& row, int lanes, u32 value) {
  for_lanes(lanes, [&](long lane) { row[lane] = value; });
}

const Row* fetch(const Wave& wave, const Source& source, Rows& spare) {
  if (source.operand.is_vector()) {
    return &wave.vectors[source.operand.index];
  }
  const u64 value = wave.read(source.operand);
  if (source.type == Type::mask) {
    for_lanes(wave.lanes, value, [&](long lane, u32 bit) { spare[0][lane] = bit; });
    return spare;
  }
  fill(spare[0], wave.lanes, value);
  if (is_64_bit(source.type)) {
    fill(spare[1], wave.lanes, value >> 32);
  }
  return spare;
}

// `from` may be `to`.
void widen(const Source& source, const Row* from, Rows& to, int lanes) {
  const u32 kept = ~source.cleared;
  const u32 flipped = source.flipped;
  if (is_64_bit(source.type)) {
    for_lanes(lanes, [&](long lane) {
      to[0][lane] = from[0][lane];
      to[1][lane] = (from[1][lane] & kept) ^ flipped;
    });
    return;
  }
  const int first = source.part.first;
  const u32 mask = low_bits(source.part.count);
  const u32 sign = source.extends_sign ? 1U << (source.part.count - 1) : 0;
  for_lanes(lanes, [&](long lane) {
    to[0][lane] = ((((from[0][lane] >> first & mask) ^ sign) - sign) & kept) ^ flipped;
  });
  if (source.type == Type::f16) {
    for_lanes(lanes, [&](long lane) { write_lane(to, lane, from_f16(to[0][lane])); });
  }
}

// Gives the lanes that still take part.
[[gnu::noinline]] LaneMask apply_shuffle(const Wave& wave, const Shuffle& shuffle, const Row* from,
                                         int words, Rows& to) {
  const LaneMask readable = shuffle.reads_inactive ? wave.all_lanes : wave.exec();
  LaneMask served = 0;
  for (int lane = 0; lane < wave.lanes; ++lane) {
    const int other = shuffle.from[lane];
    const bool has_source = other >= 0 && has_lane(readable, other);
    served |= LaneMask{has_source} << lane;
    for (int word = 0; word < words; ++word) {
      to[word][lane] = has_source ? from[word][other] : 0;
    }
  }
  return shuffle.fills_zero ? shuffle.enabled : shuffle.enabled & served;
}

void gather(const Wave& wave, const VectorStep& step, Rows* spares, const Row** rows,
            LaneMask& active) {
  for (int index = 0; index < step.source_count; ++index) {
    const Source& source = step.sources[index];
    rows[index] = fetch(wave, source, spares[index]);
    if (source.is_plain) {
      continue;
    }
    if (index == 0 && step.shuffle) {
      active &= apply_shuffle(wave, *step.shuffle, rows[0], source.operand.words, spares[0]);
      rows[0] = spares[0];
    }
    widen(source, rows[index], spares[index], wave.lanes);
    rows[index] = spares[index];
  }
}

template <class T, class Change>
void change_lanes(Row* rows, int lanes, Change change) {
  for (int lane = 0; lane < lanes; ++lane) {
    write_lane<T>(rows, lane, change(read_lane<T>(rows, lane)));
  }
}

[[gnu::noinline]] void scale_and_clamp(const Wave& wave, const VectorStep& step, Row* rows) {
  // LLVM uses none in these modes, because some generations ignore it there.
  const int keeps_subnormals = mode::subnormals + (step.type == Type::f32 ? 1 : 3);
  if (step.scale != 1 && (has_bit(wave.mode, mode::ieee) || has_bit(wave.mode, keeps_subnormals))) {
    stop("an output multiplier is not simulated in IEEE mode or with subnormal results");
  }
  const bool keeps_nan = !has_bit(wave.mode, mode::clamps_nan);
  const auto change = [&](double x) {
    x *= step.scale;
    if (!step.clamps || (keeps_nan && std::isnan(x))) {
      return x;
    }
    return x > 0 ? std::min(x, 1.0) : 0;
  };
  if (step.type == Type::f64) {
    change_lanes<double>(rows, wave.lanes, change);
  } else if (is_float(step.type)) {
    change_lanes<float>(rows, wave.lanes, change);
  } else if (step.type == Type::u16) {
    change_lanes<u32>(rows, wave.lanes, saturate<uint16_t, u32>);
  } else if (step.type == Type::i16) {
    change_lanes<i32>(rows, wave.lanes, saturate<int16_t, i32>);
  }
}

void flush_subnormals(Row* rows, Type type, int lanes) {
  const auto flush_below = [](double least) {
    return [=](double x) { return std::fabs(x) < least ? std::copysign(0.0, x) : x; };
  };
  if (type == Type::f64) {
    change_lanes<double>(rows, lanes, flush_below(0x1p-1022));
  } else {
    change_lanes<float>(rows, lanes, flush_below(type == Type::f32 ? 0x1p-126 : 0x1p-14));
  }
}

// Runs the kernel and narrows an f16 result, under any rounding and subnormal mode.
[[gnu::noinline]] void compute_in_mode(const Wave& wave, const VectorStep& step, Rows* spares,
                                       const Row** rows, Outcome& outcome) {
  const auto mode_for = [&](Type type, int first) {
    return field(wave.mode, first + (type == Type::f32 ? 0 : 2), 2);
  };
  for (int index = 0; index < step.source_count; ++index) {
    const Type type = step.sources[index].type;
    if (is_float(type) && !has_bit(mode_for(type, mode::subnormals), 0)) {
      std::memmove(spares[index], rows[index], sizeof(Rows));
      flush_subnormals(spares[index], type, wave.lanes);
      rows[index] = spares[index];
    }
  }
  const u32 rounding = is_float(step.type) ? mode_for(step.type, mode::rounding) : 0;
  if (rounding != 0) {
    std::fesetround(std::array{FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}[rounding]);
  }
  step.kernel(outcome.value, &outcome.carry, rows, wave.lanes);
  if (rounding != 0) {
    std::fesetround(FE_TONEAREST);
  }
  if (step.clamps || step.scale != 1) {
    scale_and_clamp(wave, step, outcome.value);
  }
  if (is_float(step.type) && !has_bit(mode_for(step.type, mode::subnormals), 1)) {
    flush_subnormals(outcome.value, step.type, wave.lanes);
  }
  if (step.type == Type::f16) {
    change_lanes<u32>(outcome.value, wave.lanes, [&](u32 bits) {
      return f16_format.encode(bit_cast<float>(bits), static_cast<Rounding>(rounding),
                               has_bit(wave.mode, mode::saturates_f16));
    });
  }
}

// With `direct`, the kernel writes there and not to the outcome.
void compute(const Wave& wave, const VectorStep& step, Outcome& outcome, Row* direct = nullptr) {
  Rows spares[max_sources];
  const Row* rows[max_sources];
  outcome.active = wave.exec();
  gather(wave, step, spares, rows, outcome.active);
  if (!has_usual_mode(wave)) {
    compute_in_mode(wave, step, spares, rows, outcome);
    return;
  }
  Row* value = outcome.value;
  step.kernel(direct == nullptr ? value : direct, &outcome.carry, rows, wave.lanes);
  if (step.is_plain) {
    return;
  }
  if (step.clamps || step.scale != 1) {
    scale_and_clamp(wave, step, value);
  }
  if (step.type == Type::f16) {
    for_lanes(wave.lanes,
              [&](long lane) { (*value)[lane] = to_f16(read_lane<float>(value, lane)); });
  }
}

LaneMask to_mask(const Wave& wave, const Row& flags, LaneMask active) {
  return lanes_where(wave.lanes, [&](long lane) { return flags[lane]; }) & active;
}

void store_vector(Wave& wave, const VectorStep& step, Outcome& outcome) {
  Row* to = &wave.vectors[step.result.index];
  Row& low = outcome.value[0];
  u32 bits = ~0U;
  if (step.part.count < 32) {
    const int first = step.part.first;
    const u32 mask = low_bits(step.part.count);
    const u32 sign = step.rest == VectorStep::Rest::sign_extended ? mask / 2 + 1 : 0;
    for_lanes(wave.lanes,
              [&](long lane) { low[lane] = (((low[lane] & mask) ^ sign) - sign) << first; });
    bits = step.rest == VectorStep::Rest::kept ? mask << first : bits;
  }
  merge(to[0], low, wave.lanes, outcome.active, bits);
  if (step.result.words == 2) {
    merge(to[1], outcome.value[1], wave.lanes, outcome.active);
  }
}

void store(Wave& wave, const VectorStep& step, Outcome& outcome) {
  if (step.result.is_vector()) {
    store_vector(wave, step, outcome);
  } else if (step.result.bank == Bank::scc) {
    wave.scc = outcome.value[0][0] != 0;
  } else if (step.type != Type::mask) {
    wave.write(step.result, outcome.value[0][0]);
  } else {
    const LaneMask mask = to_mask(wave, outcome.value[0], outcome.active);
    wave.write(step.result, mask);
    if (step.sets_exec) {
      wave.write({Bank::scalar, step.result.words, reg::exec}, mask);
    }
  }
}

// Bits 0 to 2 of `operands` choose sources, and bit 3 the result.
[[gnu::noinline]] void run_indexed(Wave& wave, VectorStep step, u32 operands, u32 offset) {
  const std::array all = {&step.sources[0].operand, &step.sources[1].operand,
                          &step.sources[2].operand, &step.result};
  for_each_lane(operands, [&](int index) {
    Operand& operand = *all[index];
    // The hardware too falls back on v0 when an index is out of range.
    if (operand.is_vector()) {
      operand.index = offset < 256U - operand.index % 256 ? operand.index + offset : 0;
    }
  });
  Outcome outcome;
  compute(wave, step, outcome);
  store(wave, step, outcome);
}

void run(Wave& wave, const VectorStep& step) {
  if (has_bit(wave.mode, mode::indexes_registers)) {
    const u32 m0 = wave.scalars[reg::m0];
    run_indexed(wave, step, field(m0, 12, 4), field(m0, 0, 8));
    return;
  }
  Outcome outcome;
  const bool is_direct = step.is_plain && wave.exec() == wave.all_lanes && has_usual_mode(wave);
  compute(wave, step, outcome, is_direct ? &wave.vectors[step.result.index] : nullptr);
  if (!is_direct) {
    store(wave, step, outcome);
  }
  if (step.carry) {
    wave.write(*step.carry, to_mask(wave, outcome.carry, outcome.active));
  }
}

// The short way for most instructions: whole registers in, no modifiers, and a register or a mask
// out.
template <int source_count>
struct PlainStep {
  VectorStep step;
  void (*run_otherwise)(Wave&, const VectorStep&) = vectorized<run>();

  void operator()(Wave& wave) const {
    if (!has_usual_mode(wave)) {
      run_otherwise(wave, step);
      return;
    }
    Rows spares[source_count];
    const Row* rows[source_count];
#pragma GCC unroll 4
    for (int index = 0; index < source_count; ++index) {
      rows[index] = fetch(wave, step.sources[index], spares[index]);
    }
    const LaneMask active = wave.exec();
    if (step.is_plain && active == wave.all_lanes) {
      step.kernel(&wave.vectors[step.result.index], nullptr, rows, wave.lanes);
      return;
    }
    Outcome outcome;
    outcome.active = active;
    step.kernel(outcome.value, nullptr, rows, wave.lanes);
    store(wave, step, outcome);
  }
};

VectorStep finished(VectorStep step) {
  for (Source& source : step.sources) {
    source.is_plain = source.part.count == 32 && source.cleared == 0 && source.flipped == 0;
  }
  step.sources[0].is_plain &= !step.shuffle;
  step.is_plain = step.result.is_vector() && step.part.count == 32 && step.type != Type::f16 &&
                  !step.clamps && step.scale == 1 && !step.shuffle;
  return step;
}

}  // namespace

void Source::modify(bool absolute, bool negated) {
  const u32 sign = is_16_bit(type) ? 0x8000 : 0x80000000;
  cleared = absolute ? sign : 0;
  flipped = negated ? sign : 0;
}

Decoded make_step(VectorStep step) {
  step = finished(std::move(step));
  if ((step.is_plain || step.type == Type::mask) && !step.carry &&
      std::ranges::all_of(step.sources, &Source::is_plain)) {
    switch (step.source_count) {
      case 1:
        return make_vectorized(PlainStep<1>{step});
      case 2:
        return make_vectorized(PlainStep<2>{step});
      case 3:
        return make_vectorized(PlainStep<3>{step});
      default:
        break;
    }
  }
  return make([step, run_step = vectorized<run>()](Wave& wave) { run_step(wave, step); });
}

Decoded make_steps(VectorStep first, VectorStep second) {
  return make_vectorized(
      [steps = std::array{finished(std::move(first)), finished(std::move(second))}](Wave& wave) {
        Outcome outcomes[2];
        for (int index = 0; index < 2; ++index) {
          compute(wave, steps[index], outcomes[index]);
        }
        for (int index = 0; index < 2; ++index) {
          store_vector(wave, steps[index], outcomes[index]);
        }
      });
}

Decoded make_relative_step(VectorStep step, bool moves_source, bool moves_result) {
  const u32 operands = (moves_source ? 1 : 0) | (moves_result ? 8 : 0);
  return make([operands, step = finished(std::move(step))](Wave& wave) {
    run_indexed(wave, step, operands, wave.scalars[reg::m0]);
  });
}

}  // namespace tw::sim
