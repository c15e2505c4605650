#include "isa/matrix_step.h"

#include <algorithm>

#include "machine/wave.h"

namespace tw::sim {
namespace {

constexpr int most_planes = 32;

template <class Sum>
struct alignas(64) Planes {
  Sum values[most_planes * max_lanes];
};

template <const SmallFloat& format>
const float* values_of() {
  static const std::array<float, 256> table = [] {
    std::array<float, 256> values = {};
    for (uint32_t bits = 0; bits < values.size(); ++bits) {
      values[bits] = format.decode(bits);
    }
    return values;
  }();
  return table.data();
}

[[gnu::noinline]] const float* byte_values(Element element) {
  const std::array tables = {values_of<e4m3_format>(),      values_of<e5m2_format>(),
                             values_of<e4m3_fnuz_format>(), values_of<e5m2_fnuz_format>(),
                             values_of<e2m3_format>(),      values_of<e3m2_format>(),
                             values_of<e2m1_format>()};
  return tables[static_cast<int>(element) - static_cast<int>(Element::e4m3)];
}

// `convert` gets an element in the low bits of a word.
template <class Sum, class Convert>
void unpack_with(const Row* rows, const MatrixOperand& operand, int lanes, Sum* to,
                 Convert convert) {
  const int bits = operand.used_half < 0 ? bits_of(operand.element) : 32;
  for (int plane = 0; plane < operand.planes; ++plane, to += max_lanes) {
    const Row& row = rows[plane * bits / 32];
    const int shift = operand.used_half > 0 ? 16 : plane * bits % 32;
    for_lanes(lanes, [&](long lane) { to[lane] = convert(row[lane] >> shift); });
  }
}

// These straddle registers.
[[gnu::noinline]] void unpack_6_bits(const Row* rows, const MatrixOperand& operand, float* to) {
  const float* table = byte_values(operand.element);
  for (int plane = 0; plane < operand.planes; ++plane) {
    for (int lane = 0; lane < max_lanes; ++lane) {
      *to++ = table[field(read_lane<uint64_t>(rows + 6 * plane / 32, lane), 6 * plane % 32, 6)];
    }
  }
}

void unpack(const Row* rows, const MatrixOperand& operand, int lanes, float* to) {
  const auto with = [&](auto convert) { unpack_with(rows, operand, lanes, to, convert); };
  switch (operand.element) {
    case Element::f32:
      return with([](uint32_t x) { return bit_cast<float>(x); });
    case Element::xf32:
      return with([](uint32_t x) { return bit_cast<float>(x & 0xffffe000); });
    case Element::f16:
      return with([](uint32_t x) { return from_f16(x); });
    case Element::bf16:
      return with([](uint32_t x) { return from_bf16(x); });
    case Element::flushed_f16:
      return with([](uint32_t x) { return from_f16((x & 0x7c00) == 0 ? x & 0x8000 : x); });
    case Element::flushed_bf16:
      return with([](uint32_t x) { return flush_subnormal(from_bf16(x)); });
    case Element::e2m3:
    case Element::e3m2:
      return unpack_6_bits(rows, operand, to);
    default:
      return with([table = byte_values(operand.element)](uint32_t x) { return table[x & 0xff]; });
  }
}

void unpack(const Row* rows, const MatrixOperand& operand, int lanes, uint32_t* to) {
  const uint32_t mask = low_bits(bits_of(operand.element));
  const bool is_signed = operand.element == Element::i8 || operand.element == Element::i4;
  const uint32_t sign = is_signed ? mask / 2 + 1 : 0;
  unpack_with(rows, operand, lanes, to, [=](uint32_t x) { return ((x & mask) ^ sign) - sign; });
}

void unpack(const Row* rows, const MatrixOperand& operand, int lanes, double* to) {
  for (int plane = 0; plane < operand.planes; ++plane, to += max_lanes, rows += 2) {
    for_lanes(lanes, [&](long lane) { to[lane] = read_lane<double>(rows, lane); });
  }
}

// C may be a constant, which then stands for each of its elements.
template <class Sum>
void load(const Wave& wave, const MatrixOperand& operand, bool is_negated, Sum* to) {
  const int count = operand.planes * max_lanes;
  if (operand.registers.is_vector()) {
    unpack(&wave.vectors[operand.registers.index], operand, wave.lanes, to);
  } else {
    const uint64_t bits = wave.read(operand.registers);
    std::fill_n(
        to, count,
        bit_cast<Sum>(static_cast<std::conditional_t<sizeof(Sum) == 8, uint64_t, uint32_t>>(bits)));
  }
  for (int index = 0; is_negated && index < count; ++index) {
    to[index] = -to[index];
  }
}

[[gnu::noinline]] void store_halves(const MatrixOperand& c, const float* from, int lanes, Row* to) {
  for (int plane = 0; plane < c.planes; ++plane, from += max_lanes) {
    Row& row = to[c.used_half < 0 ? plane / 2 : plane];
    const int shift = 16 * (c.used_half < 0 ? plane % 2 : c.used_half);
    for (int lane = 0; lane < lanes; ++lane) {
      const uint32_t half = c.element == Element::f16 ? to_f16(from[lane]) : to_bf16(from[lane]);
      row[lane] = (row[lane] & ~(0xffffU << shift)) | half << shift;
    }
  }
}

template <class Sum>
void store(const MatrixOperand& c, const Sum* from, int lanes, Row* to) {
  constexpr int words = std::is_same_v<Sum, double> ? 2 : 1;
  if constexpr (std::is_same_v<Sum, float>) {
    if (c.element != Element::f32) {
      store_halves(c, from, lanes, to);
      return;
    }
  }
  for (int plane = 0; plane < c.planes; ++plane, from += max_lanes, to += words) {
    for_lanes(lanes, [&](long lane) { write_lane(to, lane, from[lane]); });
  }
}

// Keeps a tile of `height` by `width` sums in host registers along all of K.
template <class Sum, int height, int width>
void multiply(const MatrixBlock& block, const Sum* a, const Sum* b, Sum* c) {
  using Vector [[gnu::vector_size(width * sizeof(Sum)), gnu::may_alias]] = Sum;
  const size_t size = block.c_rows.size();
  for (size_t row = 0; row < size; row += height) {
    for (size_t column = 0; column < size; column += width) {
      Vector sums[height];
#pragma GCC unroll 16
      for (int index = 0; index < height; ++index) {
        sums[index] = *reinterpret_cast<Vector*>(c + block.c_rows[row + index] + column);
      }
      for (size_t k = 0; k < block.b_rows.size(); ++k) {
        const Vector factors = *reinterpret_cast<const Vector*>(b + block.b_rows[k] + column);
        const Sum* others = a + block.a_columns[k] + row;
#pragma GCC unroll 16
        for (int index = 0; index < height; ++index) {
          sums[index] += others[index] * factors;
        }
      }
#pragma GCC unroll 16
      for (int index = 0; index < height; ++index) {
        *reinterpret_cast<Vector*>(c + block.c_rows[row + index] + column) = sums[index];
      }
    }
  }
}

// The scales apply to each block's sum, so a large one and a small one cancel with no overflow.
void multiply_scaled(const Wave& wave, const MatrixStep& step,
                     const std::array<MatrixScale, 2>& scales, const float* a, const float* b,
                     float* c) {
  std::array<std::array<double, max_lanes>, 2> factors;
  for (int side = 0; side < 2; ++side) {
    for (int lane = 0; lane < max_lanes; ++lane) {
      factors[side][lane] =
          from_e8m0(wave.read(scales[side].source, lane) >> scales[side].first_bit);
    }
  }
  size_t first_lane = 0;
  for (const MatrixBlock& block : step.blocks) {
    Planes<float> sums;
    std::fill_n(sums.values, step.c.planes * max_lanes, 0.0F);
    multiply<float, 8, 16>(block, a, b, sums.values);
    const size_t size = block.c_rows.size();
    for (size_t row = 0; row < size; ++row) {
#pragma omp simd
      for (size_t column = 0; column < size; ++column) {
        const size_t place = block.c_rows[row] + column;
        c[place] = static_cast<float>(c[place] + sums.values[place] * factors[0][first_lane + row] *
                                                     factors[1][first_lane + column]);
      }
    }
    first_lane += size;
  }
}

template <class Sum>
void multiply_all(const Wave& wave, const MatrixStep& step, Sum* a, Sum* b, Sum* c) {
  if constexpr (std::is_same_v<Sum, float>) {
    if (step.scales) {
      multiply_scaled(wave, step, *step.scales, a, b, c);
      return;
    }
    // This is all that matrix instructions take from MODE.
    if (step.a.element == Element::f32 && !has_bit(wave.mode, mode::subnormals)) {
      std::transform(a, a + step.a.planes * max_lanes, a, flush_subnormal);
      std::transform(b, b + step.b.planes * max_lanes, b, flush_subnormal);
    }
  }
  for (const MatrixBlock& block : step.blocks) {
    if (block.c_rows.size() == 4) {
      multiply<Sum, 4, 4>(block, a, b, c);
    } else {
      multiply<Sum, 8, 64 / sizeof(Sum)>(block, a, b, c);
    }
  }
}

// The products are too small to overflow by themselves, so the wrapped sum less C is exact.
[[gnu::noinline]] void saturate_sums(const Wave& wave, const MatrixOperand& c, uint32_t* sums) {
  Planes<uint32_t> before = {};
  load(wave, c, false, before.values);
  for (int index = 0; index < c.planes * max_lanes; ++index) {
    const auto added = static_cast<int32_t>(sums[index] - before.values[index]);
    sums[index] = saturate<int32_t>(int64_t{added} + static_cast<int32_t>(before.values[index]));
  }
}

// Spreads a sparse A out in place, from its last pair of planes to its first.
template <class Sum>
[[gnu::noinline]] void expand(const Wave& wave, const MatrixStep& step, const Operand& index,
                              Sum* a) {
  for (int lane = 0; lane < wave.lanes; ++lane) {
    const uint64_t places = wave.read(index, lane) >> step.first_index_bit;
    const auto at = [&](int plane) -> Sum& { return a[plane * max_lanes + lane]; };
    for (int pair = step.a.planes / 2 - 1; pair >= 0; --pair) {
      std::array<Sum, 4> dense = {};
      dense[field(places, 4 * pair, 2)] += at(2 * pair);
      dense[field(places, 4 * pair + 2, 2)] += at(2 * pair + 1);
      for (int element = 0; element < 4; ++element) {
        at(4 * pair + element) = dense[element];
      }
    }
  }
}

template <class Sum>
struct Product {
  MatrixStep step;

