// out = epilogue(A * B) on any GPU, one block per tile of the output or per Stream-K worker.
//
// All threads copy tiles of A and B into a ring of stages in shared memory, several steps ahead of
// their use. Each warp multiplies its own part of the tile, and loads the fragments of the next
// matrix step while the current one runs, across the barrier between stages too.
#pragma once

#include "portable/finisher.h"
#include "portable/join_pieces.h"
#include "portable/plain_step.h"
#include "portable/shared_tile.h"
#include "portable/static_for.h"
#include "portable/tile_gatherer.h"
#include "portable/tiles.h"

namespace tw::portable {

struct OverMatrices : MatrixOutputs {
  template <class T, class Tile, int threads>
  using LoaderOfA = TileLoader<T, Tile, threads>;

  static TW_INLINE const Matrix& a(const GemmArguments& arguments) { return arguments.a; }
};

template <class T, class Out, GemmLayout layout, GemmConfig config, class Plug = OverMatrices>
class Gemm {
 public:
  using Basic = typename Plug::template Arguments<GemmArguments>;
  using Arguments = WithExtras<Basic, layout.has_extras()>;
  static constexpr int threads = config.multiplying_warps() * lane_count;

  static TW_INLINE void run(const Arguments& arguments) {
    const Tiles<layout.is_grouped, layout.is_streamed> tiles = {arguments.basic.work,
                                                                arguments.extras()};
    Piece piece = tiles.first_piece(block_index());
    if (layout.may_have_no_tiles() && !tiles.has(piece.tile)) {
      return;
    }
    while (true) {
      const Position corner = tiles.corner(piece.tile, config.tile_m, config.tile_n);
      wait_for_earlier_kernels();
      Gemm gemm;
      gemm.multiply(arguments.basic, corner, piece.first_step, tiles.steps(piece));
      allow_next_kernel();
      // The patches of the store take the ring's place.
      wait_for_copies<0>();
      sync_block();
      if (!layout.is_streamed || gemm.join(arguments.extras(), piece)) {
        gemm.store(Plug::template finisher<Out, layout>(arguments), corner);
      }
      piece = tiles.piece_after(piece, block_index(), 0);
      if (!layout.is_streamed || piece.tile == StreamK::no_tile) {
        return;
      }
      sync_block();  // and the ring theirs
    }
  }

 private:
  using Step = Choose<MatrixStep<T>::exists, MatrixStep<T>,
                      PlainStep<T, layout.a_k_major, layout.b_k_major>>;
  using Sum = typename Step::Sum;
  using TileA = SharedTile<T, config.tile_m, config.tile_k, layout.a_k_major>;
  using TileB = SharedTile<T, config.tile_n, config.tile_k, layout.b_k_major>;

  static constexpr int stages = config.stages;
  static constexpr int warp_m = config.tile_m / config.warps_m;
  static constexpr int warp_n = config.tile_n / config.warps_n;
  static constexpr int steps_m = warp_m / Step::m;
  static constexpr int steps_n = warp_n / Step::n;
  static constexpr int steps_k = config.tile_k / Step::k;
  static constexpr int sum_count = steps_m * steps_n * Step::sum_count;
  static constexpr int run_steps =
      same_type<T, float> && sum_count <= 32 ? divide_up(32, config.tile_k) : 0;
  static_assert(warp_m % Step::m == 0 && warp_n % Step::n == 0);
  static_assert(steps_k % 2 == 0 || (steps_k == 1 && !copies_in_background));
  static_assert(Step::m <= max_step_rows);

  struct Fragments {
    typename Step::Fragment a[steps_m];
    typename Step::Fragment b[steps_n];
  };

  TW_INLINE TileA tile_a(uint32_t stage, int first_row = 0) const {
    return {ring_ + stage * (TileA::bytes + TileB::bytes), first_row};
  }
  TW_INLINE TileB tile_b(uint32_t stage, int first_column = 0) const {
    return {tile_a(stage).start + TileA::bytes, first_column};
  }

  TW_INLINE void load(Fragments& fragments, int stage, int k) const {
#pragma unroll
    for (int i = 0; i < steps_m; ++i) {
      fragments.a[i] = Step::load_a(tile_a(stage, warp_row_), i * Step::m, k);
    }
#pragma unroll
    for (int j = 0; j < steps_n; ++j) {
      fragments.b[j] = Step::load_b(tile_b(stage, warp_column_), j * Step::n, k);
    }
  }

  TW_INLINE void accumulate(const Fragments& fragments) {
#pragma unroll
    for (int i = 0; i < steps_m; ++i) {
#pragma unroll
      for (int j = 0; j < steps_n; ++j) {
        Step::multiply(sums_[i][j], fragments.a[i], fragments.b[j]);
      }
    }
  }

  struct Loaders {
    Choose<layout.gathers_a, TileGatherer<T, TileA, threads>,
           typename Plug::template LoaderOfA<T, TileA, threads>>
        a;
    Choose<layout.gathers_b, TileGatherer<T, TileB, threads>, TileLoader<T, TileB, threads>> b;
  };

  template <bool whole>
  TW_INLINE void fill(Loaders& loaders, int stage) const {
    loaders.a.template start_next<whole>(tile_a(stage));
    loaders.b.template start_next<whole>(tile_b(stage));
    close_copy_group();
  }

  static TW_INLINE void wait_for_next_stage() {
    wait_for_copies<stages - 2>();
    sync_block();
  }

