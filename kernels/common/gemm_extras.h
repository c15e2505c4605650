// The arguments of GPU matmul kernels that only some of them take.
#pragma once

#include "common/coding.h"
#include "common/fault.h"
#include "common/gemm_arguments.h"
#include "common/gemm_config.h"
#include "common/groups.h"
#include "common/stream_k.h"
#include "common/whole_epilogue.h"

namespace tw {

// An f32 product is queued both in bf16 parts and in plain multiply-adds. The kernel that splits
// the operands sets a flag if one of their values cannot be split, and that decides which of them
// runs.
struct Condition {
  uint32_t* flag = nullptr;  // null: always
  bool if_set = false;

  // Only after the wait for earlier kernels.
  [[nodiscard]] TW_INLINE bool holds() const { return flag == nullptr || (*flag != 0) == if_set; }
};

// A row of tiles, or of clusters of them, that lies in one group.
struct GroupTile {
  int group;
  int first_row;
};

// Made on the device, by ScheduleGroups.
struct GroupSchedule {
  TileGrid* grid = nullptr;  // one matrix, whose rows of tiles are those below
  GroupTile* tiles = nullptr;
};

struct GemmExtras {
  BlockScales a_scales;  // those that the main loop applies
  BlockScales b_scales;
  int last_step = 0;  // of K that has such scales
  Condition condition;
  Groups groups;
  GroupSchedule schedule;
  StreamK stream = {};
  StreamKParts parts;
  RareSteps rare;
};

// The host always passes extras. A kernel that needs none takes only what comes before them.
template <class Basic, bool has_extras = true>
struct WithExtras {
  Basic basic;
  GemmExtras more;

  [[nodiscard]] TW_INLINE const GemmExtras* extras() const { return &more; }
};

template <class Basic>
struct WithExtras<Basic, false> {
  Basic basic;

  static TW_INLINE const GemmExtras* extras() { return nullptr; }
};

struct ScheduleGroupsArguments {
  Groups groups;
  int count;
  int m;
  int tile_rows;
  int columns;  // of tiles
  int band;
  GroupSchedule schedule;
  FaultFlag fault;
};

// The part of K that an f32 operand stores as three lines of bf16 parts: low, high and middle.
constexpr int split_depth = 64;

// A relayout that also decodes. Its chunks are coded_run elements, and `columns` counts values.
struct DecodeArguments {
  RelayoutArguments copy;
  Coding coding;
  Condition condition;
};

}  // namespace tw
