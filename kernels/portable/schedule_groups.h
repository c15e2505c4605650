// Cuts groups of rows into tiles, for a GEMM that follows. One warp takes a group to a lane, and
// finds where each one's tiles go in the list by a running sum across the lanes.
//
// If a size is bad it raises a fault, and the GEMM gets no tiles at all.
#pragma once

#include "common/gemm_extras.h"

namespace tw::portable {

struct ScheduleGroups {
  using Arguments = ScheduleGroupsArguments;
  static constexpr int threads = lane_count;

  static TW_INLINE void run(const Arguments& arguments) {
    wait_for_earlier_kernels();
    allow_next_kernel();
    int listed = 0;
    for (int first = 0; first < arguments.count; first += lane_count) {
      const int group = first + lane_index();
      const auto rows = group < arguments.count ? arguments.groups.rows(group) : Groups::Rows{};
      const int bad = first_lane_where(!Groups::fit(rows, arguments.m));
      if (bad < lane_count) {
        arguments.fault.raise(Fault::group_sizes, first + bad);
        listed = 0;
        break;
      }
      const int tiles = divide_up(rows.end - rows.begin, arguments.tile_rows);
      const int end = listed + running_sum(tiles);
      for (int tile = 0; tile < tiles; ++tile) {
        arguments.schedule.tiles[end - tiles + tile] = {group,
                                                        rows.begin + tile * arguments.tile_rows};
      }
      listed = read_lane(end, lane_count - 1);
    }
    if (lane_index() == 0) {
      *arguments.schedule.grid =
          listed == 0 ? TileGrid{} : TileGrid::of(listed, arguments.columns, arguments.band, {});
    }
  }

 private:
  // Of this lane's value and those of the lanes before it.
  static TW_INLINE int running_sum(int value) {
#pragma unroll
    for (int distance = 1; distance < lane_count; distance *= 2) {
      const int before = read_lane(value, larger(lane_index() - distance, 0));
      value += lane_index() < distance ? 0 : before;
    }
    return value;
  }
};

}  // namespace tw::portable
