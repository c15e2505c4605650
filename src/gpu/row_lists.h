// Gathers the problems of an elementwise op into as few launches as their types allow.
#pragma once

#include <vector>

#include "common/rows/launch.h"
#include "gpu/gpu.h"

namespace tw::gpu {

class RowLists {
 public:
  explicit RowLists(Gpu& gpu) : gpu_(gpu) {}

  // False unless the problem is one contiguous row. Problems of the same types share settings.
  bool add(const RowProblem& problem);

  void launch(tw_stream stream) const;

 private:
  struct List {
    RowConfig config;
    Launch launch;
    RowList arguments;
  };

  Gpu& gpu_;
  std::vector<List> lists_;
};

}  // namespace tw::gpu
