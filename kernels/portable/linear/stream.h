// A linear layer on a few rows of x, at the speed at which memory gives the weights.
//
// A block takes whole rows of WeightTiles, which lie one after another, and each warp an equal run
// of those tiles through a ring of its own. So no warp waits for another until the end, where the
// sums of a row that several have shared are added in order.
//
// The weights depend on no other kernel. So the rings fill while the kernel before still runs, and
// memory stays busy across the gap between the two.
#pragma once

#include "portable/linear/finish.h"
#include "portable/linear/narrow_sums.h"
#include "portable/linear/prepare.h"
#include "portable/linear/ring.h"

namespace tw::portable {

// With a chunk in its `format` the kernel prepares x, which is one row of X. Without, x has been.
template <class Block, class X, RowFormat format, OutputFormat output, LinearConfig config,
          template <int, int, int> class Ring = CopyRing>
class Stream {
 public:
  using Arguments = StreamArguments;
  static constexpr int threads = thread_count(config);
  static constexpr int max_registers = 64;  // so that two kernels fit on a processor

  static TW_INLINE void run(const Arguments& arguments) {
    allow_next_kernel();
    Stream stream(arguments);
    if constexpr (threads > workers) {
      if (stream.warp_ == config.warps) {
        stream.ring_.fill_rest(stream.tiles_);
        return;
      }
    }
    if constexpr (format.chunk > 0) {
      stream.run_one_row();
    } else {
      stream.run_prepared_rows();
    }
  }

 private:
  static constexpr int tile_bytes = Share<Block>::tile.bytes();
  static constexpr int max_rows = format.chunk > 0 ? 1 : StreamMemory::max_rows;
  static constexpr int workers = 32 * config.warps;
  using Pair = Vector<float, 2>;

  TW_INLINE explicit Stream(const Arguments& arguments)
      : arguments_(arguments),
        warp_(lane_count == 32 ? warp_index() : thread_index() / 32),
        first_row_(arguments.row_blocks.remainder(block_index()) * arguments.config.tile_m),
        first_column_(arguments.row_blocks.quotient(block_index()) * arguments.config.tile_n),
        columns_(smaller(arguments.config.tile_n, arguments.weights.n - first_column_)),
        x_{shared_address(shared_memory()) + arguments.memory.x, arguments.memory.pitch,
           max_rows == 1 ? 1 : smaller(arguments.config.tile_m, arguments.finish.m - first_row_)},
        tiles_{.data = arguments.weights.data +
                       int64_t{first_column_ / WeightTile::rows} * tile_columns() * tile_bytes,
               .count = divide_up(columns_, WeightTile::rows) * tile_columns(),
               .run = static_cast<int>(arguments.run.value),
               .slots = shared_address(shared_memory()) + arguments.memory.rings,
               .barriers = shared_address(shared_memory()) + StreamMemory::exchange_bytes},
        ring_(tiles_, warp_, thread_index() % 32) {}

  TW_INLINE int tile_columns() const { return static_cast<int>(arguments_.tile_columns.value); }

  // All that follows the wait is on the path from one kernel to the next. So addresses are worked
  // out before it, and the small vectors, which the weights have pushed out of L2, asked back.
  TW_INLINE void run_one_row() {
    const LinearFinish& finish = arguments_.finish;
    const int k = arguments_.weights.k;
    const int column = smaller(2 * thread_index(), (columns_ - 1) & ~1);
    const auto prefetch = [](const float* vector, int index) {
      if (vector != nullptr) {
        prefetch_to_l2(vector + index);
      }
    };
    prefetch(finish.column_scales, first_column_ + column);
    prefetch(finish.output.bias, first_column_ + column);
    prefetch(arguments_.input.norm_weight, smaller(32 * thread_index(), k - 1));
    warm(arguments_);
    RowPreparer<X, format, F16, workers> preparer(arguments_.input, 0, k,
                                                  reinterpret_cast<F16*>(shared_pointer(x_.start)),
                                                  arguments_.weights.padded_k(), shared_memory());
    ColumnPair<output> pair(finish, first_column_ + column);

    wait_for_earlier_kernels();
    const float scale = preparer.run();
    typename ColumnPair<output>::Row fetched;
    if (2 * thread_index() < columns_) {
      pair.fetch_columns();
      fetched = pair.fetch(0);
    }
    fetched.scale = scale;
    multiply();
    if (2 * thread_index() < columns_) {
      pair.finish(0, fetched, total(0, column));
    }
  }

