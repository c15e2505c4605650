/* A linear layer, out = relu(x @ weight^T + bias), checked against plain loops. */
#include <stdio.h>
#include <stdlib.h>

#include <tilewright/tilewright.h>

enum { ROWS = 37, INPUTS = 300, OUTPUTS = 129 };

static float x[ROWS][INPUTS];
static float weight[OUTPUTS][INPUTS];
static float bias[OUTPUTS];
static float out[ROWS][OUTPUTS];

/* Small whole numbers add up exactly, in any order. */
static void fill(float* values, int count, int seed) {
  for (int i = 0; i < count; ++i) {
    values[i] = (float)((i * i + i * seed + seed) % 13 - 6);
  }
}

static tw_tensor matrix(void* data, int64_t rows, int64_t columns) {
  const tw_device cpu = {TW_CPU, 0};
  const int64_t shape[] = {rows, columns};
  return tw_dense_tensor(data, TW_F32, cpu, 2, shape);
}

/* Swaps sizes and strides; no element moves. */
static tw_tensor transposed(tw_tensor view) {
  tw_tensor result = view;
  for (int axis = 0; axis < 2; ++axis) {
    result.shape[axis] = view.shape[1 - axis];
    result.strides[axis] = view.strides[1 - axis];
  }
  return result;
}

static int count_wrong_outputs(void) {
  int wrong = 0;
  for (int row = 0; row < ROWS; ++row) {
    for (int output = 0; output < OUTPUTS; ++output) {
      float sum = bias[output];
      for (int input = 0; input < INPUTS; ++input) {
        sum += x[row][input] * weight[output][input];
      }
      wrong += out[row][output] != (sum > 0 ? sum : 0);
    }
  }
  return wrong;
}

int main(void) {
  for (int row = 0; row < ROWS; ++row) {
    fill(x[row], INPUTS, row);
  }
  for (int output = 0; output < OUTPUTS; ++output) {
    fill(weight[output], INPUTS, output);
  }
  fill(bias, OUTPUTS, 1);

  const tw_tensor x_view = matrix(x, ROWS, INPUTS);
  const tw_tensor weight_view = transposed(matrix(weight, OUTPUTS, INPUTS));
  const tw_tensor bias_view = matrix(bias, 1, OUTPUTS);
  const tw_tensor out_view = matrix(out, ROWS, OUTPUTS);
  tw_matmul_args args = tw_default_matmul_args(&x_view, &weight_view, &out_view);
  args.bias = &bias_view;
  args.activation = TW_ACTIVATION_RELU;
  if (tw_matmul(NULL, &args) != TW_OK) {
    fprintf(stderr, "tw_matmul: %s\n", tw_last_error());
    return EXIT_FAILURE;
  }

  const int wrong = count_wrong_outputs();
  printf("Tilewright %s, %s: %d of %d outputs are wrong\n", tw_version(), tw_last_kernel(), wrong,
         ROWS * OUTPUTS);
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
