// Attention's C functions: what they refuse, and what they take. Results are the conformance
// suite's.
#include <gtest/gtest.h>

#include "api/refusal.h"
#include "core/device.h"
#include "tune/attention_trial.h"

namespace tw::test {
namespace {

using tune::AttentionCase;
using tune::KeyStore;
using tune::Sizes;

constexpr tw_device missing_gpu = {TW_CUDA, 9999};

// q is [2, 4, 5, 8], k [2, 2, 20, 8] and v [2, 2, 20, 6].
AttentionCase dense() {
  return {.batch = 2,
          .heads = 4,
          .key_heads = 2,
          .queries = 5,
          .keys = 20,
          .head_size = 8,
          .value_size = 6,
          .backward = true,
          .d_lse = true,
          .mask = tune::Mask{},
          .block_mask = tune::BlockMask{16, 16, 1},
          .alibi = Sizes{4},
          .device_seed = true};
}

AttentionCase with_store(KeyStore store) {
  AttentionCase problem = dense();
  problem.query_lengths = store == KeyStore::packed ? Sizes{5, 3} : Sizes{};
  problem.store = store;
  problem.key_lengths = {20, 7};
  problem.append = store == KeyStore::paged;
  return problem;
}

// A valid call for each test to spoil.
class AttentionArguments : public testing::Test {
 protected:
  AttentionArguments() { start(dense()); }

  void start(const AttentionCase& problem) {
    trial_.emplace(cpu_device, problem);
    call_.emplace(trial().call());
  }

  tune::AttentionTrial& trial() { return trial_.value(); }
  tw_attention_args& args() { return call_.value().args; }
  tw_attention_backward_args& backward() { return call_.value().backward; }
  tw_tensor& tensor(const char* name) { return call_.value()[name]; }

  void reshape(const char* name, const Sizes& shape) {
    tensor(name) = dense_tensor(tensor(name).data, DType{tensor(name).dtype}, cpu_device, shape);
  }

  // These also check that nothing was written, and make the call valid again.
  void expect_refusal(tw_status found, std::string_view cause, tw_status status) {
    EXPECT_TRUE(refused(found, status, cause));
    EXPECT_TRUE(trial().matches_device()) << cause;
    call_.emplace(trial().call());
  }
  void expect_refused(std::string_view cause, tw_status status = TW_ERROR_ARGUMENT) {
    expect_refusal(tw_attention(nullptr, &args()), cause, status);
  }
  void expect_backward_refused(std::string_view cause, tw_status status = TW_ERROR_ARGUMENT) {
    expect_refusal(tw_attention_backward(nullptr, &backward()), cause, status);
  }

