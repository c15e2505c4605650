// What a block does in every portable attention pass: it holds the resident tiles, streams the
// others through shared memory one step ahead of their use, and multiplies them.
#pragma once

#include "portable/attention/band.h"
#include "portable/attention/operands.h"
#include "portable/plain_step.h"

namespace tw::portable {

// Of each pair of tiles, the first has the head size and the second the value size.
template <class T, AttentionConfig config>
class AttentionBlock {
 public:
  static constexpr int threads = config.warps * lane_count;

  static constexpr int warp_rows = config.rows / config.warps;

  using Step = Choose<config.splits_f32, SplitStep<config.rows_are_keys()>, MatrixStep<T>>;

  // Large heads can leave room for less than a usual step, and plain steps then shrink.
  static constexpr bool is_plain = !Step::exists || warp_rows < 16;
  static constexpr int lane_rows = smaller(warp_rows * 8 / lane_count, 4);
  static constexpr int lane_columns = smaller(config.columns / 8, 4);
  using ScoreStep = Choose<is_plain, PlainStep<T, true, true, lane_rows, lane_columns>, Step>;
  using OutputStep = Choose<is_plain, PlainStep<T, true, false, lane_rows>, Step>;
  static constexpr int bands = warp_rows / ScoreStep::m;
  static_assert(!config.splits_f32 || bands == 1);
  using Scores = Band<ScoreStep, config.columns>;
  template <bool second>
  using Outputs = Band<OutputStep, second ? config.value_size : config.head_size>;

  TW_INLINE explicit AttentionBlock(const Task<config>& task) : task_(task) {}

  // The row of the sequence at which one of this warp's bands begins.
  TW_INLINE int band_row(int band) const {
    return task_.first_row + warp_row_ + band * ScoreStep::m;
  }

  // Calls use(visit) for each tile of columns, once it has arrived.
  template <class Use>
  TW_INLINE void stream(Use use) {
    TileWalk<config> walk(task_);
    if (walk.is_done()) {
      return;
    }
    start<config.rows, false>(resident<false>(), resident_rows<T, false>(task_), task_.first_row);
    if constexpr (!config.is_forward()) {
      start<config.rows, true>(resident<true>(), resident_rows<T, true>(task_), task_.first_row);
    }
    // The first round only loads, so that the code of the loads exists once.
    Visit loaded = {};
    bool has_loaded = false;
    while (has_loaded || !walk.is_done()) {
      wait_for_copies<0>();
      sync_block();
      const Visit visit = loaded;
      const bool is_ready = has_loaded;
      stage_ = (stage_ + 1) % config.stages;
      has_loaded = !walk.is_done() && (config.stages > 1 || !is_ready);
      if (has_loaded) {
        loaded = walk.visit();
        start_streamed(loaded, (stage_ + 1) % config.stages);
        walk.advance();
      }
      if (is_ready) {
        use(visit);
      }
    }
  }

  // scores = resident . streamed
  template <bool second>
  TW_INLINE void multiply_tiles(Scores (&scores)[bands]) const {
    constexpr int size = second ? config.value_size : config.head_size;
    const SharedTile<T, config.rows, size, true> rows = {resident<second>(), warp_row_};
    const SharedTile<T, config.columns, size, true> columns = {streamed<second>(stage_)};
    const auto load_a = [&](int band, int k) {
      return ScoreStep::load_a(rows, band * ScoreStep::m, k);
    };
    if constexpr (config.splits_f32) {
#pragma unroll 1
      for (int k = 0; k < unpadded_size<second>(); k += ScoreStep::k) {
        multiply_split(scores[0], load_a(0, k), columns, k, config.columns);
      }
    } else {
      multiply_bands<size>(scores, columns, load_a);
    }
  }

  // outputs += weights * streamed
  template <bool second>
  TW_INLINE void accumulate(Outputs<second> (&outputs)[bands], Scores (&weights)[bands]) const {
    const SharedTile<T, Outputs<second>::columns, config.columns, false> tile = {
        streamed<second>(stage_)};
    if constexpr (config.splits_f32) {
#pragma unroll
      for (int k = 0; k < config.columns; k += OutputStep::k) {
        multiply_split(outputs[0], OutputStep::from_sums(weights[0].values + k / ScoreStep::n),
                       tile, k, unpadded_size<second>());
      }
    } else if constexpr (ScoreStep::sums_are_fragments) {
      multiply_bands<config.columns>(outputs, tile, [&](int band, int k) {
        return as_fragment<T>(weights[band].values[k / ScoreStep::n]);
      });
    } else {
      const WeightTile staged = stage_weights(weights);
      multiply_bands<config.columns>(outputs, tile, [&](int band, int k) {
        return OutputStep::load_a(staged, band * ScoreStep::m, k);
      });
    }
  }

 private:
  using WeightTile = SharedTile<T, config.rows, config.columns, true>;
  static constexpr int head_bytes = config.head_size * sizeof(T);

  template <bool second>
  TW_INLINE int unpadded_size() const {
    return second ? task_.problem().value_size : task_.problem().head_size;
  }

  // Steps that split f32 cost so much that it pays to leave out a head's padding. The branches also
  // keep the compiler from starting more of them at once than the registers hold.
  template <class Sums, class Fragment, class Tile>
  static TW_INLINE void multiply_split(Sums& sums, const Fragment& a, const Tile& b_tile, int k,
                                       int columns) {
#pragma unroll
    for (int step = 0; step < Sums::steps; ++step) {
      if (step / 2 * 2 * Step::n < columns) {
        Step::multiply(sums.values[step], a, Step::load_b(b_tile, step * Step::n, k));
      }
    }
  }

  template <bool second>
  TW_INLINE uint32_t resident() const {
    return base_ + (second ? config.rows * head_bytes : 0);
  }

  template <bool second>
  TW_INLINE uint32_t streamed(int stage) const {
    return base_ + config.resident_bytes(sizeof(T)) + stage * config.stage_bytes(sizeof(T)) +
           (second ? config.columns * head_bytes : 0);
  }

  template <int lines, bool second>
  static TW_INLINE void start(uint32_t tile, const Rows<T>& rows, int first) {
    constexpr int line_bytes = (second ? config.value_size : config.head_size) * sizeof(T);
    start_rows<threads, lines, line_bytes, line_bytes>(tile, thread_index(), rows, first);
  }

  TW_INLINE void start_streamed(const Visit& visit, int stage) const {
    start<config.columns, false>(streamed<false>(stage), streamed_rows<T, false>(task_, visit),
                                 visit.column);
    start<config.columns, true>(streamed<true>(stage), streamed_rows<T, true>(task_, visit),
                                visit.column);
    close_copy_group();
  }

  // Each warp has its own rows of a tile after the stages.
  TW_INLINE WeightTile stage_weights(Scores (&weights)[bands]) const {
    const WeightTile tile = {streamed<false>(config.stages), warp_row_};
    sync_warp();
#pragma unroll
    for (int band = 0; band < bands; ++band) {
      weights[band].for_each([&](float weight, int slot, int offset) {
        const uint32_t place = WeightTile::place(
            warp_row_ + band * ScoreStep::m + Scores::row(slot), Scores::first_column() + offset);
        *reinterpret_cast<T*>(shared_pointer(tile.start + place)) = narrow<T>(weight);
      });
    }
    sync_warp();
    return tile;
  }

  const Task<config>& task_;
  const uint32_t base_ = shared_address(shared_memory());
  const int warp_row_ = warp_index() * warp_rows;
  int stage_ = 0;  // the one in use
};

}  // namespace tw::portable
