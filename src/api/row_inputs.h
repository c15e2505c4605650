// The checks of a norm's and a gate's arguments, which the quantisers share.
#pragma once

#include "api/row_call.h"
#include "tilewright/rows.h"

namespace tw::api {

// Binds all of a forward norm's tensors but x, out and the statistics.
void bind_norm(RowPart& part, const tw_norm_args& args, bool is_layer_norm);

int32_t check_activation(int32_t activation);

}  // namespace tw::api
