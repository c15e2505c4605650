// tilewright bench matmul [M N K]
#include "bench.h"
#include "core/device.h"
#include "tune/matmul_measurement.h"
#include "tune/text.h"
#include "tune/timing.h"

namespace tw::cli {
namespace {

struct Options : BenchOptions {
  std::vector<int64_t> sizes;
  std::string dtype;
  std::string out_dtype;
  int64_t batch = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  bool packed = false;
  bool bias = false;
  std::string activation = "none";
};

// Without sizes: a square, an odd and a thin product, sized for the device.
std::vector<tune::Sizes> sizes_to_run(const Options& options, tw_device device) {
  if (!options.sizes.empty()) {
    return {options.sizes};
  }
  if (device == cpu_device) {
    return {{1024, 1024, 1024}, {1001, 777, 555}, {8, 4096, 4096}};
  }
  return {{4096, 4096, 4096}, {4097, 4095, 4099}, {16, 4096, 4096}};
}

std::vector<DType> types_to_run(const Options& options) {
  if (!options.dtype.empty()) {
    return {parse_dtype(options.dtype)};
  }
  if (options.sizes.empty()) {
    return {DType::f32, DType::bf16, DType::i8};
  }
  return {DType::bf16};
}

tune::MatmulCase make_case(const Options& options, const tune::Sizes& sizes, DType dtype) {
  tune::MatmulCase problem = {.m = sizes[0],
                              .n = sizes[1],
                              .k = sizes[2],
                              .dtype = dtype,
                              .a = {.transposed = options.transpose_a},
                              .b = {.transposed = options.transpose_b},
                              .packed = options.packed,
                              .activation = tune::parse_activation(options.activation)};
  if (!options.out_dtype.empty()) {
    problem.out_dtype = parse_dtype(options.out_dtype);
  } else if (dtype == DType::i8 && problem.activation > TW_ACTIVATION_RELU) {
    problem.out_dtype = DType::f32;  // an i32 output takes no such activation
  }
  if (options.batch > 1) {
    problem.a_batch = {options.batch};
    problem.b_batch = options.packed ? tune::Sizes{} : problem.a_batch;
  }
  if (options.bias) {
    problem.bias = tune::Addend{{problem.n}};
  }
  return problem;
}

void run(const Options& options) {
  const tw_device device = options.device();
  const tune::TimedStream stream(device);
  const tw_context context = stream.context(options.kernel.c_str());
  Report report(options, "matmul", "type and MxNxK", 30);
  for (const DType dtype : types_to_run(options)) {
    for (const tune::Sizes& sizes : sizes_to_run(options, device)) {
      report.add(tune::measure_matmul(context, make_case(options, sizes, dtype), options.cold));
    }
  }
  report.finish();
}

}  // namespace

void add_bench_matmul(CLI::App& bench) {
  CLI::App* op = bench.add_subcommand("matmul", "out[M, N] = a[M, K] @ b[K, N]");
  const auto options = std::make_shared<Options>();
  const CLI::Range size_range(int64_t{1}, int64_t{TW_MAX_MATMUL_SIZE}, "");
  op->add_option("sizes", options->sizes, "M N K; without them, a small table is run")
      ->expected(3)
      ->check(size_range);
  op->add_option("--dtype", options->dtype,
                 "bf16 (the default), f16, f32, f64, i8, e4m3, e5m2, ...");
  op->add_option("--out-dtype", options->out_dtype,
                 "f32, f16, bf16, i8, e4m3, ... or, for i8, i32");
  op->add_option("--batch", options->batch, "This many products in one call")->check(size_range);
  op->add_flag("--transpose-a", options->transpose_a, "Store a as [K, M]");
  op->add_flag("--transpose-b", options->transpose_b, "Store b as [N, K], as a linear layer does");
  op->add_flag("--packed", options->packed, "Pack b beforehand; a batch then shares it");
  op->add_flag("--bias", options->bias, "Add a bias of [N]");
  op->add_option("--activation", options->activation, "none, relu, gelu, gelu_tanh or silu");
  options->add_to(*op);
  op->callback([options] { run(*options); });
}

}  // namespace tw::cli
