// tilewright bench attention [B H S D]
#include <optional>

#include "bench.h"
#include "core/device.h"
#include "tune/attention_measurement.h"
#include "tune/timing.h"

namespace tw::cli {
namespace {

using tune::AttentionCase;

struct Options : BenchOptions {
  std::vector<int64_t> sizes;
  std::optional<int64_t> keys;
  std::optional<int64_t> key_heads;
  std::optional<double> blocks;
  std::string dtype = "bf16";
  std::string precision = "full";
  bool causal = false;
  bool backward = false;
};

AttentionCase square(const tune::Sizes& sizes) {
  return {.batch = sizes[0],
          .heads = sizes[1],
          .queries = sizes[2],
          .keys = sizes[2],
          .head_size = sizes[3]};
}

// Without sizes: an encoder, a prompt and one generated token, sized for the device.
std::vector<AttentionCase> cases_to_run(const Options& options, tw_device device) {
  if (!options.sizes.empty()) {
    return {square(options.sizes)};
  }
  const bool is_cpu = device == cpu_device;
  AttentionCase prompt =
      square(is_cpu ? tune::Sizes{1, 8, 2048, 64} : tune::Sizes{2, 16, 8192, 128});
  prompt.causal = true;
  return {square({is_cpu ? 2 : 32, 12, 577, 64}),
          prompt,
          {.heads = 32, .key_heads = 8, .keys = is_cpu ? 4096 : 32768, .head_size = 128}};
}

AttentionCase with_options(AttentionCase problem, const Options& options) {
  problem.dtype = parse_dtype(options.dtype);
  problem.keys = options.keys.value_or(problem.keys);
  problem.key_heads = options.key_heads ? options.key_heads : problem.key_heads;
  problem.causal = problem.causal || options.causal;
  problem.backward = options.backward;
  problem.lse = options.backward;
  problem.eight_bit = options.precision == "8bit";
  if (options.blocks) {
    if (std::isnan(*options.blocks)) {
      throw CLI::ValidationError("--blocks", "expected a fraction from 0 to 1");
    }
    problem.block_mask = tune::BlockMask{.kept = *options.blocks};
  }
  return problem;
}

void run(const Options& options) {
  const tw_device device = options.device();
  const tune::TimedStream stream(device);
  const tw_context context = stream.context(options.kernel.c_str());
  Report report(options, "attention", "type and sizes", 42);
  for (const AttentionCase& problem : cases_to_run(options, device)) {
    report.add(tune::measure_attention(context, with_options(problem, options), options.cold));
  }
  report.finish();
}

}  // namespace

void add_bench_attention(CLI::App& bench) {
  CLI::App* op = bench.add_subcommand("attention", "out[B, H, S, D] = softmax(q @ k.T) @ v");
  const auto options = std::make_shared<Options>();
  const CLI::Range size_range(int64_t{1}, int64_t{TW_MAX_ATTENTION_SIZE}, "");
  op->add_option("sizes", options->sizes, "B H S D; without them, a small table is run")
      ->expected(4)
      ->check(size_range);
  op->add_option("--keys", options->keys, "This many keys, and not S")->check(size_range);
  op->add_option("--key-heads", options->key_heads, "This many heads of k and v, and not H")
      ->check(size_range);
  op->add_option("--dtype", options->dtype, "f32, f16 or bf16 (the default)");
  op->add_flag("--causal", options->causal, "Hide the keys after each query");
  op->add_flag("--backward", options->backward, "Time the backward pass");
  op->add_option("--precision", options->precision, "full (the default) or 8bit")
      ->transform(CLI::IsMember({"full", "8bit"}, CLI::ignore_case).description(""));
  op->add_option("--blocks", options->blocks, "Keep this fraction of the 128 x 128 blocks")
      ->check(CLI::Range(0.0, 1.0, ""));
  options->add_to(*op);
  op->callback([options] { run(*options); });
}

}  // namespace tw::cli
