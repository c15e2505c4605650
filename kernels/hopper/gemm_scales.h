// The scales of the Hopper GEMM: those of blocks, which travel with the stages, and those of rows
// and columns, which meet the finished sums.
#pragma once

#include "hopper/gemm_stages.h"
#include "portable/tiles.h"

namespace tw::hopper {

// Where a lane finds its share of the scales of every `spacing`th of a tile's lines. All that can
// be is worked out once, since one warp has to keep up with the tensor cores.
template <int lines, int spacing>
class LineScales {
 public:
  // The tile's lines begin at `first`, and the operand's end at `end`.
  TW_INLINE LineScales(const BlockScales& scales, const Position& tile, int first, int end)
      : scales_(scales) {
    const Matrix& values = scales.values;
    const float* start =
        static_cast<const float*>(values.data) + values.offset(tile.outer, tile.inner, 0, 0);
    is_dense_ = spacing == 1 && scales.line_shift == 0 && values.row_stride == 1 &&
                first + lines <= end && values.column_stride % 4 == 0 &&
                reinterpret_cast<uint64_t>(start) % 16 == 0;
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      const int line = first + (turn * lane_count + lane_index()) * (is_dense_ ? 4 : spacing);
      from_[turn] = start + (smaller(line, end - 1) >> scales.line_shift) * values.row_stride;
    }
  }

  TW_INLINE void copy(uint32_t to, int k) const {
    const int64_t offset = (k >> scales_.depth_shift) * scales_.values.column_stride;
    if (is_dense_) {
      copy_pieces<4>(to, offset);
    } else if (scales_.values.data != nullptr) {
      copy_pieces<1>(to, offset);
    }
  }

 private:
  static constexpr int count = divide_up(lines, spacing);
  static constexpr int turns = divide_up(count, lane_count);

  template <int length>
  TW_INLINE void copy_pieces(uint32_t to, int64_t offset) const {
#pragma unroll
    for (int turn = 0; turn < divide_up(turns, length); ++turn) {
      const int index = (turn * lane_count + lane_index()) * length;
      if (index < count) {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to + 4 * index),
                     "l"(from_[turn] + offset), "n"(4 * length));
      }
    }
  }

  const BlockScales& scales_;
  bool is_dense_;  // a lane can copy four at once
  const float* from_[turns];
};

// One warp's copies of block scales into the ring. TMA would need them aligned and contiguous along
// the lines, which callers' scales often are not.
template <class T, GemmLayout layout, GemmConfig config>
class ScaleLoader {
 public:
  using Stages = GemmStages<T, layout, config>;

  // An operand that has no scales gets ones, once. So this comes before the barriers are published.
  TW_INLINE ScaleLoader(const HopperGemmArguments& arguments, const GemmExtras& extras,
                        Stages& stages)
      : arguments_(arguments), extras_(extras), stages_(stages) {
    if (extras.a_scales.values.data == nullptr || extras.b_scales.values.data == nullptr) {
      const int count = arguments.stages * (config.tile_m + config.tile_n);
      for (int index = lane_index(); index < count; index += lane_count) {
        stages.scales(0)[index] = 1;
      }
    }
  }

  // Loads those of one piece of a tile.
  TW_INLINE void load(const Position& corner, int skipped_steps, const int& steps) {
    constexpr int spacing = layout.summing == GemmSumming::column_scaled ? 1 : 64;
    const Output& output = arguments_.output;
    const LineScales<config.tile_m, 1> a(extras_.a_scales, corner, corner.row, output.m);
    const LineScales<config.tile_n, spacing> b(extras_.b_scales, corner, corner.column, output.n);
    const GemmWork& work = arguments_.work;
    const int first_step =
        (work.slice(corner) * cluster_size_z() + place_z()) * work.steps + skipped_steps;
    Ring& ring = stages_.ring;
#pragma unroll 1
    for (int step = first_step; step < first_step + steps; ++step) {
      // Steps past the end of K have sums of zero, and repeat the last scales.
      const int k = smaller(step, extras_.last_step) * config.tile_k;
      const uint32_t to = shared_address(stages_.scales(ring.stage()));
      ring.wait_until_empty();
      a.copy(to, k);
      b.copy(to + config.tile_m * sizeof(float), k);
      ring.full(ring.stage()).arrive_after_copies();
      ring.advance();
    }
  }

 private:
  const HopperGemmArguments& arguments_;
  const GemmExtras& extras_;
  Stages& stages_;
};

// Multiplies sums by the f32 scales of their rows and columns, and hands them on as floats.
template <class Store, int columns, int slabs>
class ScaledStore {
 public:
  using Floats = WgmmaSums<BF16, columns>;

  TW_INLINE ScaledStore(Store& store, const Output& output, const RareSteps& rare)
      : store_(store), output_(output), rare_(rare) {}

  // A lane fetches the scales of its own rows, and one of every 32 columns.
  TW_INLINE void prepare(const Position& corner) {
#pragma unroll
    for (int index = 0; index < 2 * slabs; ++index) {
      const int row = index / 2 * warpgroup_rows + Floats::row(index % 2);
      rows_[index] = fetch(rare_.row_scale, corner.moved(row, 0));
    }
#pragma unroll
    for (int index = 0; index < lane_columns; ++index) {
      columns_[index] =
          fetch(rare_.column_scale, corner.moved(0, index * lane_count + lane_index()));
    }
    store_.prepare(corner);
  }

  template <class Sums>
  TW_INLINE void store(Sums (&sums)[slabs], const Position& corner) {
    Floats scaled[slabs];
#pragma unroll
    for (int index = 0; index < columns / 4; ++index) {
      const int group = index / 2;
      const float column = read_lane(columns_[group / 4], Sums::column(group % 4) + index % 2);
#pragma unroll
      for (int row = 0; row < 2 * slabs; ++row) {
        const int place = 4 * group + row % 2 * 2 + index % 2;
        const auto sum = bit_cast<typename Sums::Sum>(sums[row / 2].bits[place]);
        scaled[row / 2].bits[place] =
            bit_cast<uint32_t>(static_cast<float>(sum) * rows_[row] * column);
      }
    }
    store_.store(scaled, corner);
    // The next tile's first wgmma ignores the old sums, but names them. Unless they are
    // overwritten, the compiler keeps them beside the scaled ones.
    TW_COPY_BYTES(sums, scaled, sizeof(scaled));
  }

 private:
  static constexpr int lane_columns = divide_up(columns, lane_count);

  TW_INLINE float fetch(const Matrix& scale, const Position& at) const {
    const int64_t offset = scale.offset(at.outer, at.inner, smaller(at.row, output_.m - 1),
                                        smaller(at.column, output_.n - 1));
    return scale.data == nullptr ? 1 : static_cast<const float*>(scale.data)[offset];
  }

  Store& store_;
  const Output& output_;
  const RareSteps& rare_;
  float rows_[2 * slabs];
  float columns_[lane_columns];
};

}  // namespace tw::hopper