  // Matrix instructions take no notice of EXEC.
  void operator()(Wave& wave) const {
    Planes<Sum> planes[3];
    const std::array operands = {&step.a, &step.b, &step.c};
    Row* result = &wave.vectors[step.result.index];
    const bool is_in_place = bits_of(step.c.element) == 32 && step.c.registers.is_vector() &&
                             step.c.registers.index == step.result.index && !step.saturates;
    for (int index = 0; index < (is_in_place ? 2 : 3); ++index) {
      load(wave, *operands[index], has_bit(step.negated, index), planes[index].values);
    }
    if (step.sparse_index) {
      expand(wave, step, *step.sparse_index, planes[0].values);
    }
    Sum* sums = is_in_place ? reinterpret_cast<Sum*>(result) : planes[2].values;
    multiply_all(wave, step, planes[0].values, planes[1].values, sums);
    if constexpr (std::is_integral_v<Sum>) {
      if (step.saturates) {
        saturate_sums(wave, step.c, sums);
      }
    }
    if (!is_in_place) {
      store(step.c, sums, wave.lanes, result);
    }
  }
};

}  // namespace

int bits_of(Element element) {
  static constexpr std::array bits = {64, 32, 32, 16, 16, 16, 16, 8, 8, 8,
                                      8,  6,  6,  4,  32, 8,  8,  4, 4};
  return bits[static_cast<int>(element)];
}

Decoded make_matrix_step(MatrixStep step) {
  if (step.c.element == Element::f64) {
    return make_vectorized(Product<double>{std::move(step)});
  }
  if (step.c.element == Element::i32) {
    return make_vectorized(Product<uint32_t>{std::move(step)});
  }
  return make_vectorized(Product<float>{std::move(step)});
}

}  // namespace tw::sim
