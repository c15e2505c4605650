#include "cpu/conv/weight_sums.h"

#include <algorithm>
#include <cstring>

#include "cpu/conv/passes.h"
#include "cpu/threads.h"

namespace tw::cpu {
namespace {

constexpr int64_t wanted_tasks = 16;
constexpr int64_t least_blocks = 8;  // in a part, which costs a pass over the sums
constexpr int64_t most_part_bytes = 8 << 20;

// Writes one filter's sums.
template <class T>
void write_filter(const Conv& problem, const WeightPiece& piece, int64_t filter, int64_t pitch) {
  const ConvTensor& weight = problem.weight;
  const auto* sums = reinterpret_cast<const float*>(piece.sums.from(filter, 0).data);
  T* first = reinterpret_cast<T*>(
      weight.at(piece.group, piece.channels.first, {piece.filters.first + filter}));
  const int64_t stride = weight.channel_stride;
  const int64_t channels = piece.channels.count;
  for (int64_t depth = 0; depth < problem.taps[1]; ++depth) {
    for (int64_t height = 0; height < problem.taps[2]; ++height) {
      T* to = first + depth * weight.strides[1] + height * weight.strides[2];
      for (int64_t tap = 0; tap < problem.taps[3]; ++tap, sums += pitch, to += weight.strides[3]) {
#pragma GCC unroll 4
        for (int64_t channel = 0; channel < channels; ++channel) {
          to[channel * stride] = narrow<T>(sums[channel]);
        }
      }
    }
  }
}

}  // namespace

void WeightSums::run(const Conv& problem, const Add& add) const {
  const ConvSizes grid = {1, problem.groups, divide_up(problem.filters, filters),
                          divide_up(problem.channels, channels)};
  const int64_t pieces = product(grid);
  const int64_t bytes = round_up(filters * row_words * word_bytes, cache_line);
  const int64_t parts = std::max<int64_t>(1, std::min({wanted_tasks / pieces, blocks / least_blocks,
                                                       most_part_bytes / pieces / bytes}));
  const ConvScratch scratch(parts > 1 ? pieces * parts * bytes : 0, workers, bytes + worker_bytes);
  const auto piece_at = [&](int64_t index, std::byte* sums) {
    const ConvSizes place = unravel(index, grid);
    return WeightPiece{place[1],
                       Range::piece(place[2], filters, problem.filters),
                       Range::piece(place[3], channels, problem.channels),
                       {sums, row_words * word_bytes}};
  };
  const auto write = [&](const WeightPiece& piece, Range some) {
    for (int64_t filter = some.first; filter < some.end(); ++filter) {
      auto* sums = reinterpret_cast<float*>(piece.sums.from(filter, 0).data);
      for (int64_t part = 1; part < parts; ++part) {
        std::transform(sums, sums + row_words, sums + part * bytes / word_bytes, sums, std::plus());
      }
      with_type(problem.weight.dtype,
                [&]<class T>(T) { write_filter<T>(problem, piece, filter, pitch); });
    }
  };

  parallel_for(pieces * parts, workers, [&](int64_t task, int worker) {
    std::byte* sums = parts > 1 ? scratch.shared() + task * bytes : scratch.of(worker);
    const WeightPiece piece = piece_at(task / parts, sums);
    std::memset(sums, 0, bytes);
    add(piece, Range::share(task % parts, parts, blocks), scratch.of(worker) + bytes);
    if (parts == 1) {
      write(piece, {0, piece.filters.count});
    }
  });
  parallel_for(parts > 1 ? pieces * parts : 0, workers, [&](int64_t task, int /*worker*/) {
    const int64_t index = task / parts;
    const WeightPiece piece = piece_at(index, scratch.shared() + index * parts * bytes);
    write(piece, Range::share(task % parts, parts, piece.filters.count));
  });
}

}  // namespace tw::cpu
