/* The headers are C99. */
#include "c_caller.h"

#include "tilewright/tilewright.h"

tw_status multiply_in_c(float* out) {
  float a[] = {1, 2, 3, 4, 5, 6};
  float b[] = {1, 0, 0, 1, 10, 100};
  const tw_device cpu = {TW_CPU, 0};
  const tw_tensor a_view = tw_dense_tensor(a, TW_F32, cpu, 2, (int64_t[]){2, 3});
  const tw_tensor b_view = tw_dense_tensor(b, TW_F32, cpu, 2, (int64_t[]){3, 2});
  const tw_tensor out_view = tw_dense_tensor(out, TW_F32, cpu, 2, (int64_t[]){2, 2});
  const tw_context context = tw_default_context(cpu);
  const tw_matmul_args args = tw_default_matmul_args(&a_view, &b_view, &out_view);
  return tw_matmul(&context, &args);
}