 private:
  std::optional<tune::AttentionTrial> trial_;
  std::optional<tune::AttentionCall> call_;
};

TEST_F(AttentionArguments, TheUnspoiltCallsAreTakenEvenWithNoContext) {
  ASSERT_EQ(tw_attention(nullptr, &args()), TW_OK) << tw_last_error();
  ASSERT_EQ(tw_attention_backward(nullptr, &backward()), TW_OK) << tw_last_error();
  EXPECT_EQ(trial().check().failure, "");
}

TEST_F(AttentionArguments, NullPointersAndStructSizes) {
  expect_refusal(tw_attention(nullptr, nullptr), "args is null", TW_ERROR_ARGUMENT);
  args().q = nullptr;
  expect_refused("q is null");
  args().v = nullptr;
  expect_refused("v is null");
  args().out = nullptr;
  expect_refused("out is null");
  args().struct_size = 8;
  expect_refused("args.struct_size is 8");
  args().struct_size = 8;
  expect_backward_refused("forward.struct_size is 8");
  backward().forward = nullptr;
  expect_backward_refused("forward is null");
  backward().d_k = nullptr;
  expect_backward_refused("d_k is null");
  args().lse = nullptr;
  expect_backward_refused("lse is null");
}

TEST_F(AttentionArguments, ShapesOfTheOperands) {
  reshape("q", {4, 5, 8});
  expect_refused("q has shape [4, 5, 8]; expected four axes");
  reshape("q", {1, 1, 1, 257});
  expect_refused("expected a head size of 1 to 256");
  reshape("v", {2, 2, 20, 0});
  expect_refused("v has shape [2, 2, 20, 0]; expected a head size of 1 to 256");
  reshape("k", {2, 2, 20, 7});
  expect_refused("q has shape [2, 4, 5, 8] and k has shape [2, 2, 20, 7]; expected the same head");
  for (const int64_t heads : {0, 3}) {
    reshape("k", {2, heads, 10, 8});
    expect_refused("expected q's heads to be a multiple of k's");
  }
  reshape("v", {2, 2, 19, 6});
  expect_refused("expected them to differ only in the head size");
  reshape("q", {1, 4, 5, 8});
  expect_refused("k has shape [2, 2, 20, 8]; expected a first axis of 1");
}

TEST_F(AttentionArguments, ShapesOfTheRest) {
  reshape("out", {2, 4, 5, 5});
  expect_refused("out has shape [2, 4, 5, 5]; expected [2, 4, 5, 6]");
  reshape("lse", {2, 4, 5, 1});
  expect_refused("lse has shape [2, 4, 5, 1]; expected [2, 4, 5]");
  reshape("mask", {5, 19});
  expect_refused(
      "mask has shape [5, 19]; expected one that broadcasts to the scores', [2, 4, 5, 20]");
  reshape("block_mask", {1, 3});
  expect_refused(
      "block_mask has shape [1, 3]; expected one that broadcasts to the blocks', [2, 4, 1, 2]");
  reshape("alibi_slopes", {2});
  expect_refused("alibi_slopes has shape [2]");
  reshape("device_seed", {1});
  expect_refused("device_seed has shape [1]; expected [2]");
  for (const char* name : {"d_out", "d_lse", "d_q", "d_k", "d_v"}) {
    tensor(name).shape[2] = 1;
    expect_backward_refused(std::string(name) + " has shape");
  }
}

TEST_F(AttentionArguments, SizesPastTheLimit) {
  tensor("q").shape[2] = TW_MAX_ATTENTION_SIZE + 1;
  tensor("q").strides[2] = 0;
  expect_refused("expected no size above 500000000");
  tensor("q").shape[0] = TW_MAX_ATTENTION_SIZE;
  tensor("q").strides[0] = 0;
  expect_refused("expected at most 500000000 heads in all");
  start(with_store(KeyStore::paged));
  tensor("page_table").shape[1] = TW_MAX_ATTENTION_SIZE;
  tensor("page_table").strides[1] = 0;
  expect_refused("for pages of 16; expected at most 500000000 keys");
}

TEST_F(AttentionArguments, EveryTensorHasItsTypeAndDevice) {
  for (const KeyStore store : {KeyStore::packed, KeyStore::paged}) {
    start(with_store(store));
    for (const auto& [name, operand] : trial().operands) {
      const bool is_gradient = name.starts_with("d_");
      const auto call = [&] {
        const tw_context context = tw_default_context(cpu_device);
        return is_gradient ? tw_attention_backward(&context, &backward())
                           : tw_attention(&context, &args());
      };
      if (!is_gradient || store == KeyStore::packed) {
        const std::string text(name);
        tensor(text.c_str()).dtype = TW_I8;
        expect_refusal(call(), text + " has type i8", TW_ERROR_TYPE);
        tensor(text.c_str()).device = missing_gpu;
        expect_refusal(call(), text + " is on cuda:9999", TW_ERROR_ARGUMENT);
      }
    }
  }
  tensor("k").dtype = TW_F16;
  expect_refused("q has type f32 and k has type f16; expected the same", TW_ERROR_TYPE);
}

TEST_F(AttentionArguments, NumbersOutOfRange) {
  args().scale = 1e39;
  expect_refused("scale is 1e+39");
  for (const double cap : {-1.0, 1e-60, 1e60, double{NAN}}) {
    args().soft_cap = cap;
    expect_refused("soft_cap is");
  }
  for (const double chance : {-0.1, 1.0, 1 - 1e-12, double{NAN}}) {
    args().dropout = chance;
    expect_refused("dropout is");
  }
  for (const int32_t size : {0, 8, 100, 131072}) {
    args().block_columns = size;
    expect_refused("expected a power of two from 16 to 65536");
  }
  args().window_left = -2;
  expect_refused("window_left is -2");
  args().window_right = -2;
  expect_refused("window_right is -2");
  args().sink_tokens = -1;
  expect_refused("sink_tokens is -1");
  args().alignment = 2;
  expect_refused("alignment is 2");
  args().precision = 2;
  expect_refused("precision is 2");
}

TEST_F(AttentionArguments, PackedSequences) {
  args().max_queries = 5;
  expect_refused("max_queries is given without query_starts");
  args().max_keys = 20;
  expect_refused("max_keys is given without key_starts");
  start(with_store(KeyStore::packed));
  args().key_lengths = args().key_starts;
  expect_refused("both key_starts and key_lengths are given");
  reshape("query_starts", {0});
  expect_refused("query_starts has shape [0]; expected [B + 1]");
  reshape("key_starts", {2});
  expect_refused("key_starts has shape [2]; expected [3]");
  reshape("q", {2, 4, 7, 8});
  expect_refused("expected a first axis of 1 for packed sequences");
  args().max_keys = -1;
  expect_refused("max_keys is -1");
}

TEST_F(AttentionArguments, Caches) {
  start(with_store(KeyStore::paged));
  args().key_lengths = nullptr;
  expect_refused("page_table is given without key_lengths");
  args().key_lengths = args().page_table = nullptr;
  expect_refused("new_k is given without key_lengths");
  args().new_v = nullptr;
  expect_refused("new_k is given without new_v");
  args().new_k = nullptr;
  expect_refused("new_v is given without new_k");
  reshape("key_lengths", {1});
  expect_refused("key_lengths has shape [1]; expected [2]");
  reshape("page_table", {4});
  expect_refused("page_table has shape [4]; expected [2, P]");
  reshape("new_v", {2, 2, 4, 6});
  expect_refused("new_v has shape [2, 2, 4, 6]; expected [2, 2, 5, 6]");
  tensor("k").shape[2] = tensor("v").shape[2] = 0;
  expect_refused("expected pages of at least one key");
}

TEST_F(AttentionArguments, FormsWithNoBackwardPass) {
  args().precision = TW_PRECISION_8BIT;
  expect_backward_refused("attention with 8-bit precision has no backward pass");
  start(with_store(KeyStore::paged));
  expect_backward_refused("a page_table");
  args().page_table = nullptr;
  expect_backward_refused("new_k and new_v");
}

TEST_F(AttentionArguments, OutputsThatOverlap) {
  tensor("out").data = tensor("q").data;
  expect_refused("out overlaps q");
  tensor("lse").data = tensor("out").data;
  expect_refused("out overlaps lse");
  tensor("mask").data = tensor("lse").data;
  expect_refused("lse overlaps mask");
  tensor("out").strides[1] = 0;
  expect_refused("out overlaps itself");
  tensor("d_q").data = tensor("out").data;
  expect_backward_refused("d_q overlaps out");
  tensor("d_v").data = tensor("d_k").data;
  expect_backward_refused("d_k overlaps d_v");
}

TEST_F(AttentionArguments, TheCacheIsAnOutputOnlyWhenAppending) {
  start(with_store(KeyStore::paged));
  tensor("v").data = tensor("k").data;
  expect_refused("k overlaps v");
  tensor("new_k").data = tensor("k").data;
  expect_refused("k overlaps new_k");
  tensor("k").strides[1] = 0;
  expect_refused("k overlaps itself");
  tensor("v").data = tensor("k").data;
  args().new_k = args().new_v = nullptr;
  EXPECT_EQ(tw_attention(nullptr, &args()), TW_OK) << tw_last_error();
}

TEST_F(AttentionArguments, GradientsMayBePartsOfOneArray) {
  start({.batch = 2, .heads = 3, .queries = 5, .keys = 5, .head_size = 8, .backward = true});
  std::vector<float> fused(2 * 5 * 3 * 3 * 8);  // [B, S, 3, H, D]
  float* part = fused.data();
  for (const char* name : {"d_q", "d_k", "d_v"}) {
    tensor(name) = {part, TW_F32, cpu_device, 4, {2, 3, 5, 8}, {360, 8, 72, 1}};
    part += 24;
  }
  ASSERT_EQ(tw_attention(nullptr, &args()), TW_OK) << tw_last_error();
  EXPECT_EQ(tw_attention_backward(nullptr, &backward()), TW_OK) << tw_last_error();
}

TEST_F(AttentionArguments, OutputsAreDescribed) {
  tw_tensor out = {};
  tw_tensor lse = {};
  tensor("q").dtype = TW_BF16;
  args().out = nullptr;
  ASSERT_EQ(tw_attention_output(&args(), &out, &lse), TW_OK) << tw_last_error();
  EXPECT_EQ(out.dtype, TW_BF16);
  EXPECT_EQ(Sizes(out.shape, out.shape + out.rank), Sizes({2, 4, 5, 6}));
  EXPECT_EQ(lse.dtype, TW_F32);
  EXPECT_EQ(Sizes(lse.strides, lse.strides + lse.rank), Sizes({20, 5, 1}));
  EXPECT_EQ(tw_attention_output(&args(), &out, nullptr), TW_OK);
  reshape("v", {20, 6});
  expect_refusal(tw_attention_output(&args(), &out, &lse), "v has shape", TW_ERROR_ARGUMENT);
}

TEST_F(AttentionArguments, Merging) {
  const tune::AttentionTrial other(cpu_device, dense());
  tune::AttentionCall b = other.call();
  const auto expect_merge_refused = [&](const tw_tensor* out, const tw_tensor* lse,
                                        std::string_view cause,
                                        tw_status status = TW_ERROR_ARGUMENT) {
    const tw_attention_merge_args merge = {sizeof merge, args().out, args().lse, &b["out"],
                                           &b["lse"],    out,        lse};
    expect_refusal(tw_attention_merge(nullptr, &merge), cause, status);
  };
  expect_merge_refused(nullptr, nullptr, "out is null");
  expect_merge_refused(args().q, nullptr, "out has shape [2, 4, 5, 8]; expected [2, 4, 5, 6]");
  expect_merge_refused(args().mask, nullptr, "out has type bool", TW_ERROR_TYPE);
  expect_merge_refused(&b["out"], nullptr, "out overlaps out_b");
  expect_merge_refused(args().out, &b["lse"], "lse overlaps lse_b");
  tw_tensor shifted = tensor("out");
  shifted.data = static_cast<float*>(shifted.data) + 1;
  expect_merge_refused(&shifted, nullptr, "out overlaps out_a");
  tensor("lse").dtype = TW_F16;
  expect_merge_refused(args().out, nullptr, "lse_a has type f16; expected f32", TW_ERROR_TYPE);
}

}  // namespace
}  // namespace tw::test
