// The tilewright command, run as a user runs it.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/device.h"
#include "support/system.h"
#include "tune/resources.h"

namespace tw::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// `arguments` may end in the shell's redirections.
Outcome run(std::string_view arguments, std::string_view environment = "") {
  const std::string program = std::filesystem::path(TW_COMMAND).make_preferred().string();
  return run_in_shell(fmt::format("{} {} \"{}\" {}", environment, TW_EMULATOR, program, arguments));
}

std::string output_of(std::string_view arguments) {
  const Outcome outcome = run(arguments);
  EXPECT_EQ(outcome.status, 0) << arguments;
  return outcome.output;
}

void expect_error(const std::string& arguments, int status, const std::string& cause) {
  const Outcome outcome = run(arguments + " 2>&1 >" + null_device);
  EXPECT_EQ(outcome.status, status) << arguments;
  EXPECT_THAT(outcome.output, HasSubstr(cause));
  EXPECT_EQ(run(arguments + " 2>" + null_device).output, "") << arguments;
}

TEST(Command, VersionAndHelp) {
  EXPECT_EQ(output_of("--version"), fmt::format("tilewright {}\n", tw_version()));
  EXPECT_THAT(output_of("--help"), AllOf(HasSubstr("info"), HasSubstr("bench")));
  EXPECT_THAT(output_of("bench matmul --help"), HasSubstr("--transpose-b"));
}

TEST(Command, InfoListsTheDevices) {
  EXPECT_THAT(output_of("info"), HasSubstr(tune::describe(cpu_device).kernel_families));
  const json info = json::parse(output_of("info --json"));
  EXPECT_EQ(info.at("version"), tw_version());
  EXPECT_EQ(info.at("devices").size(), tune::available_devices().size());
  EXPECT_EQ(info.at("devices").at(0).at("kernel_families"), tune::kernel_families(cpu_device));
  if (tw_device_count(TW_CUDA) == 0) {
    EXPECT_EQ(info.at("absent").at("cuda"), tw_last_error());
    EXPECT_THAT(output_of("info"), HasSubstr(tw_last_error()));
  }
}

TEST(Command, BenchPrintsACheckedRow) {
  EXPECT_THAT(output_of("bench matmul 33 44 55 --device CPU"),
              AllOf(HasSubstr("bf16 33x44x55"), HasSubstr("FLOP/s"), HasSubstr(" ok ")));
}

TEST(Command, BenchWithoutSizesRunsATable) {
  TW_SKIP_LARGE_CASE_IF_EMULATED();
  const json rows = json::parse(output_of("bench matmul --dtype i8 --json"));
  EXPECT_EQ(rows.size(), 3);
  for (const json& row : rows) {
    EXPECT_EQ(row.at("passed"), true);
  }
}

TEST(Command, BenchFollowsEveryOption) {
  const json row =
      json::parse(output_of("bench matmul 3 4 5 --device cpu --kernel portable "
                            "--dtype F16 --out-dtype f32 --batch 2 --transpose-a "
                            "--transpose-b --packed --bias --activation SiLU --cold --json"))
          .at(0);
  const json expected = json::parse(R"({
      "device": "cpu", "dtype": "f16", "out_dtype": "f32", "batch": [2], "m": 3, "n": 4,
      "k": 5, "transpose_a": true, "transpose_b": true, "packed": true, "bias": true,
      "activation": "silu", "cold": true, "passed": true})");
  for (const auto& [key, value] : expected.items()) {
    EXPECT_EQ(row.at(key), value) << key;
  }
  EXPECT_TRUE(row.at("kernel").get<std::string>().starts_with("portable"));
  EXPECT_DOUBLE_EQ(row.at("operations_per_second").get<double>() * row.at("seconds").get<double>(),
                   2.0 * 2 * 3 * 4 * 5);
}

TEST(Command, BenchAttentionFollowsEveryOption) {
  const json row = json::parse(output_of("bench attention 2 4 200 32 --keys 300 --key-heads 2 "
                                         "--causal --backward --blocks 0.5 --dtype F16 "
                                         "--device cpu --kernel portable --json"))
                       .at(0);
  const json expected = json::parse(R"({
      "op": "attention", "device": "cpu", "dtype": "f16", "batch": 2, "heads": 4, "key_heads": 2,
      "queries": 200, "keys": 300, "head_size": 32, "causal": true, "backward": true,
      "blocks": 0.5, "precision": "full", "passed": true})");
  for (const auto& [key, value] : expected.items()) {
    EXPECT_EQ(row.at(key), value) << key;
  }
  EXPECT_TRUE(row.at("kernel").get<std::string>().starts_with("portable"));
  EXPECT_DOUBLE_EQ(row.at("operations_per_second").get<double>() * row.at("seconds").get<double>(),
                   2.5 * 0.5 * 4 * 32 * 2 * 4 * (200 * 300 - 200 * 100));
}

