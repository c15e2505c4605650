// The C functions that pack, describe and free the weights of a linear layer.
#include <vector>

#include "api/linear_check.h"
#include "core/device.h"

namespace tw::api {
namespace {

std::vector<const char*> find_rows(const tw_pack_weights_args& args, int64_t row_bytes) {
  if ((args.data == nullptr) == (args.rows == nullptr)) {
    fail(TW_ERROR_ARGUMENT, "data and rows are both {}; expected one of them",
         args.data == nullptr ? "null" : "given");
  }
  std::vector<const char*> rows(args.n);
  for (int64_t row = 0; row < args.n; ++row) {
    rows[row] = args.data == nullptr ? static_cast<const char*>(args.rows[row])
                                     : static_cast<const char*>(args.data) + row * row_bytes;
    if (rows[row] == nullptr) {
      fail(TW_ERROR_ARGUMENT, "rows[{}] is null", row);
    }
  }
  return rows;
}

std::unique_ptr<tw_weights> pack_weights(const tw_context& context,
                                         const tw_pack_weights_args& args) {
  const Call call = read_context(&context, cpu_device);
  const WeightType& type = weight_type_named(&require_pointer(args.type, "type"));
  require_range(args.n, "n", 1, TW_MAX_LINEAR_SIZE);
  require_depth(args.k, type);
  const std::vector<const char*> rows = find_rows(args, type.bytes_of(args.k));
  return std::make_unique<tw_weights>(
      call.device, backend_for(call.device).pack_weights(call.context, {&type, args.k, rows}));
}

}  // namespace
}  // namespace tw::api

using tw::api::guard;
using tw::api::require_pointer;
using tw::api::require_struct;

tw_status tw_pack_weights(const tw_context* context, const tw_pack_weights_args* args,
                          tw_weights** weights) {
  return guard([&] {
    require_pointer(weights, "weights");
    *weights =
        tw::api::pack_weights(require_pointer(context, "context"), require_struct(args, "args"))
            .release();
  });
}

void tw_weights_free(tw_weights* weights) {
  delete weights;
}

tw_status tw_weights_describe(const tw_weights* weights, tw_weights_info* info) {
  return guard([&] {
    const tw::PackedWeights& packed = *require_pointer(weights, "weights").packed;
    require_struct(info, "info") = {sizeof(tw_weights_info), packed.type.name, packed.n, packed.k,
                                    weights->device};
  });
}
