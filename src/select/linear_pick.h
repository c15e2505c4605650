// Chooses how a GPU runs a linear layer.
#pragma once

#include <string>
#include <string_view>

#include "common/linear_config.h"
#include "core/weight_type.h"
#include "select/gpu_target.h"

namespace tw::select {

struct LinearShape {
  const WeightType* type = nullptr;
  int m = 0;
  int n = 0;
  int k = 0;
  bool has_norm = false;

  auto operator<=>(const LinearShape&) const = default;
};

// `kernel` is empty, a family, or a name. Fields that a name leaves out are as in the best pick.
LinearConfig pick_linear(const LinearShape& shape, const GpuTarget& target,
                         std::string_view kernel);

int shared_bytes(const LinearConfig& config, const LinearShape& shape, const GpuTarget& target);

// "hopper stream tile_m=1 tile_n=32 warps=8 stages=6 cluster_k=1"
std::string config_name(const LinearConfig& config);

}  // namespace tw::select
