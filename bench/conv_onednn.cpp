// Times convolution on the CPU beside oneDNN's primitives, and checks both.
//
// oneDNN has all its tensors in the layouts that it likes best, and its copies to and from those
// are not timed. Ours are channels first and channels last, and we pack the filters on every call.
#include <map>
#include <oneapi/dnnl/dnnl.hpp>

#include "core/device.h"
#include "core/error.h"
#include "tune/conv_trial.h"
#include "tune/timing.h"

namespace tw::bench {
namespace {

using dnnl::memory;
using tune::ConvRole;
using enum ConvRole;

constexpr double checked_terms = 1e5;

memory::desc describe(const tw_tensor& tensor, bool is_free) {
  const memory::dims shape(tensor.shape, tensor.shape + tensor.rank);
  const auto type = tensor.dtype == TW_F32 ? memory::data_type::f32 : memory::data_type::bf16;
  return is_free ? memory::desc(shape, type, memory::format_tag::any)
                 : memory::desc(shape, type, {tensor.strides, tensor.strides + tensor.rank});
}

dnnl::primitive_desc plan_for(const dnnl::engine& engine, const tune::ConvCase& problem,
                              const tune::ConvCall& call, ConvRole output) {
  constexpr auto direct = dnnl::algorithm::convolution_direct;
  const memory::dims stride(problem.size.size(), problem.stride[0]);
  const memory::dims pad(problem.size.size(), problem.padding[0]);
  const memory::desc source = describe(call[x], true);
  const memory::desc filters = describe(call[weight], true);
  const memory::desc result = describe(call[out], true);
  dnnl::convolution_forward::primitive_desc forward(engine, dnnl::prop_kind::forward, direct,
                                                    source, filters, result, stride, pad, pad);
  if (output == d_x) {
    return dnnl::convolution_backward_data::primitive_desc(engine, direct, source, filters, result,
                                                           stride, pad, pad, forward);
  }
  if (output == d_weight) {
    return dnnl::convolution_backward_weights::primitive_desc(engine, direct, source, filters,
                                                              result, stride, pad, pad, forward);
  }
  return forward;
}

// Leaves the result in the call's own tensor once, and returns the work to time.
tune::Call peer_call(const tune::ConvCase& problem, const tune::ConvCall& call, ConvRole output) {
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const dnnl::primitive_desc plan = plan_for(engine, problem, call, output);
  const auto own = [&](ConvRole role) {
    return memory(describe(call[role], false), engine, call[role].data);
  };
  const std::map<ConvRole, int> keys = {
      {x, DNNL_ARG_SRC},   {weight, DNNL_ARG_WEIGHTS}, {d_out, DNNL_ARG_DIFF_DST},
      {out, DNNL_ARG_DST}, {d_x, DNNL_ARG_DIFF_SRC},   {d_weight, DNNL_ARG_DIFF_WEIGHTS}};
  std::unordered_map<int, memory> arguments;
  for (const auto& [role, key] : keys) {
    if (const memory::desc liked = plan.query_md(dnnl::query::exec_arg_md, key); !liked.is_zero()) {
      memory from = own(role);
      memory& to = arguments[key] = memory(liked, engine);
      dnnl::reorder(from, to).execute(stream, from, to);
    }
  }
  const dnnl::primitive primitive(plan);
  primitive.execute(stream, arguments);
  memory& result = arguments[keys.at(output)];
  memory ours = own(output);
  dnnl::reorder(result, ours).execute(stream, result, ours);
  return [engine, stream, primitive, arguments](int /*copy*/) {
    primitive.execute(stream, arguments);
  };
}

void compare(const tune::ConvCase& problem, ConvRole output) {
  const tw_context context = tw_default_context(cpu_device);
  tune::ConvTrial first(cpu_device, problem);
  tune::ConvTrial last(cpu_device, problem.laid_out({.is_channels_last = true}));
  const auto check = [&](tune::ConvTrial& trial) {
    if (const tune::Verdict verdict = trial.check({output}, checked_terms); !verdict.passed()) {
      fail(TW_ERROR_INTERNAL, "{}: {}", problem.label(), verdict.failure);
    }
    trial.reset();
  };
  std::vector<tune::Call> calls = {peer_call(problem, first.call(), output)};
  check(first);
  for (tune::ConvTrial* trial : {&first, &last}) {
    calls.emplace_back(
        [&, call = trial->call()](int /*copy*/) { tune::require_ok(call.run(context, {output})); });
    calls.back()(0);
    check(*trial);
  }
  const std::vector<double> seconds = tune::time_calls(context, calls, 1);
  fmt::print("{:36}{:10}{:8.0f}{:8.2f}{:8.2f}\n", problem.label(), tune::role_name(output),
             problem.operations() / seconds[0] / 1e9, seconds[0] / seconds[1],
             seconds[0] / seconds[2]);
}

}  // namespace
}  // namespace tw::bench

int main() try {
  using namespace tw::bench;  // NOLINT(google-build-using-namespace)
  fmt::print("oneDNN's GFLOP/s, and our speed-up with the channels first and last\n");
  for (const tw::DType dtype : {tw::DType::f32, tw::DType::bf16}) {
    for (const auto [channels, size] : {std::pair(64, 56), {256, 14}}) {
      for (const ConvRole output : {out, d_x, d_weight}) {
        compare({.batch = 8,
                 .channels = channels,
                 .filters = channels,
                 .size = {size, size},
                 .padding = {1},
                 .dtype = dtype},
                output);
      }
    }
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
