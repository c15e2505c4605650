#include "gpu/attention_kernels.h"

#include "core/dtype.h"
#include "core/format.h"
#include "select/config_text.h"

namespace tw::gpu {
namespace {

std::pair<const char*, const char*> file_and_type(const AttentionConfig& config) {
  if (config.decodes()) {
    return {"decode", "Decode"};
  }
  if (config.eight_bit) {
    return {"forward_8bit", "Forward8Bit"};
  }
  return config.is_forward() ? std::pair{"forward", "Forward"} : std::pair{"backward", "Backward"};
}

}  // namespace

KernelSource attention_kernel(const AttentionConfig& config, DType dtype, DType out_dtype) {
  constexpr std::array pass_names = {"forward", "d_q", "d_kv", "d_k", "d_v"};
  const char* pass = pass_names.at(static_cast<size_t>(config.pass));
  const char* loop = select::loop_name(config.loop);
  const std::string source = fmt::format(
      "AttentionConfig{{.loop = MainLoop::{}, .pass = AttentionPass::{}, .head_size = {}, "
      ".value_size = {}, .rows = {}, .columns = {}, .warps = {}, .stages = {}, "
      ".resident_stages = {}, .ragged = {}, .general = {}, .mask = DType{{{}}}, .eight_bit = {}, "
      ".cluster = {}, .splits_f32 = {}, .is_sliced = {}}}",
      loop, pass, config.head_size, config.value_size, config.rows, config.columns, config.warps,
      config.stages, config.resident_stages, config.ragged, config.general,
      static_cast<int>(config.mask), config.eight_bit, config.cluster, config.splits_f32,
      config.is_sliced);
  const auto [file, type] = file_and_type(config);
  return {fmt::format("tw_attention_{}_{}_{}", config.decodes() ? file : pass, loop,
                      config.eight_bit ? "8bit" : info(dtype).name),
          fmt::format("{}/attention/{}.h", loop, file),
          fmt::format("{}::Attention{}<{}, {}, {}>", loop, type, info(dtype).source_name,
                      info(out_dtype).source_name, source),
          config.decodes()};
}

KernelSource append_kernel(DType dtype) {
  return {"tw_attention_append", "portable/attention/append.h",
          fmt::format("portable::AppendKeys<uint{}_t>", 8 * info(dtype).size)};
}

KernelSource statistics_kernel(DType dtype) {
  return {"tw_attention_statistics", "portable/attention/statistics.h",
          fmt::format("portable::AttentionStatistics<{}>", info(dtype).source_name)};
}

KernelSource key_means_kernel(DType dtype) {
  return {"tw_attention_key_means", "hopper/attention/quantize.h",
          fmt::format("hopper::KeyMeans<{}>", info(dtype).source_name)};
}

KernelSource quantize_kernel(DType dtype, int padded_value_size) {
  return {"tw_attention_quantize", "hopper/attention/quantize.h",
          fmt::format("hopper::Quantize<{}, {}>", info(dtype).source_name, padded_value_size)};
}

KernelSource merge_kernel(DType out, DType a, DType b, int padded_value_size, int warps) {
  return {"tw_attention_merge", "portable/attention/merge.h",
          fmt::format("portable::AttentionMerge<{}, {}, {}, {}, {}>", info(out).source_name,
                      info(a).source_name, info(b).source_name, padded_value_size, warps)};
}

}  // namespace tw::gpu
