#include "cpu/attention/backward_worker.h"

#include <algorithm>
#include <numbers>
#include <span>

namespace tw::cpu {

BackwardWorker::BackwardWorker(const BackwardPlan& plan, Arena& arena)
    : plan_(plan),
      forward_(plan.forward),
      q_(plan, forward_.head_size, arena),
      d_out_(plan, forward_.value_size, arena),
      out_(arena.take_words(plan.grid.rows(), plan.kernels.words_in(forward_.value_size))),
      d_q_(arena.take_words(plan.chunk_rows(), forward_.head_size)),
      levels_(reinterpret_cast<QueryLevel*>(arena.take_floats(2 * plan.chunk_rows()))),
      deltas_(arena.take_floats(plan.chunk_rows())),
      scores_(arena.take_words(plan.grid.rows() + 1, plan.extent.keys_in_block())),
      d_weights_(arena.take_words(plan.grid.rows() + 1, plan.extent.keys_in_block())),
      key_columns_(plan.kernels, forward_.head_size, plan.extent, arena),
      value_columns_(plan.kernels, forward_.value_size, plan.extent, arena),
      key_depth_(plan.kernels, forward_.head_size, plan.extent, arena) {}

void BackwardWorker::differentiate(const Chunk& chunk, const KeySums& sums) const {
  for (int index = 0; index < chunk.size(); ++index) {
    start(chunk, index);
  }
  const KeyRows keys(forward_, forward_.k, forward_.head_size, chunk[0].batch, chunk[0].key_head);
  const KeyRows values(forward_, forward_.v, forward_.value_size, chunk[0].batch,
                       chunk[0].key_head);
  if (forward_.mask.data != nullptr && forward_.mask.dtype != DType::boolean) {
    refine_levels(chunk, keys);
  }
  const auto pack = [&](const Runs& runs) {
    key_columns_.pack(keys, runs);
    key_depth_.pack(keys, runs);
    value_columns_.pack(values, runs);
  };
  const SeenBlocks blocks = chunk.blocks();
  for (int block = 0; block < blocks.count(); ++block) {
    chunk.visit(blocks[block], pack,
                [&](int index, const Runs& runs) { step(chunk[index], index, runs, sums); });
  }
  for (int index = 0; index < chunk.size(); ++index) {
    store_sums(plan_.kernels, d_q_.from(index * plan_.grid.rows(), 0), chunk[index].queries,
               forward_.head_size, strip_rows(plan_.problem.d_q, chunk[index]));
  }
}

// A query's delta is dot(out, d_out) - d_lse.
void BackwardWorker::start(const Chunk& chunk, int index) const {
  const Kernels& kernels = plan_.kernels;
  const Strip& strip = chunk[index];
  const int row = index * plan_.grid.rows();
  const auto element = [&](const Matrix& matrix, int query) {
    return static_cast<const float*>(strip_rows(matrix, strip).data)[query * matrix.row_stride];
  };
  const Matrix& d_lse = plan_.problem.d_lse;
  for (int query = 0; query < strip.queries; ++query) {
    levels_[row + query] = {element(forward_.lse, query), 0};
    deltas_[row + query] = d_lse.data == nullptr ? 0 : -element(d_lse, query);
  }
  q_.pack(forward_.q, chunk, index);
  d_out_.pack(plan_.problem.d_out, chunk, index);
  kernels.pack_rows(as_lines(strip_rows(forward_.out, strip), strip.queries, forward_.value_size),
                    out_);
  kernels.softmax->add_deltas(out_, d_out_.rows(index), strip.queries,
                              kernels.words_in(forward_.value_size), deltas_ + row);
  std::memset(d_q_.from(row, 0).data, 0, strip.queries * d_q_.stride);
}

// Takes the softmax of each strip that has a coarse lse again, with no values. That is rare, so the
// strips do not share the packing of keys.
void BackwardWorker::refine_levels(const Chunk& chunk, const KeyRows& keys) const {
  const SoftmaxKernels& kernels = *plan_.kernels.softmax;
  const SeenBlocks blocks = chunk.blocks();
  for (int index = 0; index < chunk.size(); ++index) {
    const Strip& strip = chunk[index];
    const std::span levels(levels_ + index * plan_.grid.rows(), strip.queries);
    if (std::ranges::none_of(levels, is_coarse, &QueryLevel::lse)) {
      continue;
    }
    std::array<float, most_strip_rows> peaks;
    peaks.fill(-infinity);
    std::array<float, most_strip_rows* granule_keys> totals = {};
    std::array<float, TW_MAX_HEAD_SIZE> unused = {};
    const RunningSoftmax softmax = {
        .peaks = peaks.data(),
        .totals = {reinterpret_cast<std::byte*>(totals.data()), granule_keys * word_bytes},
        .sums = {reinterpret_cast<std::byte*>(unused.data()), 0}};
    for (int block = 0; block < blocks.count(); ++block) {
      const Runs runs(strip.sequence, blocks[block], seen_granules(forward_, strip, blocks[block]));
      if (runs.columns() > 0) {
        Prefetcher idle;
        key_columns_.pack(keys, runs);
        key_columns_.multiply(q_.rows(index), strip.queries, runs, scores_, idle);
        kernels.weigh({forward_, strip, runs, scores_}, softmax);
      }
    }
    kernels.normalize(softmax, strip.queries, 0);
    for (int query = 0; query < strip.queries; ++query) {
      auto& [lse, lost] = levels[query];
      const float sum = std::exp(peaks[query] - lse) * totals[query * granule_keys];
      lost = is_coarse(lse) ? lost_log2(lse, sum) * std::numbers::ln2_v<float> : 0;
    }
  }
}

void BackwardWorker::step(const Strip& strip, int index, const Runs& runs,
                          const KeySums& sums) const {
  const int row = index * plan_.grid.rows();
  Prefetcher idle;
  key_columns_.multiply(q_.rows(index), strip.queries, runs, scores_, idle);
  value_columns_.multiply(d_out_.rows(index), strip.queries, runs, d_weights_, idle);
  const ScoreGradients gradients = plan_.kernels.softmax->differentiate(
      {forward_, strip, runs, scores_}, d_weights_, levels_ + row, deltas_ + row);
  key_depth_.multiply(gradients.d_score_rows, strip.queries, runs, d_q_.from(row, 0), idle);
  for (const Run& run : runs) {
    d_out_.multiply(index, strip.queries, gradients.weights.from(0, run.column), run.keys,
                    sums.d_v(run.key));
    q_.multiply(index, strip.queries, gradients.d_score_panel.from(0, run.column), run.keys,
                sums.d_k(run.key));
  }
}

}  // namespace tw::cpu
