// A group of ranks, for collectives and for DiLoCo.
#pragma once

#include <memory>
#include <string>

#include "tensorcore/distributed.h"
#include "tilewright/group.h"

struct tc_dist_ctx {
  tc_context* context = nullptr;
  int size = 1;
  int rank = 0;
  std::string url;  // the library's; empty in a world of one
  std::shared_ptr<tw_group> group;
  int dilocos = 0;  // made so far, which names the next one's meeting
};
