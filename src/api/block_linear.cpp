// The C function of a linear layer on unpacked blocks, and the one check of its arguments.
#include "tilewright/block_linear.h"

#include "api/linear_check.h"
#include "api/operands.h"
#include "common/block_linear.h"
#include "core/device.h"

namespace tw::api {
namespace {

const char* contiguous_blocks(const Tensor& blocks, int64_t row_bytes) {
  const int64_t n = blocks.shape()[0];
  blocks.require_type(DType::u8);
  blocks.require_shape(std::array{n, row_bytes});
  const bool is_contiguous =
      blocks.strides()[1] == 1 && (n < 2 || blocks.strides()[0] == row_bytes);
  if (!is_contiguous || reinterpret_cast<uintptr_t>(blocks.data()) % 2 != 0) {
    fail(TW_ERROR_ARGUMENT, "blocks has strides {} at {}; expected contiguous, at an even address",
         shape_text(blocks.strides()), blocks.data());
  }
  return static_cast<const char*>(blocks.data());
}

void block_linear(const tw_context* context, const tw_block_linear_args& args) {
  const Call call = read_context(context, Tensor(args.x, "x").device());
  const WeightType& type = weight_type_named(&require_pointer(args.type, "type"));
  if (type.block.is_plain()) {
    fail(TW_ERROR_TYPE, "type is {}; expected a quantised one", type.name);
  }
  Operands operands(call.device);
  const Tensor x = operands.add(args.x, "x");
  const Tensor blocks = operands.add(args.blocks, "blocks");
  require_rank(blocks, 2, "[N, the bytes of a row]");
  const int64_t m = count_rows(x);
  const int64_t n = blocks.shape()[0];
  const int64_t k = x.shape()[1];
  require_depth(k, type);
  const BlockLinear problem = {
      .x = float_matrix(x, m, k),
      .out = float_matrix(operands.add(args.out, "out", Access::write), m, n),
      .blocks = contiguous_blocks(blocks, type.bytes_of(k)),
      .m = static_cast<int>(m),
      .n = static_cast<int>(n),
      .k = static_cast<int>(k)};
  const char* kernel =
      m * n == 0 ? "none" : backend_for(call.device).block_linear(call.context, type, problem);
  set_last_kernel(kernel);
  if (is_logging()) {
    fmt::print(stderr, "tilewright: block_linear device={} type={} m={} n={} k={} -> {}\n",
               device_name(call.device), type.name, m, n, k, kernel);
  }
}

}  // namespace
}  // namespace tw::api

tw_status tw_block_linear(const tw_context* context, const tw_block_linear_args* args) {
  using namespace tw::api;
  return guard([&] { block_linear(context, require_struct(args, "args")); });
}
