// Convolution in the Hopper main loop. In its im2col mode, TMA walks from window to window of x,
// across rows and images, and loads 128 bytes of channels at one tap of each: a box of A.
#pragma once

#include "hopper/gemm.h"
#include "portable/conv/finisher.h"

namespace tw::hopper {

// Stands in for MatrixBoxes. A box's x is a column of the windows, and its y is a place.
class WindowBoxes {
 public:
  TW_INLINE WindowBoxes(const WithWindows<HopperGemmArguments>& arguments, const TensorMap& map)
      : windows_(arguments.windows), has_depth_(arguments.has_depth), map_(map) {}

  TW_INLINE void prefetch(const Coordinates& /*at*/) const {}

  // Never called: the clusters of a convolution share only B.
  TW_INLINE void multicast(uint32_t /*to*/, const Coordinates& /*at*/, Barrier /*done*/,
                           uint16_t /*ranks*/) const {}

  TW_INLINE void load(uint32_t to, const Coordinates& at, Barrier done) const {
    const Place corner = windows_.corner(windows_.places.locate(at.y));
    const Place reach = windows_.reach_of_column(at.x);
    // Past the last tap come channels that x does not have, and so zeros.
    constexpr int no_channel = 1 << 30;
    const int channel = reach.image > 0 ? no_channel
                                        : at.z * static_cast<int>(windows_.x.inner_stride) +
                                              static_cast<int>(windows_.pitch.remainder(at.x));
    const auto deep = static_cast<uint16_t>(reach.depth);
    const auto down = static_cast<uint16_t>(reach.height);
    const auto along = static_cast<uint16_t>(reach.width);
    if (has_depth_) {
      asm volatile(
          "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
          " [%0], [%1, {%2, %3, %4, %5, %6}], [%7], {%8, %9, %10};" ::"r"(to),
          "l"(&map_), "r"(channel), "r"(corner.width), "r"(corner.height), "r"(corner.depth),
          "r"(corner.image), "r"(done.address), "h"(along), "h"(down), "h"(deep)
          : "memory");
    } else {
      asm volatile(
          "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
          " [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(to),
          "l"(&map_), "r"(channel), "r"(corner.width), "r"(corner.height), "r"(corner.image),
          "r"(done.address), "h"(along), "h"(down)
          : "memory");
    }
  }

 private:
  const Windows& windows_;
  const bool& has_depth_;
  const TensorMap& map_;
};

struct OverWindows : PlaceOutputs {
  using BoxesOfA = WindowBoxes;
};

}  // namespace tw::hopper
