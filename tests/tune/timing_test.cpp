// How timings are taken and written. No test here depends on the machine's speed.
#include "tune/timing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "core/device.h"
#include "tune/resources.h"
#include "tune/text.h"

namespace tw::tune {
namespace {

TEST(Timing, ReplaysAlternateAndGoThroughEveryCopy) {
  using std::chrono_literals::operator""ms;
  std::string order;
  const auto noting = [&](char first_letter) {
    return [&order, first_letter](int copy) {
      order += static_cast<char>(first_letter + copy);
      std::this_thread::sleep_for(1ms);  // so that one pass fills a replay
    };
  };
  const std::vector<double> seconds =
      time_calls(tw_default_context(cpu_device), {noting('a'), noting('x')}, 3);
  std::string nine_rounds;
  for (int round = 0; round < 9; ++round) {
    nine_rounds += "abcxyz";
  }
  EXPECT_TRUE(order.ends_with(nine_rounds)) << order;
  ASSERT_EQ(seconds.size(), 2);
  EXPECT_GE(std::ranges::min(seconds), 1e-3);
}

TEST(Timing, ColdCopiesTogetherExceedTheCache) {
  const auto cache = static_cast<double>(describe(cpu_device).cache_bytes);
  EXPECT_GE(copies_for_cold_cache(cpu_device, cache / 10), 20);
  EXPECT_GE(copies_for_cold_cache(cpu_device, cache), 2);
  EXPECT_EQ(copies_for_cold_cache(cpu_device, 10 * cache), 1);
}

TEST(Text, QuantitiesHaveThreeDigits) {
  EXPECT_EQ(quantity_text(16.94e-6, "s"), "16.9 us");
  EXPECT_EQ(quantity_text(999.7e-6, "s"), "1.00 ms");
  EXPECT_EQ(quantity_text(789e12, "FLOP/s"), "789 TFLOP/s");
  EXPECT_EQ(quantity_text(2, "B"), "2.00 B");
  EXPECT_EQ(quantity_text(0, "B"), "0 B");
}

}  // namespace
}  // namespace tw::tune
