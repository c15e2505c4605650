/* Trains a tiny classifier on one batch: logits = rms_norm(x, gain) @ weight^T, under
 * cross-entropy, with clipped AdamW. It fails unless the loss starts where it must, and falls. */
#include <stdio.h>
#include <stdlib.h>

#include <tilewright/tilewright.h>

enum { ROWS = 48, WIDTH = 64, CLASSES = 16, CHUNK_ROWS = 32, STEPS = 10 };

typedef struct {
  tw_tensor value;
  tw_tensor gradient;
  tw_tensor exp_avg;
  tw_tensor exp_avg_sq;
} Parameter;

static void check(tw_status status) {
  if (status != TW_OK) {
    fprintf(stderr, "%s\n", tw_last_error());
    exit(EXIT_FAILURE);
  }
}

/* A tensor that lasts as long as the program. The sizes past its rank are 1. */
static tw_tensor zeros(int rank, int64_t first, int64_t second) {
  static float pool[1 << 15];
  static int64_t used;
  const tw_device cpu = {TW_CPU, 0};
  const int64_t shape[] = {first, second};
  used += first * second;
  return tw_dense_tensor(pool + used - first * second, TW_F32, cpu, rank, shape);
}

static Parameter parameter(int rank, int64_t first, int64_t second) {
  const Parameter made = {zeros(rank, first, second), zeros(rank, first, second),
                          zeros(rank, first, second), zeros(rank, first, second)};
  return made;
}

static tw_adamw_tensors entry_of(const Parameter* each) {
  const tw_adamw_tensors entry = {.parameter = &each->value,
                                  .gradient = &each->gradient,
                                  .exp_avg = &each->exp_avg,
                                  .exp_avg_sq = &each->exp_avg_sq};
  return entry;
}

static struct {
  tw_tensor x, targets;
  Parameter gain, weight;
  tw_tensor normed, d_normed, d_x, logits, losses, lse, norm, scale;
} model;

static void set_up(void) {
  static int32_t targets[ROWS];
  const tw_device cpu = {TW_CPU, 0};
  const int64_t rows = ROWS;
  model.x = zeros(2, ROWS, WIDTH);
  model.targets = tw_dense_tensor(targets, TW_I32, cpu, 1, &rows);
  model.gain = parameter(1, WIDTH, 1);
  model.weight = parameter(2, CLASSES, WIDTH);
  model.normed = zeros(2, ROWS, WIDTH);
  model.d_normed = zeros(2, ROWS, WIDTH);
  model.d_x = zeros(2, ROWS, WIDTH);
  model.logits = zeros(2, CHUNK_ROWS, CLASSES);
  model.losses = zeros(1, ROWS, 1);
  model.lse = zeros(1, ROWS, 1);
  model.norm = zeros(0, 1, 1);
  model.scale = zeros(0, 1, 1);
  for (int i = 0; i < ROWS * WIDTH; ++i) {
    ((float*)model.x.data)[i] = (float)(i * i % 1009 - 504);
    ((float*)model.gain.value.data)[i % WIDTH] = 1;
    targets[i % ROWS] = i % CLASSES;
  }
}

/* The forward pass and the backward one. Returns the mean loss. */
static float find_gradients(void) {
  const tw_norm_args norm = tw_default_norm_args(&model.x, &model.gain.value, &model.normed, 1e-6);
  check(tw_rms_norm(NULL, &norm));

  const tw_linear_cross_entropy_args loss = {.struct_size = sizeof(loss),
                                             .x = &model.normed,
                                             .weight = &model.weight.value,
                                             .targets = &model.targets,
                                             .ignore_index = -100,
                                             .logits = &model.logits,
                                             .losses = &model.losses,
                                             .lse = &model.lse,
                                             .d_x = &model.d_normed,
                                             .d_weight = &model.weight.gradient};
  check(tw_linear_cross_entropy(NULL, &loss));

  const tw_norm_backward_args backward = {.struct_size = sizeof(backward),
                                          .forward = &norm,
                                          .d_out = &model.d_normed,
                                          .d_x = &model.d_x,
                                          .d_weight = &model.gain.gradient};
  check(tw_rms_norm_backward(NULL, &backward));

  float total = 0;
  for (int row = 0; row < ROWS; ++row) {
    total += ((const float*)model.losses.data)[row];
  }
  return total / ROWS;
}

static void update(int step) {
  const tw_tensor* gradients[] = {&model.gain.gradient, &model.weight.gradient};
  const tw_gradient_norm_args clipping = {.struct_size = sizeof(clipping),
                                          .gradients = gradients,
                                          .count = 2,
                                          .max_norm = 1,
                                          .norm = &model.norm,
                                          .scale = &model.scale};
  check(tw_gradient_norm(NULL, &clipping));

  const tw_adamw_tensors tensors[] = {entry_of(&model.gain), entry_of(&model.weight)};
  const tw_adamw_args adamw = {.struct_size = sizeof(adamw),
                               .tensors = tensors,
                               .count = 2,
                               .step = step,
                               .learning_rate = 0.02,
                               .beta1 = 0.9,
                               .beta2 = 0.999,
                               .epsilon = 1e-8,
                               .weight_decay = 0.01,
                               .gradient_scale = &model.scale};
  check(tw_adamw(NULL, &adamw));
}

int main(void) {
  set_up();
  float before = 0;
  for (int step = 1; step <= STEPS; ++step) {
    const float loss = find_gradients();
    update(step);
    printf("step %2d: loss %.4f, gradient norm %.2f\n", step, loss, *(float*)model.norm.data);
    /* A weight of zeros gives each class the same chance, so the first loss is log(CLASSES). */
    const int is_right = step == 1 ? loss > 2.7725F && loss < 2.7727F : loss < before;
    if (!is_right) {
      return EXIT_FAILURE;
    }
    before = loss;
  }
  return EXIT_SUCCESS;
}
