// Products with unpacked blocks, on every device and kernel family.
#include "tilewright/block_linear.h"

#include <cmath>

#include "api/refusal.h"
#include "conformance/targets.h"
#include "reference/elements.h"
#include "tune/random_weights.h"

namespace tw::test {
namespace {

using tune::Operand;

class BlockLinear : public TargetTest {
 protected:
  static constexpr int64_t m = 3;
  static constexpr int64_t n = 37;

  static void check(const char* name, int64_t blocks_in_row) {
    SCOPED_TRACE(name);
    const WeightType& type = weight_type_named(name);
    const int64_t k = blocks_in_row * type.block_size;
    tune::RandomWeights weights(type, n, k, {.deviation = 0.1}, 1);
    const std::array shape = {n, type.bytes_of(k)};
    const tune::Buffer stored = tune::allocate(device(), n * shape[1]);
    tune::copy_now(device(), stored.get(), weights.row(0).data(), n * shape[1]);
    Operand x(device(), dtype(), std::array{m, k}, {.transposed = true, .offset = 1});
    Operand out(device(), DType::f32, std::array{m, n}, {.step = 2, .padding = 1});
    x.fill(tune::Values::normal, 2);
    x.upload();
    out.upload();

    const tw_tensor blocks = tw_dense_tensor(stored.get(), TW_U8, device(), 2, shape.data());
    const tw_tensor x_view = x.on_device();
    const tw_tensor out_view = out.on_device();
    const tw_block_linear_args args = {sizeof args, &x_view, name, &blocks, &out_view};
    const tw_context where = context();
    ASSERT_EQ(tw_block_linear(&where, &args), TW_OK) << tw_last_error();
    out.download();
    EXPECT_TRUE(out.gaps_hold_poison());
    for (int64_t column = 0; column < n; ++column) {
      check_column(x.on_host(), weights.decoded_row(column), out.on_host(), column);
    }
  }

  static void check_column(const tw_tensor& x, const std::vector<float>& weights,
                           const tw_tensor& out, int64_t column) {
    for (int64_t row = 0; row < m; ++row) {
      double sum = 0;
      double size = 0;
      for (int64_t i = 0; i < std::ssize(weights); ++i) {
        const double product = weights[i] * reference::load(x, {i, row});
        sum += product;
        size += std::abs(product);
      }
      ASSERT_NEAR(reference::load(out, {column, row}), sum, 0x1p-22 * size);
    }
  }
};

TEST_P(BlockLinear, TheTypesThatAreDecodedInRegisters) {
  check("q4_0", 1);
  check("q8_0", 67);
}

TEST_P(BlockLinear, TheOtherTypes) {
  for (const char* name : {"q4_1", "q5_0", "q5_1", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl",
                           "iq4_xs", "mxfp4"}) {
    check(name, 3);
  }
}

INSTANTIATE_TEST_SUITE_P(, BlockLinear, testing::ValuesIn(all_targets({DType::f16})),
                         testing::PrintToStringParamName());

TEST(BlockLinearArguments, AreChecked) {
  std::array<float, 33> numbers = {};
  alignas(2) std::array<char, 19> bytes = {};
  const auto row = [](void* data, tw_dtype dtype, int64_t size) {
    return tw_dense_tensor(data, dtype, {TW_CPU, 0}, 2, std::array<int64_t, 2>{1, size}.data());
  };
  const auto call = [&](int64_t k, const char* type, char* first) {
    const std::array views = {row(numbers.data(), TW_F32, k), row(first, TW_U8, 18),
                              row(&numbers.back(), TW_F32, 1)};
    const auto& [x, blocks, out] = views;
    const tw_block_linear_args args = {sizeof args, &x, type, &blocks, &out};
    return tw_block_linear(nullptr, &args);
  };
  EXPECT_EQ(call(32, "q4_0", bytes.data()), TW_OK);
  EXPECT_TRUE(refused(call(31, "q4_0", bytes.data()), TW_ERROR_ARGUMENT, "k is 31"));
  EXPECT_TRUE(refused(call(32, "q8_0", bytes.data()), TW_ERROR_ARGUMENT, "blocks has shape"));
  EXPECT_TRUE(refused(call(32, "q4_0", &bytes[1]), TW_ERROR_ARGUMENT, "even address"));
  EXPECT_TRUE(refused(call(32, "f16", bytes.data()), TW_ERROR_TYPE, "a quantised one"));
}

}  // namespace
}  // namespace tw::test
