// The loops that serve one convolution problem, and what they share.
#pragma once

#include <algorithm>
#include <cmath>

#include "cpu/conv/patch.h"
#include "cpu/memory.h"

namespace tw::cpu {

// The depthwise ones take Conv::by_channels, and kernels whose words are f32.
void convolve(const Kernels& kernels, const Conv& problem);
void convolve_depthwise(const Kernels& kernels, const Conv& problem);
void find_weight_gradient(const Kernels& kernels, const Conv& problem);
void find_depthwise_weight_gradient(const Kernels& kernels, const Conv& problem);

// The kernels of the same family that widen `dtype` to f32.
const Kernels& widening_kernels(const Kernels& kernels, DType dtype);

inline constexpr int64_t long_f32_chain = 200;

// Rounding errors grow with the words that are added in a row: see matmul's plan. PyTorch errs less
// on one small image and on a single tap. The best chain for a weight gradient goes with the root
// of its places.
inline int64_t longest_chain(const Kernels& kernels, const Conv& problem) {
  if (kernels.dtype != DType::f32) {
    return 512;
  }
  const int64_t places = product(problem.output);
  const bool is_small = problem.output[0] == 1 && places * problem.channels <= 32768;
  const bool has_one_tap = !problem.is_weight_gradient && product(problem.taps) == 1;
  const int64_t most = is_small || has_one_tap ? 48 : long_f32_chain;
  return problem.is_weight_gradient
             ? std::clamp<int64_t>(std::llround(2.5 * std::sqrt(places)), 16, most)
             : most;
}

// Threads for this many multiply-adds of whole words, or as many lanes of other work.
int workers_for_words(const Kernels& kernels, double words);

// Adds the bias to a block's sums for some filters, [place][filter], and writes them to y.
void finish_block(const Kernels& kernels, const Conv& problem, const PlaceBlock& block,
                  int64_t group, Range filters, ConstWords sums);

// One part for all workers, and one for each. Weights come in any size, so beyond the bound on a
// thread's scratch the memory is the call's own.
class ConvScratch {
 public:
  ConvScratch(int64_t shared_bytes, int workers, int64_t worker_bytes);

  [[nodiscard]] std::byte* shared() const { return shared_; }
  [[nodiscard]] std::byte* of(int worker) const { return workers_ + worker * worker_bytes_; }

 private:
  int64_t worker_bytes_;
  Memory owned_;
  std::byte* shared_;
  std::byte* workers_;
};

}  // namespace tw::cpu
