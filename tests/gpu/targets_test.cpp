// Compiles the kernels of `tilewright compile` for every known target, which needs no GPU.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <regex>

#include "core/dtype.h"
#include "core/error.h"
#include "core/whole_file.h"
#include "tune/compile/compile.h"

namespace tw::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Whether it is a main loop on a type for which the target has matrix instructions.
bool needs_matrix_instructions(const gpu::KernelSource& kernel, const select::GpuTarget& target) {
  static const std::regex loop(
      "tw_(gemm|attention_(?:forward|decode|d_[qkv]+))_(hopper|portable)_(\\w+?)(_\\d+x\\d+)?");
  std::smatch parts;
  if (!std::regex_match(kernel.name, parts, loop)) {
    return false;
  }
  // The gradients of the largest f32 heads have no room for a whole step in 64 KiB.
  const bool is_under_a_step = parts[3] == "f32" && parts.str(1).starts_with("attention_d_") &&
                               kernel.type.find(".rows = 8,") != std::string::npos;
  return parts[2] == "hopper" ||
         (target.has_matrix_step(parse_dtype(parts.str(3))) && !is_under_a_step);
}

class EveryTarget : public testing::TestWithParam<std::string> {
 protected:
  // Returns how many kernels were checked for matrix instructions.
  int expect_clean(std::vector<std::string> ops, int sample, const char* kept_in = nullptr) {
    const select::GpuTarget target = tune::parse_target(GetParam()).gpu;
    const fs::path out = kept_in != nullptr ? kept_in : scratch;
    int loops = 0;
    for (const tune::KernelReport& report : tune::compile_kernels(
             {.target = GetParam(), .out = out, .ops = std::move(ops), .sample = sample})) {
      SCOPED_TRACE(report.kernel.source.type);
      EXPECT_EQ(report.figures.spill_bytes, 0);
      EXPECT_EQ(report.figures.warnings, "");
      EXPECT_GT(report.figures.registers, 0);
      if (needs_matrix_instructions(report.kernel.source, target)) {
        EXPECT_GT(report.figures.matrix_instructions, 0);
        ++loops;
      }
    }
    return loops;
  }

  fs::path scratch = fmt::format("{}tilewright-compile-{}", testing::TempDir(), getpid());

 private:
  void SetUp() override {
    try {
      const tune::Compiler compiler(tune::parse_target(GetParam()), scratch, "");
    } catch (const Error& error) {
      ASSERT_EQ(std::getenv("CI"), nullptr) << error.what();
      GTEST_SKIP() << error.what();
    }
  }

  void TearDown() override { fs::remove_all(scratch); }
};

TEST_P(EveryTarget, HasItsMatrixInstructionsAndNoSpill) {
  const bool has_them = tune::parse_target(GetParam()).gpu.has_matrix_step(DType::f16);
  EXPECT_EQ(expect_clean({"gemm", "attention"}, 1), has_them ? 2 : 0);
}

// `make test-targets` runs it, with a folder from which the next run takes what has not changed.
TEST_P(EveryTarget, DISABLED_AllKernelsCompileWithNoSpill) {
  expect_clean({}, 0, std::getenv("TILEWRIGHT_TEST_KERNELS"));
}

class MainTarget : public EveryTarget {};

TEST_P(MainTarget, SomeKernelsOfEveryOpCompileWithNoSpill) {
  EXPECT_GT(expect_clean({}, 1), 0);
  EXPECT_GT(expect_clean({"gemm"}, GetParam() == "sm_90a" ? 16 : 4), 0);
}

std::string target_name(const testing::TestParamInfo<std::string>& tested) {
  return tested.param;
}

INSTANTIATE_TEST_SUITE_P(Compile, EveryTarget, testing::ValuesIn(tune::known_target_names()),
                         target_name);
INSTANTIATE_TEST_SUITE_P(Compile, MainTarget, testing::Values("sm_90a", "gfx1100"), target_name);

class CompilingAgain : public EveryTarget {};

TEST_P(CompilingAgain, RedoesOnlyWhatHasChanged) {
  const auto compile = [&] {
    return tune::compile_kernels(
        {.target = GetParam(), .out = scratch, .ops = {"gate"}, .sample = 1})[0];
  };
  const tune::KernelReport first = compile();
  const fs::path assembly =
      scratch / (first.file + (GetParam().starts_with("sm_") ? ".ptx" : ".s"));
  const std::string text = read_whole_file(assembly);
  const auto long_ago = last_write_time(assembly) - std::chrono::hours(1);
  last_write_time(assembly, long_ago);
  EXPECT_EQ(compile().figures.registers, first.figures.registers);
  EXPECT_TRUE(last_write_time(assembly) == long_ago);

  write_whole_file(assembly, "edited");
  EXPECT_EQ(compile().figures.registers, first.figures.registers);
  EXPECT_EQ(read_whole_file(assembly), text);
}

INSTANTIATE_TEST_SUITE_P(Compile, CompilingAgain, testing::Values("sm_80", "gfx942"), target_name);

TEST(CompileOptions, WhatIsUnknownListsWhatIsKnown) {
  const auto refuses = [](const tune::CompileOptions& options, const char* one, const char* other) {
    EXPECT_THAT([&] { tune::list_kernels(options); },
                ThrowsMessage<Error>(AllOf(HasSubstr(one), HasSubstr(other))));
  };
  refuses({.target = "gfx803"}, "gfx1250", "sm_120");
  refuses({.target = "gfx1100:xnack+"}, "gfx1100:xnack+", "may follow gfx900");
  refuses({.target = "gfx942", .ops = {"gem"}}, "gemm", "softmax");
  refuses({.target = "gfx942", .ops = {"gemm"}, .types = {"q4_0"}}, "q4_0", "bf16");
}

TEST(CompileOptions, Fp8KeepsTheFormThatTheGpuHas) {
  const auto first_loop = [](const char* target, const char* type) {
    for (const auto& report :
         tune::list_kernels({.target = target, .ops = {"GEMM"}, .types = {type}})) {
      if (report.kernel.source.name.starts_with("tw_gemm")) {
        return report.kernel.source.name;
      }
    }
    return std::string();
  };
  EXPECT_THAT(first_loop("GFX942:xnack-", "e4m3_fnuz"), HasSubstr("e4m3_fnuz"));
  EXPECT_THAT(first_loop("gfx942", "e4m3"), HasSubstr("bf16"));
  EXPECT_THAT(first_loop("gfx1201", "e4m3"), HasSubstr("e4m3"));
  EXPECT_THAT(first_loop("gfx1201", "e4m3_fnuz"), HasSubstr("bf16"));
}

}  // namespace
}  // namespace tw::test
