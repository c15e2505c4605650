#include "gpu/row_kernels.h"

#include "core/format.h"
#include "core/rows.h"

namespace tw::gpu {
namespace {

std::string arguments(RowOp op, std::span<const RowConfig> configs) {
  std::string text = std::string("<rows::") + info(op).source_name;
  for (const RowConfig& config : configs) {
    const QuantizerForm& form = config.quantizer;
    fmt::format_to(std::back_inserter(text),
                   ", RowConfig{{.threads = {}, .lanes = {}, .width = {}, .steps = {}, .axes = {}, "
                   ".variant = {}, .types = {:#x}, .sums = {}, "
                   ".quantizer = {{{}, ScaleRounding{{{}}}, {}, {}}}, .is_full = {}, "
                   ".is_strided = {}}}",
                   config.threads, config.lanes, config.width, config.steps, config.axes,
                   config.variant, config.types, config.sums, form.group,
                   static_cast<int>(form.rounding), form.clamps, form.is_inverse, config.is_full,
                   config.is_strided);
  }
  return text;
}

}  // namespace

KernelSource row_kernel(RowOp op, std::span<const RowConfig> configs) {
  return {std::string("tw_") + info(op).name, "portable/rows/kernel.h",
          "portable::RowKernel" + arguments(op, configs) + ">"};
}

KernelSource row_list_kernel(RowOp op, const RowConfig& config, int capacity) {
  return {std::string("tw_") + info(op).name + "_list", "portable/rows/list.h",
          fmt::format("portable::RowListKernel{}, {}>", arguments(op, {&config, 1}), capacity)};
}

KernelSource add_strips_kernel() {
  return {"tw_add_strips", "portable/rows/add_strips.h", "portable::AddStrips"};
}

}  // namespace tw::gpu