  // Multiplies one stage, and starts to fill the one before it.
  template <bool whole>
  TW_INLINE void take_step(Loaders& loaders) {
    const int vacant = reading_ == 0 ? stages - 1 : reading_ - 1;
    if constexpr (steps_k == 1) {
      fill<whole>(loaders, vacant);  // the barrier comes at once, and this may be the next stage
    }
#pragma unroll
    for (int part = 0; part < steps_k; ++part) {
      if (part == steps_k - 1) {
        wait_for_next_stage();
        reading_ = reading_ == stages - 1 ? 0 : reading_ + 1;
      }
      load(fragments_[(part + 1) % 2], reading_, (part + 1) % steps_k * Step::k);
      if (part == 0 && steps_k > 1) {
        fill<whole>(loaders, vacant);
      }
      accumulate(fragments_[part % 2]);
      keep_order();
    }
    if constexpr (steps_k == 1) {
      fragments_[0] = fragments_[1];
    }
  }

  template <class Visit>
  TW_INLINE void for_each_sum(Visit visit) {
#pragma unroll
    for (int index = 0; index < sum_count; ++index) {
      const int step = index / Step::sum_count;
      visit(sums_[step / steps_n][step % steps_n][index % Step::sum_count], totals_[index]);
    }
  }

  // Rounding errors grow with the terms that are added in a row, so f32 is added in runs of 32
  // where the registers have room for the totals. The smallest tiles wait for memory, and so have
  // time to begin each run with what the total lost to rounding.
  TW_INLINE void set_aside(int step) {
    if constexpr (run_steps > 0) {
      if (step % run_steps == run_steps - 1) {
        for_each_sum([](Sum& sum, Sum& total) {
          const Sum before = total;
          total += sum;
          sum = sum_count <= 16 && magnitude(total) < infinity() ? sum - (total - before) : 0;
        });
      }
    }
  }

  TW_INLINE void multiply(const Basic& arguments, const Position& corner, int first_step,
                          const int& steps) {
    const Output& output = arguments.output;
    const int depth = steps * config.tile_k;
    const int k_begin = arguments.work.slice(corner) * depth + first_step * config.tile_k;
    const int k_end = smaller(arguments.k, k_begin + depth);
    Loaders loaders = {
        {Plug::a(arguments), output.m, {corner.outer, corner.inner, corner.row, k_begin}, k_end},
        {arguments.b, output.n, {corner.outer, corner.inner, corner.column, k_begin}, k_end}};
#pragma unroll 1
    for (int stage = 0; stage < stages - 1; ++stage) {
      fill<false>(loaders, stage);
    }
    wait_for_next_stage();
    load(fragments_[0], 0, 0);

    // Checking each copy against the edges takes more instructions than the copy, so most steps do
    // not. A copy through registers has that shortcut in itself.
    const bool is_inside = copies_in_background && !layout.gathers_a && !layout.gathers_b &&
                           corner.row + config.tile_m <= output.m &&
                           corner.column + config.tile_n <= output.n;
    const int unchecked = is_inside ? (k_end - k_begin) / config.tile_k - (stages - 1) : 0;
    int step = 0;
#pragma unroll 1
    for (; step < unchecked; ++step) {
      take_step<true>(loaders);
      set_aside(step);
    }
#pragma unroll 1
    for (; step < steps; ++step) {
      take_step<false>(loaders);
      set_aside(step);
    }
    if constexpr (run_steps > 0) {
      for_each_sum([](Sum& sum, Sum& total) { sum += total; });
    }
  }

  // Whether the sums are then those of the whole tile.
  TW_INLINE bool join(const GemmExtras* extras, const Piece& piece) {
    constexpr int count = Step::sum_count;
    const auto sum_at = [&](int index) -> Sum& {
      return sums_[index / count / steps_n][index / count % steps_n][index % count];
    };
    return PieceJoiner<Sum, sum_count, decltype(sum_at)>(*extras, warp_index(),
                                                         config.multiplying_warps(), sum_at)
        .join(piece, block_index());
  }

  template <class Finish>
  TW_INLINE void store(Finish finisher, const Position& corner) const {
    char* memory = shared_memory() + warp_index() * staged_sum_bytes(Step::m, warp_n, sizeof(Sum));
    const Patch<Sum, Step::m, warp_n> patch = {reinterpret_cast<Sum*>(memory)};
#pragma unroll 1
    for (int band = 0; band < steps_m; ++band) {
      static_switch<steps_m>(band, [&](auto i) {
#pragma unroll
        for (int j = 0; j < steps_n; ++j) {
#pragma unroll
          for (int index = 0; index < Step::sum_count; ++index) {
            patch.at(Step::row(index), j * Step::n + Step::column(index)) = sums_[i][j][index];
          }
        }
      });
      finisher.finish(patch, corner.moved(warp_row_ + band * Step::m, warp_column_));
    }
    finisher.close();
  }

  const int warp_row_ = warp_index() % config.warps_m * warp_m;
  const int warp_column_ = warp_index() / config.warps_m * warp_n;
  const uint32_t ring_ = shared_address(shared_memory());
  int reading_ = 0;  // the stage
  Fragments fragments_[2];
  Sum sums_[steps_m][steps_n][Step::sum_count] = {};
  Sum totals_[run_steps > 0 ? sum_count : 1] = {};
};

}  // namespace tw::portable
