// Gathers the problems of an op into as few launches as their types allow.
#pragma once

#include <vector>

#include "common/rows/launch.h"
#include "gpu/gpu.h"

namespace tw::gpu {

class RowLists {
 public:
  // `count` is how many problems there may be.
  RowLists(Gpu& gpu, size_t count);

  // False unless the problem is contiguous. Problems of the same types share settings.
  bool add(const RowProblem& problem);

  void launch(tw_stream stream) const;

 private:
  struct List {
    RowConfig config;
    Launch launch;
    RowList<long_row_list> arguments;
  };

  Gpu& gpu_;
  int capacity_;
  std::vector<List> lists_;
};

}  // namespace tw::gpu
