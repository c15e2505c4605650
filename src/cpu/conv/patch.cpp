#include "cpu/conv/patch.h"

#include <algorithm>
#include <cstring>

#include "core/dtype.h"

namespace tw::cpu {
namespace {

int64_t span_of(const Conv& problem, int axis, int64_t windows) {
  return (windows - 1) * problem.stride[axis] + (problem.taps[axis] - 1) * problem.dilation[axis] +
         1;
}

}  // namespace

ConvSizes PlaceBlock::place(int64_t index) const {
  ConvSizes place = unravel(index, count);
  std::ranges::transform(place, first, place.begin(), std::plus());
  return place;
}

PlaceLines::PlaceLines(const ConvTensor& tensor, const PlaceBlock& block) {
  for (int axis = width_axis; axis >= 0; --axis) {
    const std::optional<int64_t> joined = tensor.joined_stride(block.count, axis);
    if (!joined) {
      break;
    }
    length *= block.count[axis];
    stride = *joined;
  }
}

PlaceBlocks::PlaceBlocks(const ConvSizes& output, int64_t most) : total(output) {
  for (int axis = width_axis; axis >= 0; --axis) {
    size[axis] = even_size(total[axis], most);
    pieces[axis] = divide_up(total[axis], size[axis]);
    most = pieces[axis] > 1 ? 1 : most / size[axis];
  }
}

PlaceBlock PlaceBlocks::operator[](int64_t index) const {
  PlaceBlock block = {unravel(index, pieces), {}};
  for (int axis = 0; axis < conv_axes; ++axis) {
    block.first[axis] *= size[axis];
    block.count[axis] = smaller(size[axis], total[axis] - block.first[axis]);
  }
  return block;
}

void prefetch(Prefetcher& prefetcher, const ConvTensor& tensor, const PlaceBlock& block,
              int64_t group, Range channels, int64_t steps) {
  prefetcher.rest();
  if (product(block.count) == 0) {
    return;
  }
  const int64_t size = info(tensor.dtype).size;
  const std::byte* first = tensor.at(group, channels.first, block.first);
  const PlaceLines lines(tensor, block);
  if (tensor.channel_stride == 1) {
    prefetcher.aim(first, lines.length, channels.count * size, lines.stride * size, steps);
  } else if (lines.stride == 1) {
    prefetcher.aim(first, channels.count, lines.length * size, tensor.channel_stride * size, steps);
  }
}

Patch::Patch(const Kernels& kernels, const Conv& problem, const ConvSizes& size, int64_t pitch)
    : kernels_(kernels), problem_(problem), pitch_(pitch), bytes_(pitch * word_bytes) {
  for (int axis = width_axis; axis >= 0; --axis) {
    const int64_t span = span_of(problem, axis, size[axis]);
    const int64_t runs = problem.taps[axis] * size[axis];
    // Whole rows are copied faster than every other place of them.
    const bool is_spanned = runs > 0 && span <= (axis == width_axis ? 2 : 1) * runs;
    const bool has_steps = size[axis] > 1;
    axes_[axis] = {.is_spanned = is_spanned,
                   .place_step = bytes_,
                   .step = bytes_ * (is_spanned && has_steps ? problem.stride[axis] : 1),
                   .tap_step = bytes_ * (is_spanned ? problem.dilation[axis] : size[axis])};
    bytes_ *= is_spanned ? span : runs;
  }
  bytes_ = round_up(bytes_ + kernels.sizes.lanes * word_bytes, cache_line);
}

int64_t Patch::row_offset(const PlaceBlock& block, int64_t row) const {
  const int64_t plane = row / block.count[2];
  return plane / block.count[1] * axes_[0].step + plane % block.count[1] * axes_[1].step +
         row % block.count[2] * axes_[2].step;
}

int64_t Patch::tap_offset(int64_t tap) const {
  const ConvSizes place = unravel(tap, problem_.taps);
  return place[1] * axes_[1].tap_step + place[2] * axes_[2].tap_step + place[3] * tap_step();
}

PlaceBlock Patch::source(const PlaceBlock& block) const {
  PlaceBlock source = {};
  for (int axis = 0; axis < conv_axes; ++axis) {
    const int64_t first = block.first[axis] * problem_.stride[axis] - problem_.padding[axis];
    const int64_t end = first + span_of(problem_, axis, block.count[axis]);
    source.first[axis] = std::clamp<int64_t>(first, 0, problem_.input[axis]);
    source.count[axis] = std::clamp<int64_t>(end, 0, problem_.input[axis]) - source.first[axis];
  }
  return source;
}

template <class Visit>
void Patch::for_each_run(const PlaceBlock& block, int axis, Visit visit) const {
  const int64_t stride = problem_.stride[axis];
  const int64_t first = block.first[axis] * stride - problem_.padding[axis];
  if (axes_[axis].is_spanned) {
    visit(Run{first, span_of(problem_, axis, block.count[axis]), 1, 0});
    return;
  }
  for (int64_t tap = 0; tap < problem_.taps[axis]; ++tap) {
    visit(Run{first + tap * problem_.dilation[axis], block.count[axis], stride,
              tap * axes_[axis].tap_step});
  }
}

// Packing pads each place with zeros to whole vectors, which may reach into the next places. So all
// is written in the order of memory, and the last few channels of a run before the others.
void Patch::load_run(const Run& run, const std::byte* from, int64_t channels, std::byte* to) const {
  const auto places_before = [&](int64_t edge) {
    return std::clamp<int64_t>(divide_up(edge - run.first, run.spacing), 0, run.count);
  };
  const int64_t begin = from == nullptr ? 0 : places_before(0);
  const int64_t end = from == nullptr ? 0 : places_before(problem_.input[width_axis]);
  const Words words = {to, pitch_ * word_bytes};
  std::memset(to, 0, begin * words.stride);
  if (begin < end) {
    const ConvTensor& x = problem_.x;
    const int64_t size = info(x.dtype).size;
    from += (run.first + begin * run.spacing) * x.strides[width_axis] * size;
    const auto pack = [&](int64_t first, int64_t count) {
      if (count > 0) {
        kernels_.pack_rows(
            {from + first * x.channel_stride * size, x.strides[width_axis] * run.spacing,
             x.channel_stride, end - begin, count},
            words.from(begin, first / kernels_.group));
      }
    };
    const int64_t whole = channels - channels % (int64_t{kernels_.sizes.lanes} * kernels_.group);
    if (x.channel_stride == 1 && x.strides[width_axis] * run.spacing == channels &&
        pitch_ * kernels_.group == channels) {
      kernels_.pack_rows({from, 0, 1, 1, (end - begin) * channels}, words.from(begin, 0));
    } else {
      pack(whole, channels - whole);
      pack(0, whole);
    }
  }
  std::memset(words.from(end, 0).data, 0, (run.count - end) * words.stride);
}

template <int axis>
void Patch::load_axis(const PlaceBlock& block, const std::byte* from, int64_t channels,
                      std::byte* to) const {
  for_each_run(block, axis, [&](const Run& run) {
    if constexpr (axis == width_axis) {
      load_run(run, from, channels, to + run.offset);
    } else {
      const int64_t stride = problem_.x.strides[axis] * info(problem_.x.dtype).size;
      for (int64_t index = 0; index < run.count; ++index) {
        const int64_t place = run.first + index * run.spacing;
        const bool is_inside = from != nullptr && place >= 0 && place < problem_.input[axis];
        load_axis<axis + 1>(block, is_inside ? from + place * stride : nullptr, channels,
                            to + run.offset + index * axes_[axis].place_step);
      }
    }
  });
}

void Patch::load(const PlaceBlock& block, int64_t group, Range channels, std::byte* memory) const {
  load_axis<0>(block, problem_.x.at(group, channels.first, {}), channels.count, memory);
}

}  // namespace tw::cpu
