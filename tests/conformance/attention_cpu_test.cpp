// What only the CPU can be asked: other thread counts, and operands at the very edge of a page.
#include <list>

#include "conformance/attention_suite.h"
#include "conformance/page_end.h"

namespace tw::test {
namespace {

class AttentionOnCpu : public AttentionConformance {
 protected:
  void TearDown() override { tw_set_thread_count(0); }
};

INSTANTIATE_TEST_SUITE_P(, AttentionOnCpu, testing::ValuesIn(cpu_targets(attention_types)),
                         testing::PrintToStringParamName());

TEST_P(AttentionOnCpu, NothingIsReadPastAnInputsEnd) {
  for (const int64_t queries : {1, 37}) {
    for (const DType mask_type : {DType::boolean, dtype()}) {
      AttentionTrial trial = make_trial({.queries = queries,
                                         .keys = 75,
                                         .head_size = 41,
                                         .backward = true,
                                         .d_lse = true,
                                         .mask = Mask{mask_type},
                                         .block_mask = BlockMask{16, 16, 1}});
      AttentionCall call = trial.call();
      std::list<AtPageEnd> moved;
      for (const char* name : {"q", "k", "v", "mask", "block_mask", "d_out", "d_lse"}) {
        moved.emplace_back(call[name]);
      }
      run(call);
      expect_right_result(trial);
    }
  }
}

TEST_P(AttentionOnCpu, AnyThreadCount) {
  for (const int32_t count : {1, 3, 16}) {
    ASSERT_EQ(tw_set_thread_count(count), TW_OK);
    expect_right({.queries = 410, .keys = 430, .backward = true, .causal = true});
    expect_right({.heads = 4, .key_heads = 1, .queries = 1, .keys = 2500});
    expect_right(with_backward(ragged(KeyStore::packed)));
  }
}

}  // namespace
}  // namespace tw::test
