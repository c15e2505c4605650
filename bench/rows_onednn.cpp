// Times the CPU's row ops beside oneDNN's and beside the bandwidth of memory, in alternating
// replays on operands that have left the cache. Our results are checked first.
#include <fmt/format.h>

#include <cstring>
#include <oneapi/dnnl/dnnl.hpp>

#include "core/device.h"
#include "core/error.h"
#include "core/text.h"
#include "cpu/memory.h"
#include "cpu/threads.h"
#include "tune/row_trial.h"
#include "tune/timing.h"

namespace tw::bench {
namespace {

using dnnl::memory;

// The faster of the C library's ways to copy memory and to read it, on all threads.
class Ceiling {
 public:
  static constexpr int64_t bytes = 256 << 20;

  Ceiling() { std::memset(memory_.get(), 1, bytes); }

  [[nodiscard]] std::vector<tune::Call> calls() const {
    const auto copy = [](std::byte* share, int64_t size) {
      std::memcpy(share + size / 2, share, size / 2);
    };
    const auto read = [](std::byte* share, int64_t size) {
      const void* volatile found = std::memchr(share, 0, size);
      static_cast<void>(found);
    };
    return {shared_out(copy), shared_out(read)};
  }

 private:
  [[nodiscard]] tune::Call shared_out(void (*work)(std::byte*, int64_t)) const {
    return [work, start = memory_.get()](int /*copy*/) {
      const int workers = cpu::workers_for(bytes);
      cpu::parallel_for(workers, workers, [=](int64_t index, int /*worker*/) {
        work(start + bytes / workers * index, bytes / workers);
      });
    };
  }

  cpu::Memory memory_ = cpu::allocate_memory(bytes);
};

// Empty if oneDNN has no such op, or not for this type on this CPU.
tune::Call peer_of(const tune::RowCase& problem, const tune::RowTrial& trial) {
  using enum dnnl::normalization_flags;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const auto type = problem.dtype == DType::f32 ? memory::data_type::f32 : memory::data_type::bf16;
  const memory::desc rows(problem.shape, type, memory::format_tag::ab);
  const memory::desc vector({problem.shape.back()}, type, memory::format_tag::a);
  const auto inference = dnnl::prop_kind::forward_inference;
  std::vector<std::tuple<int, const char*, memory::desc>> arguments = {
      {DNNL_ARG_SRC, problem.op == "gate" ? "gate" : "x", rows}, {DNNL_ARG_DST, "out", rows}};
  dnnl::primitive_desc plan;
  if (problem.op == "rms_norm" || problem.op == "layer_norm") {
    plan = dnnl::layer_normalization_forward::primitive_desc(
        engine, inference, rows, rows, type, 1e-5F,
        use_scale | (problem.bias ? use_shift : rms_norm), {}, /*allow_empty=*/true);
    arguments.emplace_back(DNNL_ARG_SCALE, "weight", vector);
    if (problem.bias) {
      arguments.emplace_back(DNNL_ARG_SHIFT, "bias", vector);
    }
  } else if (problem.op == "softmax") {
    plan = dnnl::softmax_forward::primitive_desc(
        engine, inference, dnnl::algorithm::softmax_accurate, rows, rows, 1, {}, true);
  } else if (problem.op == "gate") {
    dnnl::post_ops product;
    product.append_binary(dnnl::algorithm::binary_mul, rows);
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(product);
    plan = dnnl::eltwise_forward::primitive_desc(engine, inference, dnnl::algorithm::eltwise_swish,
                                                 rows, rows, 1.0F, attributes, true);
    arguments.emplace_back(DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, "up", rows);
  }
  if (!plan) {
    return {};
  }
  return [=, &trial, op = dnnl::primitive(plan), stream = dnnl::stream(engine)](int copy) {
    std::unordered_map<int, memory> operands;
    for (const auto& [role, name, form] : arguments) {
      operands[role] = memory(form, engine, trial.tensor(name, copy).data);
    }
    op.execute(stream, operands);
  };
}

// Returns whether our result was right.
bool measure(const tune::RowCase& problem, const Ceiling& ceiling) {
  const tune::Stream stream(cpu_device);
  const tw_context context = stream.context(nullptr);
  const double size = tune::element_count(problem.shape) * info(problem.dtype).size;
  const int copies = tune::copies_for_cold_cache(cpu_device, 2 * size);
  tune::RowTrial trial(cpu_device, problem, copies);
  std::vector<tune::Call> calls = ceiling.calls();
  calls.emplace_back([&](int copy) { tune::require_ok(trial.call(copy)(&context)); });
  calls.back()(0);
  if (const tune::Verdict verdict = trial.check(16); !verdict.passed()) {
    fmt::print("{} FAILED: {}\n", problem.label(), verdict.failure);
    return false;
  }
  if (tune::Call peer = peer_of(problem, trial)) {
    calls.push_back(std::move(peer));
  }
  const std::vector<double> seconds = tune::time_calls(context, calls, copies);
  const double most = Ceiling::bytes / std::min(seconds[0], seconds[1]);
  const double ours = trial.bytes() / seconds[2];
  fmt::print("{:<36}{:7.1f}{:8.1f}{:6.0f}%", problem.label(), ours / 1e9, most / 1e9,
             100 * ours / most);
  if (seconds.size() > 3) {
    fmt::print("{:8.1f}{:9.2f}", trial.bytes() / seconds[3] / 1e9, seconds[3] / seconds[2]);
  }
  fmt::print("\n");
  return true;
}

// The arguments are ops, types, and ROWS COLUMNS.
bool run(std::span<char*> arguments) {
  std::vector<std::string> ops;
  std::vector<DType> dtypes;
  tune::Sizes shape;
  for (const std::string word : arguments) {
    if (const auto size = parse_integer(word)) {
      shape.push_back(*size);
    } else if (word == "f32" || word == "bf16") {
      dtypes.push_back(parse_dtype(word));
    } else {
      ops.push_back(word);
    }
  }
  shape = shape.empty() ? tune::Sizes{4096, 4096} : shape;
  if (shape.size() != 2 || std::min(shape[0], shape[1]) < 1) {
    fail(TW_ERROR_ARGUMENT, "expected [OP...] [f32] [bf16] [ROWS COLUMNS]");
  }
  ops = ops.empty() ? std::vector<std::string>{"rms_norm", "layer_norm", "softmax", "gate", "adamw"}
                    : ops;
  const Ceiling ceiling;
  fmt::print("{:<36}{:>7}{:>8}{:>7}{:>8}{:>9}\n", "GB/s", "ours", "memory", "share", "oneDNN",
             "speed-up");
  bool is_right = true;
  for (const DType dtype : dtypes.empty() ? std::vector{DType::bf16, DType::f32} : dtypes) {
    for (const std::string& op : ops) {
      const tune::RowCase problem = {.op = op,
                                     .shape = shape,
                                     .dtype = dtype,
                                     .bias = op.starts_with("layer"),
                                     .ignores = false};
      is_right = measure(problem, ceiling) && is_right;
    }
  }
  return is_right;
}

}  // namespace
}  // namespace tw::bench

int main(int argc, char** argv) {
  try {
    return tw::bench::run({argv + 1, argv + argc}) ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
