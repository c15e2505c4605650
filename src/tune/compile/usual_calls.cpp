#include "tune/compile/usual_calls.h"

#include <algorithm>
#include <array>
#include <deque>

#include "core/dtype.h"
#include "core/weight_type.h"
#include "tilewright/quantize_rows.h"
#include "tune/row_trial.h"

namespace tw::tune {
namespace {

// Tensors with nothing in them, which last as long as this does.
class Blanks {
 public:
  explicit Blanks(tw_device device) : device_(device) {}

  tw_tensor* dense(DType dtype, const Sizes& shape) {
    const auto bytes = static_cast<size_t>(element_count(shape)) * info(dtype).size;
    void* data = buffers_.emplace_back(allocate(device_, bytes)).get();
    return &views_.emplace_back(tw_dense_tensor(data, static_cast<int32_t>(dtype), device_,
                                                static_cast<int32_t>(shape.size()), shape.data()));
  }

  tw_tensor* matrix(DType dtype, int64_t height, int64_t width, bool is_transposed = false) {
    tw_tensor* view = dense(dtype, {height, width});
    if (is_transposed) {
      view->strides[0] = 1;
      view->strides[1] = height;
    }
    return view;
  }

  // For what an op's _output function has described.
  tw_tensor* like(const tw_tensor& view) {
    return dense(DType{view.dtype}, {view.shape, view.shape + view.rank});
  }

