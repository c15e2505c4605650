// Depthwise convolution has no sum over channels, so vectors run across the channels of a patch.
// One micro-kernel serves both ways: forward it sums over the taps for a row of places, and for the
// weights it sums over the places for a row of taps.
#include <algorithm>

#include "cpu/conv/passes.h"
#include "cpu/conv/weight_sums.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

constexpr int64_t block_places = 256;

// Where the channels lie last, many of them make long runs of memory. But a tile's windows have to
// stay in L1.
int64_t width_for(const Kernels& kernels, const Conv& problem) {
  const int64_t most = product(problem.taps) > 16 ? 64 : 192;
  const int64_t unit = int64_t{kernels.sizes.lanes} * lane_vectors;
  return problem.y.channel_stride == 1 ? round_up(even_size(problem.channels, most), unit) : unit;
}

// What both ways share. Channels are taken `width` at a time.
struct Plan {
  int64_t width;
  int64_t stride;  // bytes in a row of that many
  int64_t taps;
  PlaceBlocks blocks;
  Patch patch;
  int workers;

  Plan(const Kernels& kernels, const Conv& problem)
      : width(width_for(kernels, problem)),
        stride(width * word_bytes),
        taps(product(problem.taps)),
        blocks(problem.output, block_places),
        patch(kernels, problem, blocks.size, width),
        // Copying in and out costs as much as a good many taps.
        workers(workers_for_words(kernels,
                                  static_cast<double>(problem.channels * product(problem.output)) *
                                      static_cast<double>(2 * taps + 32))) {}
};

// Copies a box of a tensor's places as rows of f32.
void load_places(const Kernels& kernels, const ConvTensor& tensor, const PlaceBlock& block,
                 Range channels, Words rows) {
  const PlaceLines lines(tensor, block);
  for (int64_t place = 0; place < product(block.count); place += lines.length) {
    kernels.pack_rows({tensor.at(0, channels.first, block.place(place)), lines.stride,
                       tensor.channel_stride, lines.length, channels.count},
                      rows.from(place, 0));
  }
}

}  // namespace

void convolve_depthwise(const Kernels& kernels, const Conv& problem) {
  const Plan plan(kernels, problem);
  std::vector<int64_t> offsets(plan.taps);
  for (int64_t tap = 0; tap < plan.taps; ++tap) {
    offsets[tap] = plan.patch.tap_offset(tap);
  }
  const ConvScratch scratch(0, plan.workers,
                            plan.patch.bytes() + (plan.taps + block_places + 1) * plan.stride);
  // Tasks follow each other in the order of memory.
  const bool has_channels_last = problem.y.channel_stride == 1;
  const int64_t pieces = divide_up(problem.channels, plan.width);
  const int64_t steps = pieces * plan.blocks.count();
  const int64_t tasks = smaller(steps, 4 * int64_t{plan.workers});
  parallel_for(tasks, plan.workers, [&](int64_t task, int worker) {
    std::byte* patch = scratch.of(worker);
    const Words weights = {patch + plan.patch.bytes(), plan.stride};
    const Words sums = weights.from(plan.taps, 0);
    const Range share = Range::share(task, tasks, steps);
    for (int64_t step = share.first; step < share.end(); ++step) {
      const Range channels =
          Range::piece(has_channels_last ? step % pieces : step / plan.blocks.count(), plan.width,
                       problem.channels);
      const PlaceBlock block =
          plan.blocks[has_channels_last ? step / pieces : step % plan.blocks.count()];
      load_places(kernels, problem.weight, {{}, problem.taps}, channels, weights);
      plan.patch.load(block, 0, channels, patch);
      for (int64_t row = 0; row < block.rows(); ++row) {
        kernels.multiply_lanes(
            {.a = {patch + plan.patch.row_offset(block, row), plan.patch.window_step()},
             .offsets = offsets,
             .b = weights,
             .rows = block.width(),
             .words = plan.width,
             .sums = sums.from(row * block.width(), 0)});
      }
      finish_block(kernels, problem, block, 0, channels, sums);
    }
  });
}

void find_depthwise_weight_gradient(const Kernels& kernels, const Conv& problem) {
  const Plan plan(kernels, problem);
  const WeightSums sums = {.filters = 1,
                           .channels = plan.width,
                           .pitch = plan.width,
                           .row_words = plan.taps * plan.width,
                           .blocks = plan.blocks.count(),
                           .worker_bytes = plan.patch.bytes() + block_places * plan.stride,
                           .workers = plan.workers};
  sums.run(problem, [&](const WeightPiece& piece, Range blocks, std::byte* patch) {
    const Words y = {patch + plan.patch.bytes(), plan.stride};
    const bool has_x = problem.x.data != nullptr;
    if (!has_x) {
      std::fill_n(reinterpret_cast<float*>(patch), plan.width, 1.0F);
    }
    std::array<int64_t, block_places> offsets = {};
    for (int64_t index = blocks.first; index < blocks.end(); ++index) {
      const PlaceBlock block = plan.blocks[index];
      load_places(kernels, problem.y, block, piece.channels, y);
      if (has_x) {
        plan.patch.load(block, 0, piece.channels, patch);
        for (int64_t row = 0; row < block.rows(); ++row) {
          const int64_t first = plan.patch.row_offset(block, row);
          for (int64_t place = 0; place < block.width(); ++place) {
            offsets[row * block.width() + place] = first + place * plan.patch.window_step();
          }
        }
      }
      const int64_t places = product(block.count);
      const int64_t chain = even_size(places, longest_chain(kernels, problem));
      for (int64_t first = 0; first < places; first += chain) {
        for (int64_t tap = 0; tap < plan.taps; tap += problem.taps[width_axis]) {
          kernels.multiply_lanes(
              {.a = {patch + plan.patch.tap_offset(tap), plan.patch.tap_step()},
               .offsets = std::span(offsets).subspan(first, smaller(chain, places - first)),
               .b = y.from(first, 0),
               .rows = problem.taps[width_axis],
               .words = plan.width,
               .sums = {piece.sums.from(0, tap * plan.width).data, plan.stride},
               .adds = true});
        }
      }
    }
  });
}

}  // namespace tw::cpu
