// Where MFMA and WMMA instructions keep their matrices. The mnemonic gives the types and the shape.
//
// Where A and B share their order along K it is left out, since it does not change a sum.
#include <charconv>

#include "isa/matrix_step.h"

namespace tw::sim {
namespace {

// Of v_mfma_f32_16x16x4_4b_f16: "f32", 16, 4, 4 and "f16".
struct Shape {
  std::string_view sums;
  int size = 0;
  int depth = 0;
  int blocks = 1;
  bool is_sparse = false;
  std::string_view inputs;
};

Shape parse_shape(std::string_view name, Chip chip) {
  Shape shape;
  std::string_view rest = name.substr(name.find('_', 2) + 1);
  const auto number = [&](int& value) {
    rest.remove_prefix(1);
    rest.remove_prefix(std::from_chars(rest.begin(), rest.end(), value).ptr - rest.begin());
  };
  shape.is_sparse = name.starts_with("v_s");
  shape.sums = rest.substr(0, rest.find('_'));
  rest.remove_prefix(shape.sums.size());
  number(shape.size);
  number(shape.size);
  number(shape.depth);
  if (rest.find("b_") != std::string_view::npos) {
    number(shape.blocks);
    rest.remove_prefix(1);
  }
  shape.inputs = rest.substr(rest.starts_with('_') ? 1 : 0);
  // gfx90a's names leave the blocks out: there are as many as fill the lanes.
  if (chip == Chip::gfx90a) {
    const int short_run = shape.inputs == "bf16" ? 2 : 4;
    const int run = shape.inputs == "f32" || shape.inputs == "f64" ? 1 : short_run;
    shape.blocks = max_lanes * run / (shape.size * shape.depth);
  }
  return shape;
}

Element element_named(std::string_view name, Chip chip, bool is_signed = true) {
  const bool is_fnuz = chip == Chip::gfx942;
  const bool flushes = chip == Chip::gfx90a;
  const std::pair<std::string_view, Element> elements[] = {
      {"f64", Element::f64},
      {"f32", Element::f32},
      {"xf32", Element::xf32},
      {"f16", flushes ? Element::flushed_f16 : Element::f16},
      {"bf16", flushes ? Element::flushed_bf16 : Element::bf16},
      {"fp8", is_fnuz ? Element::e4m3_fnuz : Element::e4m3},
      {"bf8", is_fnuz ? Element::e5m2_fnuz : Element::e5m2},
      {"fp6", Element::e2m3},
      {"bf6", Element::e3m2},
      {"fp4", Element::e2m1},
      {"i32", Element::i32},
      {"i8", Element::i8},
      {"iu8", is_signed ? Element::i8 : Element::u8},
      {"iu4", is_signed ? Element::i4 : Element::u4}};
  for (const auto& [prefix, element] : elements) {
    if (name.starts_with(prefix)) {
      return element;
    }
  }
  stop("matrices of {} are not simulated", name);
}

// The names of A's and B's types.
std::array<std::string_view, 2> input_names(const Decoder& decoder, std::string_view inputs) {
  if (inputs == "f8f6f4") {
    constexpr std::array<std::string_view, 8> formats = {"fp8", "bf8", "fp6", "bf6",
                                                         "fp4", "?",   "?",   "?"};
    return {formats[decoder.bits(8, 3)], formats[decoder.bits(61, 3)]};
  }
  return {inputs, inputs.ends_with("8") && inputs.size() == 7 ? inputs.substr(4) : inputs};
}

uint16_t place(int plane, int lane) {
  return plane * max_lanes + lane;
}

uint16_t mfma_sum_row(const Shape& shape, int block, int row) {
  if (shape.sums == "f64") {
    return place(row / 4, 16 * (row % 4) + 4 * block);
  }
  if (shape.size == 32) {
    return place(16 * block + row / 8 * 4 + row % 4, row / 4 % 2 * 32);
  }
  return shape.size == 16 ? place(4 * block + row % 4, row / 4 * 16) : place(row, 4 * block);
}

// BLGP makes B come from other lanes.
int regrouped(int lane, uint32_t pattern) {
  const std::array lanes = {lane, lane % 32, lane % 32 + 32, (lane + 16) % 64};
  return pattern < 4 ? lanes[pattern] : lane % 16 + 16 * static_cast<int>(pattern - 4);
}

void lay_out_mfma(const Decoder& decoder, const Shape& shape, MatrixStep& step) {
  const bool is_negation = shape.sums == "f64";
  const bool has_patterns = !is_negation && !shape.is_sparse;
  const uint32_t pattern = has_patterns ? decoder.bits(61, 3) : 0;
  const uint32_t sharing = has_patterns ? low_bits(decoder.bits(8, 3)) & (shape.blocks - 1) : 0;
  if (pattern > 2 && shape.size == 32) {
    stop("{} with blgp:{} is not simulated", decoder.name, pattern);
  }
  const int run = shape.size * shape.depth * shape.blocks / max_lanes;
  step.a.planes = step.b.planes = run;
  step.negated = is_negation && decoder.target.chip != Chip::gfx90a ? decoder.bits(61, 3) : 0;
  for (int index = 0; index < shape.blocks; ++index) {
    MatrixBlock& block = step.blocks.emplace_back();
    const int a_block = static_cast<int>((index & ~sharing) | (decoder.bits(11, 4) & sharing));
    for (int k = 0; k < shape.depth; ++k) {
      const auto lane = [&](int of) { return shape.size * (of + shape.blocks * (k / run)); };
      block.a_columns.push_back(place(k % run, lane(a_block)));
      block.b_rows.push_back(place(k % run, regrouped(lane(index), pattern)));
    }
    for (int row = 0; row < shape.size; ++row) {
      block.c_rows.push_back(mfma_sum_row(shape, index, row));
    }
  }
}

// gfx950's f8f6f4. A lane holds 32 of K: in one run, or at 8 bits in two, half of K apart.
void lay_out_small_floats(const Shape& shape, MatrixStep& step) {
  constexpr int block_depth = 32;
  const auto place_of = [&](const MatrixOperand& operand, int k) {
    const int run = bits_of(operand.element) == 8 ? block_depth / 2 : block_depth;
    const int span = run * max_lanes / shape.size;
    return place(k / span * run + k % run, k % span / run * shape.size);
  };
  step.a.planes = step.b.planes = block_depth;
  for (int first = 0; first < shape.depth; first += block_depth) {
    MatrixBlock& block = step.blocks.emplace_back();
    for (int k = first; k < first + block_depth; ++k) {
      block.a_columns.push_back(place_of(step.a, k));
      block.b_rows.push_back(place_of(step.b, k));
    }
    for (int row = 0; row < shape.size; ++row) {
      block.c_rows.push_back(mfma_sum_row(shape, 0, row));
    }
  }
}

// v_mfma_scale is two words that give the scales, and then an f8f6f4. The decoder moves on to that.
std::array<MatrixScale, 2> take_scales(Decoder& decoder) {
  std::array<MatrixScale, 2> scales;
  for (int side = 0; side < 2; ++side) {
    const Operand source = decoder.source(decoder.bits(32 + 9 * side, 9), Type::f32);
    const auto byte = static_cast<int>(decoder.bits(11 + side, 1) + 2 * decoder.bits(59 + side, 1));
    // A constant gives its exponent.
    scales[side] = {source, source.bank == Bank::constant ? 23 : 8 * byte};
  }
  const bool is_vop3p = decoder.bits(87, 9) == decoder.bits(23, 9);
  const std::string_view name = mnemonic(decoder.target, Encoding::vop3p, decoder.bits(80, 7));
  if (!is_vop3p || !name.ends_with("f8f6f4") || decoder.has_literal) {
    stop("{} is not followed by a matrix instruction that takes scales", decoder.name);
  }
  decoder.words = {decoder.words[2], decoder.words[3]};
  decoder.word_count = 4;
  decoder.name = name;
  return scales;
}

void lay_out_wmma(const Decoder& decoder, const Shape& shape, MatrixStep& step) {
  const bool is_gfx11 = decoder.target.generation == 11;
  const int groups = decoder.lanes / 16;
  // On gfx11 every 16 lanes hold all of A and B.
  const int run = is_gfx11 ? shape.depth
                           : std::max(shape.depth / groups,
                                      (shape.is_sparse ? 64 : 32) / bits_of(step.a.element));
  step.a.planes = step.b.planes = run;
  if (shape.sums == "i32") {
    step.saturates = decoder.bit(15);
  } else if (decoder.bits(61, 3) != 0 || decoder.bits(8, 3) != 0) {
    stop("{} with neg is not simulated", decoder.name);
  }
  if (is_gfx11 && bits_of(step.c.element) == 16) {
    step.c.used_half = decoder.bits(13, 1);
  }
  MatrixBlock& block = step.blocks.emplace_back();
  for (int k = 0; k < shape.depth; ++k) {
    block.a_columns.push_back(place(k % run, k / run * 16));
  }
  block.b_rows = block.a_columns;
  // One sparse A fills only half of 64 lanes, while its B fills all.
  if (shape.is_sparse && run * groups > shape.depth) {
    step.b.planes = run / 2;
    for (int k = 0; k < shape.depth; ++k) {
      block.b_rows[k] = place(k % 8, k / 16 * 16 + k / 8 % 2 * 32);
    }
  }
  for (int row = 0; row < shape.size; ++row) {
    const int late_group = row / 8 + (groups == 4 ? row / 4 % 2 * 2 : 0);
    block.c_rows.push_back(is_gfx11 ? place(row / groups, row % groups * 16)
                                    : place(row % step.c.planes, late_group * 16));
  }
}

int register_count(const MatrixOperand& operand) {
  return operand.planes * (operand.used_half < 0 ? bits_of(operand.element) : 32) / 32;
}

// The index register has room for the bits of several instructions.
void make_sparse(Decoder& decoder, MatrixStep& step) {
  // gfx950's own, twice as deep, order A and B differently.
  if (decoder.is_gfx9() && register_count(step.b) > 4) {
    stop("the instruction {} is not simulated", decoder.name);
  }
  step.a.planes /= 2;
  const uint32_t mfma_set = decoder.bits(8, 2) == 0 ? decoder.bits(11, 4) : 0;
  const uint32_t set = decoder.is_gfx9() ? mfma_set : decoder.bits(11, 2);
  step.first_index_bit = static_cast<int>(set) * 2 * step.a.planes % 32;
  step.sparse_index = decoder.vector_source(decoder.bits(50, 8), 1);
}

void bind_registers(Decoder& decoder, MatrixStep& step) {
  const auto number = [&](int first, int bank_bit) {
    return decoder.bits(first, 8) +
           (decoder.is_gfx9() && decoder.bit(bank_bit) ? reg::accumulators : 0);
  };
  step.a.registers = decoder.vector_source(number(32, 59), register_count(step.a));
  step.b.registers = decoder.vector_source(number(41, 60), register_count(step.b));
  step.result = decoder.vector_result(number(0, 15), register_count(step.c));
  if (step.sparse_index || decoder.bit(58)) {
    step.c.registers =
        decoder.vector_source(number(step.sparse_index ? 0 : 50, 15), step.result.words);
  } else {
    step.c.registers =
        decoder.source(decoder.bits(50, 8), step.c.element == Element::f64 ? Type::f64 : Type::f32);
  }
  if (!step.c.registers.is_vector() && bits_of(step.c.element) == 16 &&
      step.c.registers.value != 0) {
    stop("{} with a constant other than 0 is not simulated", decoder.name);
  }
}

}  // namespace

Decoded decode_matrix(Decoder& decoder) {
  const bool is_mfma = decoder.name_has("mfma");
  if (!is_mfma && !decoder.name_has("wmma")) {
    return nullptr;
  }
  decoder.unit = Unit::matrix;
  MatrixStep step;
  if (decoder.name_has("ld_scale")) {
    step.scales = take_scales(decoder);
  }
  const Chip chip = decoder.target.chip;
  const Shape shape = parse_shape(decoder.name, chip);
  const auto [a_name, b_name] = input_names(decoder, shape.inputs);
  step.a.element = element_named(a_name, chip, decoder.bit(61));
  step.b.element = element_named(b_name, chip, decoder.bit(62));
  step.c.element = element_named(shape.sums, chip);
  step.c.planes = shape.size * shape.size * shape.blocks / decoder.lanes;
  if (shape.inputs == "f8f6f4") {
    lay_out_small_floats(shape, step);
  } else if (is_mfma) {
    lay_out_mfma(decoder, shape, step);
  } else {
    lay_out_wmma(decoder, shape, step);
  }
  if (shape.is_sparse) {
    make_sparse(decoder, step);
  }
  bind_registers(decoder, step);
  return make_matrix_step(std::move(step));
}

}  // namespace tw::sim
