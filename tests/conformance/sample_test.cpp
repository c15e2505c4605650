// Sampling, on every device: each draw is the one that the reference's chances and the shared noise
// give, and many draws follow those chances.
#include "common/sample.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "api/refusal.h"
#include "conformance/default_targets.h"
#include "reference/sample.h"
#include "tune/resources.h"

namespace tw::test {
namespace {

using testing::ElementsAre;
using Tokens = std::vector<int32_t>;

template <class T>
class OnDevice {
 public:
  OnDevice(tw_device device, const std::vector<T>& values, std::vector<int64_t> shape)
      : buffer_(tune::allocate(device, values.size() * sizeof(T))), count_(values.size()) {
    view = tw_dense_tensor(buffer_.get(), std::is_integral_v<T> ? TW_I32 : TW_F32, device,
                           static_cast<int32_t>(shape.size()), shape.data());
    tune::copy_now(device, buffer_.get(), values.data(), count_ * sizeof(T));
  }

  std::vector<T> read() const {
    std::vector<T> values(count_);
    tune::copy_now(view.device, values.data(), buffer_.get(), count_ * sizeof(T));
    return values;
  }

  tw_tensor view = {};

 private:
  tune::Buffer buffer_;
  size_t count_;
};

class SampleConformance : public TargetTest {
 protected:
  // Each row has the same logits.
  static Tokens draw(const std::vector<float>& row, const tw_sampling& sampling, int64_t rows) {
    OnDevice logits(device(), row, {rows, std::ssize(row)});
    logits.view.strides[0] = 0;
    const OnDevice out(device(), Tokens(rows, -1), {rows});
    tw_sample_args args = tw_default_sample_args(&logits.view, &out.view);
    args.sampling = sampling;
    const tw_context call = context();
    tune::require_ok(tw_sample(&call, &args));
    return out.read();
  }

  static void expect_the_reference(const std::vector<float>& row, const tw_sampling& sampling,
                                   int rows = 3) {
    const std::vector<double> chances = reference::token_chances(row, sampling);
    Tokens expected;
    for (int index = 0; index < rows; ++index) {
      const GumbelNoise noise(sampling.seed, index, 0);
      std::vector<double> scores;
      for (int token = 0; const double chance : chances) {
        const double uniform = (noise.bits(token++) + 0.5) * 0x1p-32;
        scores.push_back(chance / -std::log1p(-uniform));
      }
      expected.push_back(static_cast<int32_t>(std::ranges::max_element(scores) - scores.begin()));
    }
    EXPECT_EQ(draw(row, sampling, rows), expected)
        << row.size() << " logits, temperature " << sampling.temperature << ", top_k "
        << sampling.top_k << ", top_p " << sampling.top_p;
  }