  TW_INLINE void run_prepared_rows() {
    const PreparedRows& rows = arguments_.rows;
    wait_for_earlier_kernels();
    for (int row = 0; row < x_.count; ++row) {
      const F16* from = static_cast<const F16*>(rows.data) + (first_row_ + row) * rows.row_stride;
      for (int k = 8 * thread_index(); k < arguments_.weights.padded_k(); k += 8 * workers) {
        start_copy(x_.at(row, k), k < rows.length ? from + k : from, k < rows.length ? 16 : 0);
      }
    }
    close_copy_group();
    wait_for_copies<0>();
    sync_first<workers>();
    multiply();

    const int pairs = divide_up(columns_, 2);
    const int teams = workers / pairs;
    const int column = 2 * (thread_index() % pairs);
    if (const int team = thread_index() / pairs; team < teams) {
      ColumnPair<output> pair(arguments_.finish, first_column_ + column);
      pair.fetch_columns();
      pair.template finish_rows<2>(first_row_ + team, first_row_ + x_.count, teams,
                                   [&](int row) { return total(row - first_row_, column); });
    }
  }

  // Runs only move on, so a row of tiles plus a warp numbers a slot that no other pair has.
  TW_INLINE Pair& partial(int tile_row, int warp, int row, int row_pair) const {
    const int slot = (tile_row + warp) * x_.count + row;
    return reinterpret_cast<Pair*>(shared_memory() +
                                   arguments_.memory.sums)[slot * WeightTile::row_pairs + row_pair];
  }

  // Leaves the block's partial sums where all of it can read them.
  TW_INLINE void multiply() {
    const int share = thread_index() % 32;
    const int first_tile = warp_ * tiles_.run;
    int tile_row = static_cast<int>(arguments_.tile_columns.quotient(first_tile));
    int first = first_tile - tile_row * tile_columns();
#pragma unroll 1
    for (int left = tiles_.count_of(warp_); left > 0; ++tile_row, first = 0) {
      const int end = smaller(first + left, tile_columns());
      NarrowSums<max_rows> sums(x_, share);
#pragma unroll 1
      for (int k = first * WeightTile::depth; k < end * WeightTile::depth; k += WeightTile::depth) {
        sums.add(Share<Block>::load(ring_.front(), share), k);
        ring_.pop();
      }
      sums.hand_over([&](int row, const Pair& pair) {
        if (row < x_.count) {
          partial(tile_row, warp_, row, share / 4) = pair;
        }
      });
      left -= end - first;
    }
    sync_first<workers>();
  }

  // `row` and `column` count from the block's first.
  TW_INLINE Pair total(int row, uint32_t column) const {
    const int tile_row = column / WeightTile::rows;
    const int first = static_cast<int>(arguments_.run.quotient(tile_row * tile_columns()));
    const int last = static_cast<int>(arguments_.run.quotient((tile_row + 1) * tile_columns() - 1));
    const Pair* parts = &partial(tile_row, first, row, column % WeightTile::rows / 2);
    Pair sums = {};
#pragma unroll
    for (int warp = 0; warp < config.warps; ++warp) {
      if (warp <= last - first) {
        const Pair part = parts[warp * x_.count * WeightTile::row_pairs];
        sums = {sums[0] + part[0], sums[1] + part[1]};
      }
    }
    return sums;
  }

  const Arguments& arguments_;
  const int warp_;
  const int first_row_;     // of x
  const int first_column_;  // of the output, which is a row of the weights
  const int columns_;
  const NarrowRows x_;
  const BlockTiles tiles_;
  Ring<tile_bytes, config.warps, config.stages> ring_;
};

}  // namespace tw::portable
