#include "gpu/matmul_operand.h"

namespace tw::gpu {
namespace {

// Stands for an operand in the plan of its decoded copy: it has the copy's type, and steps along
// each batch axis on which the values change.
Matrix decoded_form(Matrix lines, const Coding& coding, DType dtype) {
  lines.dtype = dtype;
  for (const Matrix* part : {&coding.scales.values, &coding.zeros, &coding.positions}) {
    lines.outer_stride |= part->outer_stride;
    lines.inner_stride |= part->inner_stride;
  }
  lines.inner_stride |= coding.is_indirect ? 1 : 0;
  return lines;
}

}  // namespace

MatmulOperand::MatmulOperand(Gpu& gpu, ScratchLayout& scratch, const Recipe& recipe,
                             const GeneralMatmul& problem, Side side)
    : gpu_(gpu),
      lines_(side == Side::a ? problem.a : problem.b.transposed()),
      coding_(side == Side::a ? problem.a_coding : problem.b_coding),
      k_(problem.k),
      k_major_(side == Side::a ? recipe.plan.layout.a_k_major : recipe.plan.layout.b_k_major),
      splits_(recipe.plan.layout.summing == GemmSumming::split),
      decode_(side == Side::a ? recipe.decode_a : recipe.decode_b) {
  const select::GemmPlan& plan = recipe.plan;
  const int64_t count = side == Side::a ? plan.m : plan.n;
  const bool needs_copy = side == Side::a ? plan.relays_a() : plan.relays_b();
  if (decode_ != nullptr) {
    decoded_.emplace(decoded_form(lines_, coding_, plan.a_dtype), count,
                     round_up(depth(), coded_run), problem.batch);
    offset_ = scratch.reserve(decoded_->bytes());
  } else if (k_major_) {
    stored_.emplace(gpu, scratch, lines_, count, k_, problem.batch, needs_copy);
  } else {
    stored_.emplace(gpu, scratch, lines_.transposed(), k_, count, problem.batch, needs_copy);
  }
}

Matrix MatmulOperand::readable(tw_stream stream, const Scratch& scratch,
                               const Condition& condition) const {
  if (stored_) {
    const Matrix rows = stored_->readable(stream, scratch);
    return k_major_ ? rows : rows.transposed();
  }
  DecodeArguments arguments = {
      decoded_.value().arguments(scratch.data() + offset_, splits_ ? 3 * coded_run : coded_run),
      coding_, condition};
  arguments.copy.from = lines_;
  arguments.copy.columns = static_cast<int>(k_);
  gpu_.launch(stream,
              {.function = decode_,
               .threads = RelayoutArguments::threads,
               .clusters = arguments.copy.grid.count},
              &arguments);
  return arguments.copy.to;
}

}  // namespace tw::gpu