TEST(Command, BenchAttentionWithoutSizesRunsATable) {
  TW_SKIP_LARGE_CASE_IF_EMULATED();
  EXPECT_THAT(output_of("bench attention --precision 8BIT --device cpu"),
              AllOf(HasSubstr("bf16 B1 H8 S2048 D64 causal 8bit"), HasSubstr("H32/8 S1x4096"),
                    HasSubstr(" ok ")));
}

TEST(Command, BenchAttentionRefusesWhatItCannotRun) {
  expect_error("bench attention 1 2 3", 2, "sizes");
  expect_error("bench attention 1 2 3 4 --precision 4bit", 2, "--precision");
  expect_error("bench attention 1 2 3 4 --blocks 1.5", 2, "--blocks");
  expect_error("bench attention 1 2 3 4 --blocks nan", 2, "--blocks");
  expect_error("bench attention 1 2 3 257", 1, "a head size of 1 to 256");
  expect_error("bench attention 1 4 3 4 --key-heads 3", 1, "a multiple of k's");
  expect_error("bench attention 1 2 3 4 --dtype i8", 1, "q has type i8");
  expect_error("bench attention 1 2 3 4 --backward --precision 8bit", 1, "no backward pass");
  expect_error("bench attention 500000000 500000000 500000000 4", 1, "memory");
}

TEST(Command, BenchLinearRunsEachTypeAndShape) {
  const json rows = json::parse(
      output_of("bench linear --type Q4_K,f16 2 64 256 9 128 512 --device cpu --dtype bf16 --norm "
                "RMS --bias --gated --residual --json"));
  ASSERT_EQ(rows.size(), 4);
  const json expected = json::parse(R"({
      "op": "linear", "type": "q4_k", "dtype": "bf16", "m": 9, "n": 128, "k": 512, "norm": "rms",
      "bias": true, "activation": "silu", "gated": true, "residual": true, "passed": true})");
  for (const auto& [key, value] : expected.items()) {
    EXPECT_EQ(rows[1].at(key), value) << key;
  }
  EXPECT_DOUBLE_EQ(
      rows[1].at("bytes_per_second").get<double>() * rows[1].at("seconds").get<double>(),
      128 * 2 * 144);
  EXPECT_THAT(output_of("bench linear --rope 2,32 1 512 512 --device cpu"),
              AllOf(HasSubstr("q4_0 1x512x512 rope"), HasSubstr(" ok ")));
}

TEST(Command, BenchLinearRefusesWhatItCannotRun) {
  expect_error("bench linear 1 32 32 4", 1, "4 sizes");
  expect_error("bench linear 1 32 48", 1, "a multiple of 32");
  expect_error("bench linear 1 32 32 --type q9", 1, "q9");
  expect_error("bench linear 1 32 32 --norm batch", 2, "--norm");
  expect_error("bench linear 1 32 32 --rope 8,64", 1, "1024 columns");
  expect_error("bench linear 1 16000000 16000000", 1, "memory");
}

TEST(Command, AFailedCheckFailsTheCommandAndIsNotTimed) {
  if (std::string_view(TW_WRONG_ERFC).empty()) {
    GTEST_SKIP() << "the check is made to fail by LD_PRELOAD, which needs a native Linux build";
  }
  const std::string arguments = "bench matmul 8 8 8 --device cpu --activation gelu";
  const std::string environment = fmt::format("LD_PRELOAD='{}'", TW_WRONG_ERFC);
  const Outcome table = run(arguments + " 2>&1", environment);
  EXPECT_EQ(table.status, 1);
  EXPECT_THAT(table.output,
              AllOf(HasSubstr("FAILED"), HasSubstr("out[0, 0] is"), Not(HasSubstr("FLOP/s"))));
  const Outcome rows = run(arguments + " --json 2>" + null_device, environment);
  EXPECT_EQ(rows.status, 1);
  EXPECT_EQ(json::parse(rows.output).at(0).at("passed"), false);
}

TEST(Command, BadUsageExitsWithTwo) {
  expect_error("", 2, "Usage");
  expect_error("frobnicate", 2, "frobnicate");
  expect_error("bench", 2, "matmul");
  expect_error("bench fourier", 2, "fourier");
  expect_error("bench matmul 8 8", 2, "sizes");
  expect_error("bench matmul 8 8 0", 2, "range");
  expect_error("bench matmul 8 8 8 --batch x", 2, "--batch");
}

TEST(Command, BadValuesNameTheirCause) {
  expect_error("bench matmul 8 8 8 --dtype f99", 1, "unknown type 'f99'");
  expect_error("bench matmul 8 8 8 --activation step", 1, "unknown activation 'step'");
  expect_error("bench matmul 8 8 8 --device tpu", 1, "unknown device 'tpu'");
  expect_error("bench matmul 8 8 8 --device cpu:1", 1, "cpu:1 does not exist");
  expect_error("bench matmul 8 8 8 --device cpu --kernel fastest", 1, "fastest");
  expect_error("bench matmul 8 8 8 --device cpu --out-dtype i32", 1, "out has type i32");
  expect_error("bench matmul 2000000000 2000000000 8 --device cpu", 1, "memory");
}

}  // namespace
}  // namespace tw::test
