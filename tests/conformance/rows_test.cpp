// The row ops against their definitions, on every device.
#include "conformance/targets.h"
#include "core/error.h"
#include "tune/row_trial.h"
#include "tune/timing.h"

namespace tw::test {
namespace {

using tune::Angles;
using tune::Layout;
using tune::RowCase;
using tune::RowTrial;
using tune::Sizes;

const std::vector<std::string> norms = {"rms_norm", "layer_norm", "rms_norm_backward",
                                        "layer_norm_backward"};

class RowConformance : public TargetTest {
 protected:
  static void run(const RowTrial& trial) {
    const tw_context on_target = context();
    tune::require_ok(trial.call()(&on_target));
    tune::require_ok(tw_synchronize(&on_target));
  }

  static void expect_right(RowCase problem) {
    problem.dtype = dtype();
    SCOPED_TRACE(problem.label());
    RowTrial trial(device(), problem);
    run(trial);
    const tune::Verdict verdict = trial.check(400);
    EXPECT_TRUE(verdict.passed()) << verdict.failure << "\n  kernel: " << tw_last_kernel();
  }

  static void expect_each_op_right(RowCase problem) {
    for (const std::string& op : tune::row_op_names()) {
      problem.op = op;
      expect_right(problem);
    }
  }

  static DType other_dtype() { return dtype() == DType::f32 ? DType::bf16 : DType::f32; }
};

// From part of a warp to a block with the row in its registers, and on to rows that do not fit.
TEST_P(RowConformance, AnyWidth) {
  for (const int64_t width : {1, 40, 111, 300, 1536, 4099, 8200}) {
    expect_each_op_right({.op = "", .shape = {1, 3, width}});
  }
  for (const char* op : {"layer_norm", "softmax", "gate", "cross_entropy"}) {
    expect_right({.op = op, .shape = {2, 40'000}});
  }
}

TEST_P(RowConformance, OneElement) {
  expect_each_op_right({.op = "", .shape = {1, 1, 1}});
}

TEST_P(RowConformance, NoRowsOrNoColumns) {
  expect_each_op_right({.op = "", .shape = {2, 0, 16}, .bias = true, .modulation = {2, 1, 16}});
  expect_each_op_right({.op = "", .shape = {2, 3, 0}});
}

TEST_P(RowConformance, AnyLayout) {
  for (const Layout& layout : {unaligned, Layout{.transposed = true, .reversed = 5},
                               Layout{.interleaved = true, .padding = 8, .repeated = 8}}) {
    expect_each_op_right({.op = "", .shape = {2, 3, 5, 72}, .layout = layout});
  }
  expect_right({.op = "rms_norm_backward",
                .shape = {2, 3, 2, 2, 3, 2, 2, 9},
                .layout = {.step = 2, .reversed = 0x54}});
}

TEST_P(RowConformance, InPlace) {
  expect_each_op_right({.op = "", .shape = {2, 7, 520}, .in_place = true, .residual = true});
}

TEST_P(RowConformance, MixedTypes) {
  expect_each_op_right({.op = "",
                        .shape = {2, 5, 136},
                        .vector_dtype = other_dtype(),
                        .out_dtype = other_dtype(),
                        .cache = true});
}

TEST_P(RowConformance, EachFormOfNorm) {
  for (const std::string& op : norms) {
    expect_right({.op = op, .shape = {5, 200}, .weight = false, .statistics = true});
    for (const Sizes& modulation : {Sizes{3, 1, 200}, Sizes{3, 37, 200}, Sizes{200}}) {
      expect_right({.op = op,
                    .shape = {3, 37, 200},
                    .bias = true,
                    .weight_offset = 1,
                    .residual = true,
                    .modulation = modulation});
    }
  }
}

TEST_P(RowConformance, EachActivation) {
  for (const tw_activation activation :
       {TW_ACTIVATION_NONE, TW_ACTIVATION_RELU, TW_ACTIVATION_GELU, TW_ACTIVATION_GELU_TANH}) {
    expect_right({.op = "gate", .shape = {3, 128}, .activation = activation});
    expect_right({.op = "gate_backward", .shape = {3, 128}, .activation = activation});
  }
}

TEST_P(RowConformance, EachFormOfRope) {
  for (const bool interleaved : {false, true}) {
    RowCase problem = {.op = "rope", .shape = {2, 3, 5, 128}, .key_heads = 2};
    problem.interleaved = interleaved;
    for (const int64_t position : {-7, 1'000'000, 2'000'000'000}) {
      problem.first_position = position;
      expect_right(problem);
    }
    problem.first_position = 9;
    problem.in_place = problem.head_norm = problem.cache = true;
    problem.pairs = 40;
    problem.angles = Angles::table_by_position;
    expect_right(problem);
    problem.inverse = true;
    problem.pairs = 23;
    problem.angles = Angles::table;
    expect_right(problem);
  }
}

// A CPU stores such an output past its cache, in the rows that start a cache line.
TEST_P(RowConformance, HugeOutput) {
  expect_right({.op = "gate", .shape = {(16 << 10) / info(dtype()).size, 1032}});
}

// Enough rows for many strips of column sums, in a graph on a side stream.
TEST_P(RowConformance, ManyRowsGiveTheSameBitsInAReplay) {
  const tune::Stream stream(device());
  const tw_context side = stream.context(GetParam().kernel());
  const int64_t rows = device().kind == TW_CUDA ? 9001 : 301;
  for (const std::string& op : tune::row_op_names()) {
    const RowCase problem = {.op = op, .shape = {1, rows, 384}, .dtype = dtype(), .bias = true};
    RowTrial trial(device(), problem);
    run(trial);
    const tune::Verdict verdict = trial.check(40);
    EXPECT_TRUE(verdict.passed()) << op << ": " << verdict.failure;
    const RowTrial again(device(), problem);
    tune::record(side, [&] { tune::require_ok(again.call()(&side)); })();
    EXPECT_TRUE(again.repeats(trial)) << op;
  }
}

INSTANTIATE_TEST_SUITE_P(, RowConformance,
                         testing::ValuesIn(all_targets({DType::f32, DType::f16, DType::bf16})),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tw::test
