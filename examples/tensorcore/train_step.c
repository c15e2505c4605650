/* Trains RMSNorm and a linear layer to give fixed targets, on tensorcore's interface. */
#include "support.h"

enum { rows = 32, width = 64, steps = 60 };

/* An f16 tensor, with its gradient and AdamW's f32 state. */
typedef struct {
  int count;
  tc_dtype_t gradient_dtype;
  tc_buffer* value;
  tc_buffer* gradient;
  tc_buffer* master;
  tc_buffer* mean;
  tc_buffer* square;
} Parameter;

static Parameter parameter(tc_context* context, tc_buffer* value, tc_dtype_t gradient_dtype) {
  const size_t count = tc_buffer_size(value) / sizeof(uint16_t);
  const Parameter made = {.count = (int)count,
                          .gradient_dtype = gradient_dtype,
                          .value = value,
                          .gradient = zeros(context, count * tc_dtype_size(gradient_dtype)),
                          .master = zeros(context, count * sizeof(float)),
                          .mean = zeros(context, count * sizeof(float)),
                          .square = zeros(context, count * sizeof(float))};
  float* master = mapped(made.master);
  const uint16_t* values = mapped(value);
  for (size_t i = 0; i < count; ++i) {
    master[i] = to_float(values[i]);
  }
  return made;
}

/* `powers` are those of the two betas at this step. */
static void update(tc_context* context, const Parameter* own, const float powers[2]) {
  check(tc_adamw_step(context, own->master, own->mean, own->square, own->gradient,
                      own->gradient_dtype, own->count, 0.01F, 0.9F, 0.99F, 1e-8F, 0.01F,
                      1 - powers[0], 1 - powers[1]));
  const float* master = mapped(own->master);
  uint16_t* values = mapped(own->value);
  for (int i = 0; i < own->count; ++i) {
    values[i] = to_half(master[i]);
  }
}

static float mean_square(tc_buffer* errors) {
  const uint16_t* values = mapped(errors);
  float sum = 0;
  for (int i = 0; i < rows * width; ++i) {
    sum += to_float(values[i]) * to_float(values[i]);
  }
  return sum / (rows * width);
}

int main(void) {
  tc_context* context = NULL;
  check(tc_init(&context));
  const Parameter gamma = parameter(context, halves(context, width, 1, 0), TC_DTYPE_F32);
  const Parameter weights =
      parameter(context, halves(context, width * width, 0, 0.1F), TC_DTYPE_F16);
  tc_buffer* x = halves(context, rows * width, 0, 1);
  tc_buffer* targets = halves(context, rows * width, 0, 1);
  tc_buffer* normed = halves(context, rows * width, 0, 0);
  tc_buffer* errors = halves(context, rows * width, 0, 0);
  tc_buffer* d_normed = halves(context, rows * width, 0, 0);
  tc_buffer* d_x = halves(context, rows * width, 0, 0);
  tc_buffer* rstd = zeros(context, sizeof(float[rows]));

  tc_gemm_desc forward = half_gemm(rows, width, width);
  tc_gemm_desc to_input = forward;
  tc_gemm_desc to_weights = half_gemm(width, width, rows);
  forward.beta = -1; /* takes the targets away, which leaves the gradient of the loss */
  to_input.transpose_b = true;
  to_weights.transpose_a = true;

  float powers[2] = {1, 1};
  float losses[steps];
  for (int step = 0; step < steps; ++step) {
    memcpy(mapped(errors), mapped(targets), tc_buffer_size(targets));
    check(tc_rmsnorm_forward(context, x, gamma.value, normed, rstd, rows, width, 1e-5F));
    check(tc_gemm(context, &forward, normed, weights.value, errors));
    losses[step] = mean_square(errors);

    check(tc_gemm(context, &to_weights, normed, errors, weights.gradient));
    check(tc_gemm(context, &to_input, errors, weights.value, d_normed));
    check(tc_rmsnorm_backward(context, x, gamma.value, d_normed, rstd, d_x, gamma.gradient, rows,
                              width));
    powers[0] *= 0.9F;
    powers[1] *= 0.99F;
    update(context, &gamma, powers);
    update(context, &weights, powers);
  }
  printf("%d steps on %s: the loss went from %.4f to %.4f\n", steps,
         tc_backend_name(tc_last_backend()), losses[0], losses[steps - 1]);
  check(tc_shutdown(context));
  return losses[steps - 1] < losses[0] / 10 ? 0 : 1;
}
