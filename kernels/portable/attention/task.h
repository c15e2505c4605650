// A tile of rows, and the list of column tiles that it meets. That one list serves dense, causal,
// windowed, split and block-sparse work.
#pragma once

#include "common/attention_arguments.h"
#include "common/attention_config.h"

namespace tw {

// A sequence that does not fit is reported and comes back empty.
TW_INLINE Sequence checked_sequence(const AttentionCall& call, int index) {
  const Sequence sequence = Sequence::of(call.problem, index);
  if (sequence.fault != Fault::none) {
    call.fault.raise(sequence.fault, index);
  }
  return sequence;
}

template <AttentionConfig config>
struct Task {
  const AttentionArguments& arguments;
  int batch;
  int head;  // the first query head
  int key_head;
  int split;
  int first_row;
  Sequence sequence;

  TW_INLINE Task(const AttentionArguments& launch, uint32_t index)
      : Task(launch, index, Sequence::dense(launch.call.problem)) {
    if constexpr (config.ragged) {
      sequence = checked_sequence(launch.call, batch);
    }
  }

  TW_INLINE Task(const AttentionArguments& launch, uint32_t index, const Sequence& its_sequence)
      : arguments(launch), sequence(its_sequence) {
    const AttentionWork& work = launch.work;
    const Position place = work.grid.locate(index);
    batch = work.slots.quotient(place.row);
    head = work.slots.remainder(place.row) *
           (config.rows_are_keys() ? launch.call.group.value : packed());
    key_head = launch.call.group.quotient(head);
    split = place.inner;
    first_row = (work.reversed ? work.grid.columns - 1 - place.column : place.column) * config.rows;
  }

  TW_INLINE const Attention& problem() const { return arguments.call.problem; }

  // The rows of the whole sequence.
  TW_INLINE int row_count() const {
    return config.rows_are_keys() ? sequence.keys : sequence.queries * packed();
  }
  TW_INLINE bool is_empty() const { return first_row >= row_count(); }

  // The query or key that a row of the sequence stands for, and a query's head.
  TW_INLINE int position(int row) const {
    return may_pack ? arguments.work.packed.quotient(row) : row;
  }
  TW_INLINE int head_of(int row) const {
    return head + (may_pack ? arguments.work.packed.remainder(row) : 0);
  }

  TW_INLINE bool is_split() const { return arguments.work.grid.inner.value > 1; }

  // Where a row of the sequence goes in out or lse; null if there is no such row.
  template <class T>
  TW_INLINE T* result(const Matrix& matrix, int row) const {
    const int query = position(row) + (is_split() ? 0 : sequence.first_query);
    const int64_t offset = matrix.offset(split * problem().batch + batch, head_of(row), query, 0);
    return row < row_count() ? static_cast<T*>(matrix.data) + offset : nullptr;
  }

  // The columns that a position's window allows.
  TW_INLINE Range window(int position) const {
    return config.rows_are_keys() ? sequence.viewers(problem(), position)
                                  : sequence.window(problem(), position);
  }

 private:
  static constexpr bool may_pack = config.packs_heads();

  TW_INLINE int packed() const { return may_pack ? arguments.work.packed.value : 1; }
};

// A tile of columns.
struct Visit {
  int column;
  int head;
  bool crosses_begin;  // some row's window begins inside it, or after it
  bool crosses_end;
};

// Goes through a task's tiles in order, or through every `step`th from the one at `start`. A whole
// warp calls each function together.
template <AttentionConfig config>
class TileWalk {
 public:
  TW_INLINE explicit TileWalk(const Task<config>& task, int start = 0, int step = 1)
      : task_(task),
        rows_{task.position(task.first_row),
              task.position(smaller(task.first_row + config.rows, task.row_count()) - 1) + 1},
        head_(task.head),
        step_(step) {
    const Attention& problem = task.problem();
    const Range first = task.window(rows_.begin);
    const Range last = task.window(rows_.end - 1);
    const int end = larger(larger(first.end, last.end), 0);
    common_ = {last.begin, first.end};
    if constexpr (config.rows_are_keys()) {
      // Sink tokens are seen for longer than the keys after them.
      const int first_plain = larger(rows_.begin, smaller(problem.sink_tokens, rows_.end - 1));
      common_.end = task.window(first_plain).end;
    } else {
      sink_tiles_ = divide_up(smaller(problem.sink_tokens, end), config.columns);
    }
    gap_ = larger(smaller(first.begin, end) / config.columns - sink_tiles_, 0);
    const int count = divide_up(end, config.columns) - gap_;
    const Divisor& splits = task.arguments.work.grid.inner;
    if constexpr (config.is_sliced) {
      index_ = task.split;
      step_ = splits.value;
      end_ = count;
    } else {
      const int share = splits.quotient(count + splits.value - 1);
      index_ = task.split * share;
      end_ = smaller(index_ + share, count);
      index_ += start;
    }
    skip_dropped();
  }

  TW_INLINE bool is_done() const { return index_ >= end_; }

  TW_INLINE Visit visit() const {
    const int first = column(index_);
    return {first, head_, first<common_.begin, first + config.columns> common_.end};
  }

  TW_INLINE void advance() {
    index_ += step_;
    skip_dropped();
  }

 private:
  // Indices leave out the tiles between the sink tokens and the window.
  TW_INLINE int column(int index) const {
    return (index < sink_tiles_ ? index : index + gap_) * config.columns;
  }

  // A tile of keys meets the queries of each head in its group in turn.
  TW_INLINE void skip_dropped() {
    find_kept();
    if constexpr (config.rows_are_keys()) {
      const int heads_end = task_.head + task_.arguments.call.group.value;
      while (is_done() && head_ + 1 < heads_end) {
        ++head_;
        index_ = config.is_sliced ? index_ - end_ : 0;
        find_kept();
      }
    }
  }

  // Each lane looks at one tile of the block mask.
  TW_INLINE void find_kept() {
    if (task_.problem().block_mask.data == nullptr) {
      return;
    }
    int skipped = lane_count;
    while (skipped == lane_count) {
      const int index = index_ + lane_index() * step_;
      skipped = first_lane_where(index >= end_ || is_kept(column(index)));
      index_ += skipped * step_;
    }
  }

  TW_INLINE bool is_kept(int first_column) const {
    const Attention& problem = task_.problem();
    const int limit = config.rows_are_keys() ? task_.sequence.queries : task_.sequence.keys;
    const Range columns = {first_column, smaller(first_column + config.columns, limit)};
    const Range queries = config.rows_are_keys() ? columns : rows_;
    const Range keys = config.rows_are_keys() ? rows_ : columns;
    const auto* blocks = static_cast<const uint8_t*>(problem.block_mask.data);
    bool kept = false;
#pragma unroll 1
    for (int row = queries.begin >> problem.block_row_bits;
         row << problem.block_row_bits < queries.end; ++row) {
#pragma unroll 1
      for (int column = keys.begin >> problem.block_column_bits;
           column << problem.block_column_bits < keys.end; ++column) {
        kept = kept || blocks[problem.block_mask.offset(task_.batch, head_, row, column)] != 0;
      }
    }
    return kept;
  }

  const Task<config>& task_;
  Range rows_;    // the positions in the tile
  Range common_;  // the columns in every row's window
  int head_;
  int step_;
  int sink_tiles_ = 0;
  int gap_;
  int index_;
  int end_;
};

}  // namespace tw