  static std::vector<float> normal_logits(size_t count, float mean, float deviation) {
    std::mt19937 random(count);
    std::normal_distribution<float> normal(mean, deviation);
    std::vector<float> logits(count);
    std::ranges::generate(logits, [&] { return normal(random); });
    return logits;
  }
};

constexpr std::array<tw_sampling, 9> settings = {{{0, 0, 1, 0},
                                                  {1, 0, 1, 1},
                                                  {0.7, 1, 1, 2},
                                                  {5, 40, 1, 3},
                                                  {9, 3000, 1, 4},
                                                  {1.5, 0, 0.3, 5},
                                                  {0.8, 40, 0.9, ~uint64_t{0}},
                                                  {1, 0, 0, 7},
                                                  {1e-3, 5, 0.5, 8}}};

TEST_P(SampleConformance, SizesAroundSegmentsAndAWholeVocabulary) {
  for (const size_t size : {1, 2, 111, 512, 513, 5000, 128256}) {
    for (const tw_sampling& sampling : settings) {
      expect_the_reference(normal_logits(size, size % 2 == 0 ? 0 : -30, 3), sampling);
    }
  }
}

TEST_P(SampleConformance, TiesInfinitiesAndNaN) {
  std::vector<float> steps = normal_logits(2000, -1, 0.4F);
  std::ranges::transform(steps, steps.begin(), [](float logit) { return std::round(logit); });
  std::vector<float> masked = normal_logits(1500, 0, 1);
  std::fill_n(masked.begin(), 700, NAN);
  std::fill_n(masked.begin() + 703, 790, -INFINITY);
  for (const tw_sampling& sampling : settings) {
    expect_the_reference(steps, sampling);
    expect_the_reference(masked, sampling);
    expect_the_reference({1, NAN, INFINITY, -3e38F}, sampling);
  }
}

TEST_P(SampleConformance, DrawsFollowTheChances) {
  const std::vector<float> row = {0.5F, -1, 2, 1.5F, -4, 0, 1};
  for (const tw_sampling& sampling : {tw_sampling{0.9, 0, 1, 1}, {2, 5, 0.8, 2}}) {
    const int rows = GetParam().is_gpu() ? 400 : 100000;
    const Tokens tokens = draw(row, sampling, rows);
    for (int token = 0; const double chance : reference::token_chances(row, sampling)) {
      EXPECT_NEAR(std::ranges::count(tokens, token++), rows * chance, 4 * std::sqrt(rows * chance));
    }
  }
}

TEST_P(SampleConformance, AdvancesItsCountersAndKeepsAHistory) {
  const OnDevice logits(device(), std::vector<float>(2 * 5000), {2, 5000});
  const OnDevice out(device(), Tokens(2), {2});
  const OnDevice positions(device(), Tokens{0, 5}, {2});
  const OnDevice lengths(device(), Tokens{1, 9}, {2});
  const OnDevice history(device(), Tokens(6, -1), {2, 3});
  tw_sample_args args = tw_default_sample_args(&logits.view, &out.view);
  args.sampling.temperature = 1;
  args.positions = &positions.view;
  args.lengths = &lengths.view;
  args.history = &history.view;
  const tw_context call = context();
  ASSERT_EQ(tw_sample(&call, &args), TW_OK);
  const Tokens first = out.read();
  ASSERT_EQ(tw_sample(&call, &args), TW_OK);
  const Tokens second = out.read();
  EXPECT_NE(first[0], second[0]);
  EXPECT_THAT(positions.read(), ElementsAre(2, 7));
  EXPECT_THAT(lengths.read(), ElementsAre(3, 11));
  EXPECT_THAT(history.read(), ElementsAre(first[0], second[0], -1, second[1], -1, first[1]));
}

TEST_P(SampleConformance, BadArgumentsAreNamed) {
  const OnDevice logits(device(), std::vector<float>{NAN, -INFINITY}, {1, 2});
  const OnDevice out(device(), Tokens(1), {1});
  const tw_context call = context();
  const auto sample = [&](const tw_sampling& sampling, const tw_tensor& from, const tw_tensor& to) {
    tw_sample_args args = tw_default_sample_args(&from, &to);
    args.sampling = sampling;
    const tw_status status = tw_sample(&call, &args);
    return status == TW_OK ? tw_synchronize(&call) : status;
  };
  for (const auto& [sampling, cause] : {std::pair{tw_sampling{NAN, 0, 1, 0}, "temperature is nan"},
                                        {{1, -1, 1, 0}, "top_k is -1"},
                                        {{1, 0, 1.5, 0}, "top_p is 1.5"},
                                        {{0, 0, 1, 0}, "row 0 are all NaN"},
                                        {{1, 1, 0.5, 0}, "row 0 are all NaN"}}) {
    EXPECT_TRUE(refused(sample(sampling, logits.view, out.view), TW_ERROR_ARGUMENT, cause));
  }
  EXPECT_TRUE(refused(sample({}, out.view, out.view), TW_ERROR_TYPE, "logits"));
  EXPECT_TRUE(refused(sample({}, logits.view, logits.view), TW_ERROR_TYPE, "out"));
}

INSTANTIATE_TEST_SUITE_P(, SampleConformance, testing::ValuesIn(default_targets()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tw::test
