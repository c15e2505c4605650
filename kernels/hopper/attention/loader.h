// The loading warpgroup of a Hopper attention block. It alone walks the list of tiles, and tells
// the others what each one is, so a block mask costs them nothing.
#pragma once

#include "hopper/attention/pipeline.h"
#include "hopper/tma.h"
#include "portable/attention/operands.h"
#include "portable/attention/ordering.h"

namespace tw::hopper {

template <class T, AttentionConfig config>
class AttentionLoader {
 public:
  TW_INLINE AttentionLoader(const HopperAttentionArguments& arguments,
                            Pipeline<T, config>& pipeline)
      : arguments_(arguments), pipeline_(pipeline) {}

  TW_INLINE void run() {
    if (gathers || is_first_warp()) {
      begin_pass<config>();
      for_each_task<config>(arguments_.attention,
                            [&](const Task<config>& task, int) { load(task); });
      allow_next_kernel();
      end_pass<config>();
    }
    if constexpr (gathers) {
      close_copy_group();
      wait_for_copies<0>();
    }
  }

 private:
  static constexpr bool gathers = Pipeline<T, config>::gathers;
  static constexpr int element_size = Pipeline<T, config>::element_size;
  static constexpr int block = EightBitOperands::block;

  static TW_INLINE bool is_first_warp() { return warp_index() == config.warps; }

  TW_INLINE void load(const Task<config>& task) {
    fill<false>(
        pipeline_.residents, config.resident_bytes(element_size), [] {},
        [&](Barrier full) {
          copy<false, false>(task, {task.first_row, task.head}, full);
          if constexpr (!config.is_forward()) {
            copy<false, true>(task, {task.first_row, task.head}, full);
          }
        });
    TileWalk<config> walk(task);
    // With nothing to see, one hidden tile of zeros spares the others a special case.
    Visit visit = walk.is_done() ? Visit{unlimited, task.head, false, true} : walk.visit();
    load_first(task, visit, walk);
    // The 16-bit forward loop uses each V together with the next K, and wants them in that order.
    constexpr bool delays_second = config.is_forward() && !config.eight_bit;
#pragma unroll 1
    while (true) {
      const Visit previous = visit;
      const bool is_last = walk.is_done();
      if (!delays_second) {
        load_second(task, previous);
      }
      if (!is_last) {
        visit = walk.visit();
        load_first(task, visit, walk);
      }
      if (delays_second) {
        load_second(task, previous);
      }
      if (is_last) {
        return;
      }
    }
  }

  // Moves the walk on, to know whether this tile is the last.
  TW_INLINE void load_first(const Task<config>& task, const Visit& visit, TileWalk<config>& walk) {
    if (!walk.is_done()) {
      walk.advance();
    }
    const bool is_last = walk.is_done();
    Notice notice = {visit.column, visit.head,
                     (visit.crosses_begin ? Notice::crosses_begin : 0) |
                         (visit.crosses_end ? Notice::crosses_end : 0) |
                         (is_last ? Notice::last : 0),
                     1, 1};
    if (config.eight_bit && visit.column != unlimited) {
      const EightBitOperands& operands = arguments_.eight_bit;
      const auto scales =
          operands
              .key_scales[int64_t{task.key_head} * operands.key_blocks + key_block(task, visit)];
      notice.key_scale = scales.key;
      notice.value_scale = scales.value;
    }
    QueryStatistics statistics[config.columns / lane_count];
    if constexpr (config.rows_are_keys()) {
#pragma unroll
      for (int index = 0; index < config.columns / lane_count; ++index) {
        statistics[index] =
            statistics_of(task, visit.head, visit.column + index * lane_count + lane_index());
      }
    }
    const auto write_notice = [&] {
      if (lane_index() == 0) {
        pipeline_.notice() = notice;
      }
#pragma unroll
      for (int index = 0; config.rows_are_keys() && index < config.columns / lane_count; ++index) {
        pipeline_.statistics()[index * lane_count + lane_index()] = statistics[index];
      }
    };
    fill<true>(pipeline_.firsts, config.columns * config.head_size * element_size, write_notice,
               [&](Barrier full) { copy<true, false>(task, visit, full); });
  }

  TW_INLINE void load_second(const Task<config>& task, const Visit& visit) {
    fill<false>(
        pipeline_.seconds, config.columns * config.value_size * element_size, [] {},
        [&](Barrier full) { copy<true, true>(task, visit, full); });
  }

  // Fills a ring's next stage: the first warp calls write(), and whoever copies calls start(full).
  template <bool writes, class Write, class Start>
  static TW_INLINE void fill(Ring& ring, int bytes, Write write, Start start) {
    const Barrier full = ring.full(ring.stage());
    ring.wait_until_empty();
    if (!gathers || is_first_warp()) {
      write();
      sync_warp();
      if (elect_lane()) {
        full.arrive_expecting(gathers ? 0 : bytes);
        if constexpr (!gathers) {
          start(full);
        }
      } else if (writes) {
        full.arrive();
      }
    }
    if constexpr (gathers) {
      start(full);
      full.arrive_after_copies();
    }
    ring.advance();
  }

  // Starts to copy a resident or streamed tile, from the row or column and the head in `from`.
  template <bool is_streamed, bool second>
  TW_INLINE void copy(const Task<config>& task, const Visit& from, Barrier full) const {
    constexpr int lines = is_streamed ? config.columns : config.rows;
    constexpr int line_bytes = (second ? config.value_size : config.head_size) * element_size;
    const uint32_t tile =
        is_streamed ? pipeline_.template streamed<second>() : pipeline_.template resident<second>();
    const TensorMap& map =
        (is_streamed ? arguments_.streamed : arguments_.resident)[second ? 1 : 0];
    if constexpr (gathers) {
      constexpr int threads = Pipeline<T, config>::gathering_threads;
      const Rows<T> rows =
          is_streamed ? streamed_rows<T, second>(task, from) : resident_rows<T, second>(task);
      start_rows<threads, lines, line_bytes, row_bytes>(tile, thread_index() % threads, rows,
                                                        from.column);
    } else if constexpr (config.eight_bit) {
      const Coordinates of_keys = {0, 0, key_block(task, from), task.key_head};
      const int first_query =
          EightBitOperands::first_query_block(task.problem(), task.batch, task.sequence) * block;
      load_box(tile, map,
               is_streamed ? of_keys : Coordinates{0, first_query + task.first_row, 0, task.head},
               full);
    } else {
      constexpr bool is_key = is_streamed != config.rows_are_keys();
      const Attention& problem = task.problem();
      const Matrix& of_keys = second ? problem.v : problem.k;
      const Matrix& of_queries = second ? task.arguments.gradients.d_out : problem.q;
      const Matrix& matrix = is_key ? of_keys : of_queries;
      const int head = matrix.inner_stride == 0 ? 0 : (is_key ? task.key_head : from.head);
      const int batch = matrix.outer_stride == 0 ? 0 : task.batch;
#pragma unroll
      for (int byte = 0; byte < line_bytes; byte += row_bytes) {
        load_box(tile + byte * lines, map, {byte / element_size, from.column, head, batch}, full);
      }
    }
  }

  static TW_INLINE int key_block(const Task<config>& task, const Visit& visit) {
    const int first = EightBitOperands::first_key_block(task.problem(), task.batch, task.sequence);
    return visit.column == unlimited ? -1 : first + visit.column / block;
  }

  const HopperAttentionArguments& arguments_;
  Pipeline<T, config>& pipeline_;
};

}  // namespace tw::hopper