 private:
  tw_device device_;
  std::vector<Buffer> buffers_;
  std::deque<tw_tensor> views_;
};

// A is row-major, and B either way. Odd sizes bring in the copies of unaligned operands.
void gemm(tw_device device, const std::string& type) {
  constexpr std::array sizes = {1, 16, 63, 64, 128, 256, 512, 1024, 2048, 4096, 16384};
  const DType dtype = parse_dtype(type);
  for (const bool transposes_b : {true, false}) {
    for (const int m : sizes) {
      for (const int n : sizes) {
        for (const int k : sizes) {
          Blanks blanks(device);
          tw_matmul_args args = tw_default_matmul_args(
              blanks.matrix(dtype, m, k), blanks.matrix(dtype, k, n, transposes_b), nullptr);
          tw_tensor out = {};
          require_ok(tw_matmul_output(&args, &out));
          args.out = blanks.like(out);
          require_ok(tw_matmul(nullptr, &args));
        }
      }
    }
  }
}

constexpr std::array head_sizes = {64, 128, 256};

// Windows and causal masks are no part of a kernel.
tw_attention_args attention_args(Blanks& blanks, const std::string& type, int batch, int queries,
                                 int keys, int head_size) {
  const auto heads = [&](int count, int length) {
    return blanks.dense(parse_dtype(type), {batch, count, length, head_size});
  };
  tw_attention_args args = tw_default_attention_args(heads(32, queries), heads(8, keys),
                                                     heads(8, keys), heads(32, queries));
  args.lse = blanks.dense(DType::f32, {batch, 32, queries});
  return args;
}

// Prompts and single queries, with the keys whole and split; and single queries against a cache.
void attention(tw_device device, const std::string& type) {
  for (const int head_size : head_sizes) {
    Blanks blanks(device);
    for (const auto& [batch, queries, keys] :
         {std::tuple{8, 4096, 4096}, {1, 32, 32768}, {8, 1, 32}, {1, 1, 32768}}) {
      tw_attention_args args = attention_args(blanks, type, batch, queries, keys, head_size);
      require_ok(tw_attention(nullptr, &args));
      if (queries == 1) {
        args.key_lengths = blanks.dense(DType::i32, {batch});
      } else {
        args.precision = TW_PRECISION_8BIT;
      }
      require_ok(tw_attention(nullptr, &args));
    }
  }
}

void attention_backward(tw_device device, const std::string& type) {
  for (const int head_size : head_sizes) {
    Blanks blanks(device);
    const tw_attention_args forward = attention_args(blanks, type, 8, 4096, 4096, head_size);
    const tw_attention_backward_args args = {.struct_size = sizeof(args),
                                             .forward = &forward,
                                             .d_out = blanks.like(*forward.out),
                                             .d_lse = nullptr,
                                             .d_q = blanks.like(*forward.q),
                                             .d_k = blanks.like(*forward.k),
                                             .d_v = blanks.like(*forward.v)};
    require_ok(tw_attention_backward(nullptr, &args));
  }
}

// The kernel for one row is compiled for K, so other layers need make_model_calls.
void linear(tw_device device, const std::string& type) {
  constexpr int size = 4096;
  const std::vector<char> row(weight_type_named(type).bytes_of(size));
  const std::vector<const void*> all_rows(size, row.data());
  const tw_pack_weights_args stored = {sizeof(stored), type.c_str(), size,
                                       size,           nullptr,      all_rows.data()};
  const tw_context context = tw_default_context(device);
  tw_weights* weights = nullptr;
  require_ok(tw_pack_weights(&context, &stored, &weights));
  const std::unique_ptr<tw_weights, void (*)(tw_weights*)> owner(weights, tw_weights_free);
  for (const int m : {1, 16, 2048}) {
    Blanks blanks(device);
    const tw_linear_args args = tw_default_linear_args(blanks.matrix(DType::f16, m, size), weights,
                                                       blanks.matrix(DType::f16, m, size));
    require_ok(tw_linear(nullptr, &args));
    require_ok(tw_embedding(nullptr, weights, blanks.dense(DType::i32, {m}), args.out));
  }
}

void block_linear(tw_device device, const std::string& type) {
  constexpr int size = 4096;
  Blanks blanks(device);
  const tw_block_linear_args args = {
      .struct_size = sizeof(args),
      .x = blanks.matrix(DType::f16, 1, size),
      .type = type.c_str(),
      .blocks = blanks.matrix(DType::u8, size, weight_type_named(type).bytes_of(size)),
      .out = blanks.matrix(DType::f16, 1, size)};
  require_ok(tw_block_linear(nullptr, &args));
}

// A 3 x 3 layer, a pointwise one and a depthwise one, channels first and last.
void conv_layers(bool is_backward, tw_device device, const std::string& type) {
  constexpr int channels = 256;
  constexpr int side = 56;
  for (const auto& [taps, groups] : {std::pair{3, 1}, {1, 1}, {3, channels}}) {
    for (const bool is_channels_last : {false, true}) {
      Blanks blanks(device);
      const auto tensor = [&](const Sizes& shape) {
        tw_tensor* view = blanks.dense(parse_dtype(type), shape);
        if (is_channels_last) {
          std::ranges::copy(Sizes{1, shape[3] * shape[1], shape[1]}, view->strides + 1);
        }
        return view;
      };
      const Sizes x = {32, channels, side, side};
      const Sizes weight = {channels, channels / groups, taps, taps};
      tw_conv_args args = tw_default_conv_args(tensor(x), tensor(weight), tensor(x));
      args.groups = groups;
      std::ranges::fill(args.padding_before, taps / 2);
      std::ranges::fill(args.padding_after, taps / 2);
      tw_conv_backward_args backward = tw_default_conv_backward_args(&args, args.out);
      backward.d_x = tensor(x);
      backward.d_weight = tensor(weight);
      require_ok(is_backward ? tw_conv_backward(nullptr, &backward) : tw_conv(nullptr, &args));
    }
  }
}

// FP8 and int8 with a scale for each row, FP8 in groups, and MX.
void quantize_rows(tw_device device, const std::string& type) {
  using enum DType;
  constexpr int width = 4096;
  for (const auto& [out, scales, group] :
       {std::tuple{e4m3, f32, 0}, {i8, f32, 0}, {e4m3, f32, 128}, {e4m3, e8m0, 32}}) {
    for (const int count : {1, 4096}) {
      Blanks blanks(device);
      tw_quantize_rows_args args = tw_default_quantize_rows_args(
          blanks.matrix(parse_dtype(type), count, width), blanks.matrix(out, count, width),
          blanks.matrix(scales, count, group == 0 ? 1 : width / group));
      args.group = group;
      require_ok(tw_quantize_rows(nullptr, &args));
    }
  }
}

void sample(tw_device device, const std::string& type) {
  Blanks blanks(device);
  tw_sample_args args = tw_default_sample_args(blanks.matrix(parse_dtype(type), 1, 32768),
                                               blanks.dense(DType::i32, {1}));
  for (const tw_sampling& sampling : {tw_sampling{0, 0, 1, 0}, {1, 0, 1, 0}, {1, 40, 0.9, 0}}) {
    args.sampling = sampling;
    require_ok(tw_sample(nullptr, &args));
  }
}

// One row, and enough to fill any GPU.
void rows_of_4096(const std::string& op, tw_device device, const std::string& type) {
  for (const int64_t count : {1, 320}) {
    const RowTrial trial(device,
                         {.op = op,
                          .shape = op == "rope" ? Sizes{32, count, 128} : Sizes{count, 4096},
                          .dtype = parse_dtype(type),
                          .bias = op.starts_with("layer")});
    require_ok(trial.call()(nullptr));
  }
}

std::vector<UsualOp> list_ops() {
  const std::vector<std::string> floats = {"f16", "bf16", "f32"};
  const std::vector<std::string> quantized = {"q4_0",   "q4_1",   "q5_0", "q5_1", "q8_0",
                                              "q2_k",   "q3_k",   "q4_k", "q5_k", "q6_k",
                                              "iq4_nl", "iq4_xs", "mxfp4"};
  std::vector<std::string> weights = quantized;
  weights.insert(weights.end(), floats.begin(), floats.end());
  std::vector<UsualOp> ops = {
      {"gemm", {"f16", "bf16", "f32", "f64", "i8", "e4m3", "e5m2", "e4m3_fnuz", "e5m2_fnuz"}, gemm},
      {"attention", floats, attention},
      {"attention_backward", floats, attention_backward},
      {"linear", weights, linear},
      {"block_linear", quantized, block_linear},
      {"conv", floats, std::bind_front(conv_layers, false)},
      {"conv_backward", floats, std::bind_front(conv_layers, true)},
      {"quantize_rows", floats, quantize_rows},
      {"sample", {"f32"}, sample},
  };
  for (const std::string& name : row_op_names()) {
    ops.push_back({name, floats, std::bind_front(rows_of_4096, name)});
  }
  return ops;
}

}  // namespace

const std::vector<UsualOp>& usual_ops() {
  static const std::vector<UsualOp> ops = list_ops();
  return ops;
}

}  // namespace tw::tune
