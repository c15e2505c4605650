// Merging attention's partial results.
#include "conformance/attention_suite.h"
#include "reference/attention.h"

namespace tw::test {
namespace {

using reference::Index;
using tune::Operand;

// One result of attention. Its rows see no key, or outweigh the other result's by far, in turns.
struct Partial {
  Partial(tw_device device, DType dtype, const Sizes& shape, const Layout& layout, int period)
      : out(device, dtype, shape, layout), lse(device, DType::f32, Shape(shape).first(3), layout) {
    out.fill(tune::Values::normal, period);
    lse.fill(tune::Values::normal, period + 100);
    for (int64_t row = 0; row < shape[2]; row += period) {
      reference::store(lse.on_host(), {row}, row % (2 * period) == 0 ? -INFINITY : 500);
      for (int64_t column = 0; row % (2 * period) == 0 && column < shape[3]; ++column) {
        reference::store(out.on_host(), {column, row}, 0);
      }
    }
    out.upload();
    lse.upload();
  }

  Operand out;
  Operand lse;
};

// The arguments of a merge point into this.
struct MergeViews {
  std::array<tw_tensor, 6> views;

  [[nodiscard]] tw_attention_merge_args args() const {
    const auto& [out_a, lse_a, out_b, lse_b, out, lse] = views;
    return {sizeof(tw_attention_merge_args), &out_a, &lse_a, &out_b, &lse_b, &out, &lse};
  }
};

void expect_merged(const Partial& a, const Partial& b, Partial& merged, bool has_lse) {
  const MergeViews host = {{a.out.on_host(), a.lse.on_host(), b.out.on_host(), b.lse.on_host()}};
  const auto rounding = [](double lse) { return 8 * tune::f32_rounding * (std::abs(lse) + 2); };
  const tune::Oracle out = [&](const Index& index) {
    const reference::MergedElement element = reference::merged_element(host.args(), index);
    return tune::Expected{element.out, rounding(element.lse) * element.terms_magnitude};
  };
  const tune::Oracle lse = [&](const Index& row) {
    const double value = reference::merged_element(host.args(), {0, row[0], row[1], row[2]}).lse;
    return tune::Expected{value, rounding(value)};
  };
  merged.out.download();
  EXPECT_EQ(tune::check_output(merged.out, out, 20'000).failure, "");
  if (has_lse) {
    merged.lse.download();
    EXPECT_EQ(tune::check_output(merged.lse, lse, 20'000).failure, "") << "in lse";
  }
  EXPECT_TRUE(merged.lse.matches_device());
}

class AttentionMerging : public AttentionConformance {
 protected:
  static void merge(const tw_attention_merge_args& args) {
    const tw_context on_target = context();
    tune::require_ok(tw_attention_merge(&on_target, &args));
    tune::require_ok(tw_synchronize(&on_target));
  }

  // `merged` starts as a copy of `a`, so that it can stand in for it.
  static void expect_right_merge(const Sizes& shape, const Layout& layout, DType b_type,
                                 bool in_place, bool has_lse) {
    const Partial a(device(), dtype(), shape, layout, 2);
    const Partial b(device(), b_type, shape, {}, 3);
    Partial merged(device(), dtype(), shape, layout, 2);
    const Partial& first = in_place ? merged : a;
    const MergeViews views = {{first.out.on_device(), first.lse.on_device(), b.out.on_device(),
                               b.lse.on_device(), merged.out.on_device(), merged.lse.on_device()}};
    tw_attention_merge_args args = views.args();
    args.lse = has_lse ? args.lse : nullptr;
    merge(args);
    expect_merged(a, b, merged, has_lse);
    for (const Operand* input : {&a.out, &a.lse, &b.out, &b.lse}) {
      EXPECT_TRUE(input->matches_device());
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, AttentionMerging, testing::ValuesIn(all_targets(attention_types)),
                         testing::PrintToStringParamName());

TEST_P(AttentionMerging, InPlaceOrNot) {
  for (const bool in_place : {false, true}) {
    for (const int64_t size : {1, 64, 111, 256}) {
      expect_right_merge({2, 3, 37, size}, {}, dtype(), in_place, size != 64);
    }
  }
}

TEST_P(AttentionMerging, OtherLayoutsAndTypes) {
  for (const Layout& layout :
       {heads_inside, unaligned, Layout{.transposed = true, .reversed = 15}}) {
    expect_right_merge({2, 3, 37, 40}, layout, DType::bf16, true, true);
  }
  expect_right_merge({2, 3, 0, 40}, {}, dtype(), false, true);
}

// In f32 alone: narrower halves are rounded once more than the whole may be.
class AttentionInHalves : public AttentionMerging {};

INSTANTIATE_TEST_SUITE_P(, AttentionInHalves, testing::ValuesIn(all_targets({DType::f32})),
                         testing::PrintToStringParamName());

TEST_P(AttentionInHalves, MergeIntoTheWhole) {
  const AttentionCase problem = {.batch = 2, .heads = 2, .queries = 70, .keys = 200};
  AttentionTrial trial = make_trial(problem);
  const AttentionTrial twin = make_trial(problem);
  AttentionCall first = trial.call();
  AttentionCall second = twin.call();
  for (const char* name : {"k", "v"}) {
    first[name].shape[2] = 90;
    second[name].shape[2] = 110;
    second[name].data = static_cast<float*>(second[name].data) + 90 * second[name].strides[2];
  }
  run(first);
  run(second);
  const MergeViews views = {
      {first["out"], first["lse"], second["out"], second["lse"], first["out"], first["lse"]}};
  merge(views.args());
  expect_right_result(trial);
}

}  // namespace
}  // namespace tw::test
