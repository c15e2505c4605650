#include "tune/compile/usual_calls.h"

#include <algorithm>
#include <array>

#include "core/dtype.h"
#include "core/weight_type.h"
#include "tilewright/quantize_rows.h"
#include "tune/compile/attention_calls.h"
#include "tune/compile/blanks.h"
#include "tune/compile/gemm_calls.h"
#include "tune/row_trial.h"

namespace tw::tune {
namespace {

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

struct Layer {
  int axes;
  int taps;  // along each of them
  bool is_depthwise = false;
};

void conv_layer(bool is_backward, tw_device device, DType dtype, Layer layer,
                bool is_channels_last) {
  constexpr int channels = 256;
  constexpr std::array sides = {3136, 56, 14};
  Blanks blanks(device);
  const auto tensor = [&](Sizes shape, int side) {
    shape.resize(2 + layer.axes, side);
    tw_tensor* view = blanks.dense(dtype, shape);
    if (is_channels_last) {
      view->strides[1] = 1;
      std::for_each_n(view->strides + 2, layer.axes, [&](int64_t& step) { step *= shape[1]; });
    }
    return view;
  };
  const auto x = [&] { return tensor({32, channels}, sides.at(layer.axes - 1)); };
  const auto weight = [&] {
    return tensor({channels, layer.is_depthwise ? 1 : channels}, layer.taps);
  };
  tw_conv_args args = tw_default_conv_args(x(), weight(), x());
  args.groups = layer.is_depthwise ? channels : 1;
  std::ranges::fill(args.padding_before, layer.taps / 2);
  std::ranges::fill(args.padding_after, layer.taps / 2);
  tw_conv_backward_args backward = tw_default_conv_backward_args(&args, args.out);
  backward.d_x = x();
  backward.d_weight = weight();
  require_ok(is_backward ? tw_conv_backward(nullptr, &backward) : tw_conv(nullptr, &args));
}

void conv_layers(bool is_backward, tw_device device, const std::string& type) {
  for (const Layer layer : {Layer{2, 3}, {2, 1}, {2, 3, true}, {1, 3}, {3, 3}}) {
    for (const bool is_channels_last : {false, true}) {
      conv_layer(is_backward, device, parse_dtype(type), layer, is_channels_last);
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
  std::vector<std::string> quantized;
  for (const char* name : weight_type_names()) {
    if (!weight_type_named(name).block.is_plain()) {
      quantized.emplace_back(name);
    }
  }
  std::vector<std::string> weights = quantized;
  weights.insert(weights.end(), floats.begin(), floats.end());
  std::vector<UsualOp> ops = {
      {"gemm",
       {"f16", "bf16", "f32", "f64", "i8", "e4m3", "e5m2", "e4m3_fnuz", "e5m2_fnuz"},
       call_gemm},
      {"gemm_options", {"bf16", "i8", "e4m3", "e4m3_fnuz"}, call_gemm_options},
      {"attention", floats, call_attention},
      {"attention_backward", floats, call_attention_backward},
      {"attention_options", {"bf16"}, call_attention_options},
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
