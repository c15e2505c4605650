// What attention's conformance tests share.
//
// A GPU compiles a kernel for each type, class of head size and kind of option. So tests are small,
// and the wide spread of options runs in bf16 alone.
#pragma once

#include "conformance/targets.h"
#include "tune/attention_trial.h"

namespace tw::test {

using tune::AttentionCall;
using tune::AttentionCase;
using tune::AttentionTrial;
using tune::BlockMask;
using tune::KeyStore;
using tune::Layout;
using tune::Mask;
using tune::Sizes;

inline const std::vector<DType> attention_types = {DType::f32, DType::f16, DType::bf16};

// [B, S, H, D] in memory.
inline constexpr Layout heads_inside = {.interleaved = true};

// `problem` with all its large tensors in this layout.
AttentionCase laid_out(AttentionCase problem, const Layout& layout);

// `problem` with its backward pass.
AttentionCase with_backward(AttentionCase problem);

// Three sequences with up to 200 keys, of different lengths. Packed keys come with packed queries.
AttentionCase ragged(KeyStore store);

// Runs the call's passes and waits for them.
void run_on(const Target& target, const AttentionCall& call);

// Checks the outputs of a call that has finished, and that its inputs are as they should be.
void expect_right_result_on(const Target& target, AttentionTrial& trial);

void expect_right_on(const Target& target, AttentionTrial& trial);

// In every type.
class AttentionConformance : public TargetTest {
 protected:
  // `problem` in the target's type.
  static AttentionTrial make_trial(AttentionCase problem);

  static void run(const AttentionCall& call) { run_on(GetParam(), call); }
  static void expect_right_result(AttentionTrial& trial) {
    expect_right_result_on(GetParam(), trial);
  }
  static void expect_right(AttentionTrial& trial) { expect_right_on(GetParam(), trial); }
  static void expect_right(const AttentionCase& problem);
};

// In bf16.
class AttentionOptions : public AttentionConformance {};

}  // namespace tw::test
