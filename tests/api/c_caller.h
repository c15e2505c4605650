#pragma once

#include "tilewright/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out[2, 2] = [[1, 2, 3], [4, 5, 6]] @ [[1, 0], [0, 1], [10, 100]] */
tw_status multiply_in_c(float* out);

#ifdef __cplusplus
}
#endif
