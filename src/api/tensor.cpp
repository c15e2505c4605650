#include "core/tensor.h"

tw_tensor tw_dense_tensor(void* data, int32_t dtype, tw_device device, int32_t rank,
                          const int64_t* shape) {
  if (rank < 0 || rank > TW_MAX_RANK || (rank > 0 && shape == nullptr)) {
    tw_tensor refused = tw::dense_tensor(data, tw::DType{dtype}, device, {});
    refused.rank = shape == nullptr ? -1 : rank;
    return refused;
  }
  return tw::dense_tensor(data, tw::DType{dtype}, device, {shape, static_cast<size_t>(rank)});
}

size_t tw_dtype_size(int32_t dtype) {
  return tw::is_dtype(dtype) ? tw::info(tw::DType{dtype}).size : 0;
}

const char* tw_dtype_name(int32_t dtype) {
  return tw::is_dtype(dtype) ? tw::info(tw::DType{dtype}).name : nullptr;
}
