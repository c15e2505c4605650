// Looking up rows of packed weights.
#include "api/refusal.h"
#include "conformance/linear_suite.h"
#include "tune/linear_oracle.h"

namespace tw::test {
namespace {

class Lookup {
 public:
  static constexpr int64_t n = 37;

  Lookup(const LinearTarget& target, const std::vector<int32_t>& rows, int64_t blocks,
         DType dtype = DType::f32, const Layout& layout = {})
      : target_(target),
        type_(weight_type_named(target.weights)),
        rows_(rows),
        weights_(type_, n, blocks * type_.block_size, {.deviation = 0.02}, 1),
        ids_(target.device, DType::i32, tune::Sizes{std::ssize(rows)}, unaligned),
        out_(target.device, dtype, tune::Sizes{std::ssize(rows), blocks * type_.block_size},
             layout) {
    std::ranges::copy(rows, static_cast<int32_t*>(ids_.on_host().data));
    ids_.upload();
    out_.upload();
  }

  // The status of the call, or else of waiting for it.
  [[nodiscard]] tw_status run() const {
    const tune::Stream stream(target_.device);
    const tw_context context = stream.context(target_.kernel());
    const tune::Weights packed = weights_.pack(context);
    const tw_tensor ids = ids_.on_device();
    const tw_tensor out = out_.on_device();
    const tw_status status = tw_embedding(&context, packed.get(), &ids, &out);
    return status == TW_OK ? tw_synchronize(&context) : status;
  }

  // What is wrong with the output, if anything. The row of a bad id is to hold zeros.
  std::string failure() {
    // A scale, an offset and their sum are each rounded, and the first two may exceed the peak.
    const double rounding = target_.is_gpu() && type_.block_size > 1 ? 5 * 0x1p-11 : 0;
    std::vector<std::vector<double>> values;
    std::vector<std::vector<double>> peaks;
    for (const int32_t row : rows_) {
      const bool is_bad = row < 0 || row >= n;
      const std::vector<float> decoded = weights_.decoded_row(is_bad ? 0 : row);
      values.emplace_back(decoded.size());
      std::copy_n(decoded.begin(), is_bad ? 0 : decoded.size(), values.back().begin());
      peaks.push_back(tune::block_peaks(values.back(), 32));
    }
    out_.download();
    const tune::Oracle oracle = [&](const reference::Index& index) {
      return tune::Expected{values[index[1]][index[0]], rounding * peaks[index[1]][index[0]]};
    };
    return tune::check_output(out_, oracle, INT32_MAX).failure;
  }

  [[nodiscard]] bool is_untouched() const { return out_.matches_device(); }

 private:
  LinearTarget target_;
  const WeightType& type_;
  std::vector<int32_t> rows_;
  tune::RandomWeights weights_;
  tune::Operand ids_;
  tune::Operand out_;
};

TEST_P(LinearTypes, EmbeddingGivesTheStoredWeights) {
  for (const int64_t blocks : {1, is_quantized() ? 5 : 333}) {
    Lookup lookup(GetParam(), {36, 0, 17, 17, 5, 32, 15, 16}, blocks);
    ASSERT_EQ(lookup.run(), TW_OK) << tw_last_error();
    EXPECT_EQ(lookup.failure(), "") << blocks << " blocks";
  }
}

TEST_P(LinearSteps, EmbeddingIntoAnyTypeAndLayout) {
  for (const DType dtype : float_types) {
    for (const Layout& layout : {unaligned, Layout{.transposed = true, .reversed = tune::rows}}) {
      Lookup lookup(GetParam(), {3, 36, 1}, 3, dtype, layout);
      ASSERT_EQ(lookup.run(), TW_OK) << tw_last_error();
      EXPECT_EQ(lookup.failure(), "") << info(dtype).name;
    }
  }
}

TEST_P(LinearSteps, EmbeddingOfNoIds) {
  const Lookup lookup(GetParam(), {}, 1);
  EXPECT_EQ(lookup.run(), TW_OK) << tw_last_error();
  EXPECT_TRUE(lookup.is_untouched());
}

TEST_P(LinearSteps, EmbeddingReportsABadId) {
  for (const int32_t id : {-1, 37, INT32_MAX}) {
    Lookup lookup(GetParam(), {4, id, 9}, 2);
    EXPECT_TRUE(refused(lookup.run(), TW_ERROR_ARGUMENT, "ids"));
    if (GetParam().is_gpu()) {
      EXPECT_EQ(lookup.failure(), "");
    } else {
      EXPECT_TRUE(lookup.is_untouched());
    }
  }
}

}  // namespace
}  // namespace tw::test
