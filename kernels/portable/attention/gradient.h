// The arithmetic of the backward passes between their products, and the store of their results.
#pragma once

#include "portable/attention/coarse_rows.h"
#include "portable/attention/scores.h"

namespace tw {

// On entry `scores` is Q . K, and fetch(gradients) gives dO . V, which is asked for as late as it
// can be. On return the two are the weights that met V, and the gradients of the scores.
// statistics(slot, offset) gives those of each place's query.
template <AttentionConfig config, class Band, class Fetch, class Statistics>
TW_INLINE void differentiate(const Task<config>& task, int row, const Visit& visit, Band& scores,
                             Band& gradients, CoarseRows<config, Band>& coarse, Fetch fetch,
                             Statistics statistics) {
  const ScoreRules<config, Band> rules(task, row, visit);
  const float to_log2 = task.problem().scale * log2_e;
  const float kept_factor = task.arguments.gradients.kept_factor;
  const auto start_gradients = [&] {
    fetch(gradients);
    rules.drop(gradients, kept_factor);
    gradients.for_each(
        [&](float& gradient, int slot, int offset) { gradient -= statistics(slot, offset).delta; });
  };
  if constexpr (config.general) {
    start_gradients();  // a soft cap's derivative is known only while it is applied
  }
  rules.apply(scores, gradients);
  scores.for_each([&](float& score, int slot, int offset) {
    score = weight_of<config>(score, statistics(slot, offset).level, to_log2);
  });
  coarse.take(task, visit, scores, statistics);
  if constexpr (!config.general) {
    start_gradients();
  }
  scores.for_each_with(gradients,
                       [](float weight, int, int, float& gradient) { gradient *= weight; });
  if constexpr (config.has_value_gradient()) {
    rules.drop(scores, kept_factor);
  }
}

// Stores the band that begins at `row` of the sequence, as d_v or else as d_q or d_k.
template <class T, bool is_value, AttentionConfig config, class Band>
TW_INLINE void store_gradient(const Task<config>& task, int row, Band& band) {
  const Attention& problem = task.problem();
  const Matrix& matrix = is_value ? task.arguments.gradients.value : task.arguments.gradients.first;
  const int head = config.rows_are_keys() ? task.key_head : task.head;
  const int first = config.rows_are_keys() ? task.sequence.first_key : task.sequence.first_query;
  const int batch = task.batch + (config.is_sliced ? task.split * problem.batch : 0);
  if constexpr (!is_value) {
    band.for_each([&](float& value, int, int) { value *= problem.scale; });
  }
  band.template store<T>(
      [&](int slot) {
        const int its_row = row + Band::row(slot);
        T* start = static_cast<T*>(matrix.data) + matrix.offset(batch, head, first + its_row, 0);
        return its_row < task.row_count() ? start : nullptr;
      },
      matrix.column_stride, is_value ? problem.value_size : problem.head_size,
      task.arguments.work.in_chunks);
}

}  // namespace tw
