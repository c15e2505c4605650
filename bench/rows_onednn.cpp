// Times the CPU's row ops beside oneDNN's and beside the bandwidth of memory, in alternating
// replays on operands that have left the cache. Our results are checked first.
#include <fmt/format.h>

#include <cstdio>
#include <cstring>
#include <map>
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
      // Long enough for memcpy to store past the cache.
      constexpr int64_t share = 32 << 20;
      cpu::parallel_for(bytes / share, cpu::workers_for(bytes),
                        [=](int64_t index, int /*worker*/) { work(start + share * index, share); });
    };
  }

  cpu::Memory memory_ = cpu::allocate_memory(bytes);
};

// oneDNN's way to do an op: primitives, and the names of the tensors that each takes.
class Peer {
 public:
  Peer(const tune::RowCase& problem, const tune::RowTrial& trial) : trial_(&trial) {
    using enum dnnl::algorithm;
    using enum dnnl::normalization_flags;
    const auto type =
        problem.dtype == DType::f32 ? memory::data_type::f32 : memory::data_type::bf16;
    const memory::desc rows(problem.shape, type, memory::format_tag::ab);
    const auto inference = dnnl::prop_kind::forward_inference;
    const bool may_fail = true;
    if (problem.op == "rms_norm" || problem.op == "layer_norm") {
      const auto flags = use_scale | (problem.bias ? use_shift : rms_norm);
      add(dnnl::layer_normalization_forward::primitive_desc(engine_, inference, rows, rows, 1e-5F,
                                                            flags, {}, may_fail),
          {{DNNL_ARG_SRC, "x"}});
      // Only weights in f32 keep it from its reference loop, so it gets some of its own.
      const memory ones({{problem.shape.back()}, memory::data_type::f32, memory::format_tag::a},
                        engine_);
      std::fill_n(static_cast<float*>(ones.get_data_handle()), problem.shape.back(), 1);
      weights_[DNNL_ARG_SCALE] = ones;
      if (problem.bias) {
        weights_[DNNL_ARG_SHIFT] = ones;
      }
    } else if (problem.op == "softmax") {
      add(dnnl::softmax_forward::primitive_desc(engine_, inference, softmax_accurate, rows, rows, 1,
                                                {}, may_fail),
          {{DNNL_ARG_SRC, "x"}});
    } else if (problem.op == "gate") {
      // With the product as a post-op, oneDNN takes its reference loop.
      add(dnnl::eltwise_forward::primitive_desc(engine_, inference, eltwise_swish, rows, rows, 1.0F,
                                                {}, may_fail),
          {{DNNL_ARG_SRC, "gate"}});
      add(dnnl::binary::primitive_desc(engine_, binary_mul, rows, rows, rows, {}, may_fail),
          {{DNNL_ARG_SRC_0, "out"}, {DNNL_ARG_SRC_1, "up"}});
    }
  }

  // False if oneDNN lacks the op, or this type on this CPU.
  [[nodiscard]] bool exists() const { return !steps_.empty() && !is_partial_; }

  void operator()(int copy) const {
    for (const Step& step : steps_) {
      std::unordered_map<int, memory> operands = weights_;
      for (const auto& [role, name] : step.names) {
        operands[role] = memory(step.plan.query_md(dnnl::query::exec_arg_md, role), engine_,
                                trial_->tensor(name, copy).data);
      }
      step.primitive.execute(stream_, operands);
    }
  }

 private:
  struct Step {
    dnnl::primitive_desc plan;
    dnnl::primitive primitive;
    std::map<int, const char*> names;
  };

  void add(const dnnl::primitive_desc& plan, std::map<int, const char*> names) {
    names[DNNL_ARG_DST] = "out";
    is_partial_ = is_partial_ || !plan;
    if (plan) {
      steps_.push_back({plan, dnnl::primitive(plan), std::move(names)});
    }
  }

  const tune::RowTrial* trial_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  std::vector<Step> steps_;
  std::unordered_map<int, memory> weights_;
  bool is_partial_ = false;
};

// Returns whether our result was right.
bool measure(const tune::RowCase& problem, const Ceiling& ceiling) {
  const tune::Stream stream(cpu_device);
  const tw_context context = stream.context(nullptr);
  const double size = tune::element_count(problem.shape) * info(problem.dtype).size;
  // Stores past the cache evict nothing, so only the first input is counted.
  const int copies = tune::copies_for_cold_cache(cpu_device, size);
  tune::RowTrial trial(cpu_device, problem, copies);
  std::vector<tune::Call> calls = ceiling.calls();
  calls.emplace_back([&](int copy) { tune::require_ok(trial.call(copy)(&context)); });
  calls.back()(0);
  if (const tune::Verdict verdict = trial.check(16); !verdict.passed()) {
    fmt::print("{} FAILED: {}\n", problem.label(), verdict.failure);
    return false;
  }
  if (const Peer peer(problem, trial); peer.exists()) {
    calls.emplace_back(peer);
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
  std::fflush(stdout);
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
