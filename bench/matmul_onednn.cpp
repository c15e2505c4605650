// The CPU's peer: oneDNN's matmul primitive, made once for each shape.
#include <array>
#include <oneapi/dnnl/dnnl.hpp>

#include "core/device.h"
#include "matmul_peer.h"

namespace tw::bench {
namespace {

using dnnl::memory;

memory::data_type data_type(int32_t dtype) {
  using enum memory::data_type;
  constexpr std::array types = {undef, f32, f16, bf16, s8, s32};  // by tw_dtype
  return types.at(dtype);
}

memory::desc describe(const tw_tensor& matrix) {
  return {{matrix.shape[0], matrix.shape[1]},
          data_type(matrix.dtype),
          memory::dims{matrix.strides[0], matrix.strides[1]}};
}

struct Operands {
  memory a;
  memory b;
  memory out;
};

}  // namespace

PeerLibrary peer_library() {
  PeerLibrary library = {"oneDNN", cpu_device, {DType::f32, DType::bf16, DType::i8}, 3000, {}};
  for (const DType dtype : library.dtypes) {
    for (const int64_t size : {64, 256, 512, 1024, 2048}) {
      library.rows.push_back({{.m = size, .n = size, .k = size, .dtype = dtype}});
    }
    for (const int64_t m : {8, 32}) {
      library.rows.push_back({{.m = m, .n = 4096, .k = 4096, .dtype = dtype}, true});
    }
  }
  return library;
}

std::vector<tune::Peer> make_peers(const tw_context& /*context*/, const tune::MatmulTrial& trial,
                                   int copies) {
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const tune::MatmulCall first = trial.call();
  const memory::desc b = describe(first.b);
  const memory::desc packed_b(b.get_dims(), b.get_data_type(), memory::format_tag::any);
  const dnnl::matmul::primitive_desc plan(engine, describe(first.a),
                                          trial.problem.packed ? packed_b : b, describe(first.out),
                                          {}, /*allow_empty=*/true);
  if (!plan) {
    return {};
  }
  std::vector<Operands> operands;
  for (int copy = 0; copy < copies; ++copy) {
    const tune::MatmulCall call = trial.call(copy);
    memory weights(b, engine, call.b.data);
    if (trial.problem.packed) {
      memory packed(plan.weights_desc(), engine);
      dnnl::reorder(weights, packed).execute(stream, weights, packed);
      weights = packed;
    }
    operands.push_back({memory(plan.src_desc(), engine, call.a.data), weights,
                        memory(plan.dst_desc(), engine, call.out.data)});
  }
  // The C function spares oneDNN the hash map that its C++ wrapper builds for each call.
  const auto run = [engine, stream, operands, matmul = dnnl::matmul(plan)](int copy) {
    const std::array<dnnl_exec_arg_t, 3> args = {{{DNNL_ARG_SRC, operands[copy].a.get()},
                                                  {DNNL_ARG_WEIGHTS, operands[copy].b.get()},
                                                  {DNNL_ARG_DST, operands[copy].out.get()}}};
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(matmul.get(), stream.get(), args.size(), args.data()),
        "oneDNN's matmul failed");
  };
  return {{"oneDNN", run}};
}

}  // namespace tw::bench
