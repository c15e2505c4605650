#include "gpu/conv_tensors.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/dtype.h"
#include "select/conv_pick.h"

namespace tw::gpu {
namespace {

constexpr int chunk_bytes = RelayoutArguments::chunk_bytes;

// Whether each chunk's worth of places is contiguous and aligned.
bool has_chunks_of_places(ConvTensor tensor, const ConvSizes& sizes) {
  int64_t run = 1;
  for (int axis = width_axis; axis >= 0 && (sizes[axis] == 1 || tensor.strides[axis] == run);
       --axis) {
    run *= sizes[axis];
    tensor.strides[axis] = 0;
  }
  tensor.strides[width_axis] += std::exchange(tensor.channel_stride, 1);
  return select::has_aligned_channels(tensor, run);
}

bool has_places_closer(const ConvTensor& tensor) {
  return std::ranges::any_of(tensor.strides, [&](int64_t stride) {
    return stride != 0 && std::abs(stride) < std::abs(tensor.channel_stride);
  });
}

}  // namespace

KernelSource place_relayout_kernel(DType dtype, bool takes_squares) {
  const int size = info(dtype).size;
  return {fmt::format("tw_relayout_places_{}", 8 * size), "portable/conv/relayout.h",
          fmt::format("portable::RelayoutPlaces<uint{}_t, {}>", 8 * size,
                      takes_squares ? chunk_bytes / size : 1)};
}

Place as_place(const ConvSizes& sizes) {
  return {static_cast<int>(sizes[0]), static_cast<int>(sizes[1]), static_cast<int>(sizes[2]),
          static_cast<int>(sizes[3])};
}

PlaceGrid place_grid(const ConvSizes& sizes) {
  const auto divisor = [&](int axis) { return Divisor::of(std::max<int64_t>(sizes[axis], 1)); };
  return {divisor(1), divisor(2), divisor(3)};
}

PlaceMatrix place_matrix(const ConvTensor& tensor, const ConvSizes& sizes) {
  const auto [image, depth, height, width] = tensor.strides;
  return {.data = tensor.data,
          .grid = place_grid(sizes),
          .strides = {image, depth, height, width},
          .column_stride = tensor.channel_stride,
          .inner_stride = tensor.group_stride,
          .outer_stride = 0};
}

Windows windows_of(const Conv& problem, const ConvTensor& x, int64_t pitch) {
  return {.x = place_matrix(x, problem.input),
          .places = place_grid(problem.output),
          .taps = place_grid(problem.taps),
          .pitch = Divisor::of(pitch),
          .size = as_place(problem.input),
          .stride = as_place(problem.stride),
          .dilation = as_place(problem.dilation),
          .padding = as_place(problem.padding)};
}

Matrix bias_matrix(const Conv& problem) {
  const ConvTensor& bias = problem.bias;
  return {bias.data, bias.dtype, 0, bias.channel_stride, 0, bias.group_stride};
}

ConvSizes weight_sizes(const Conv& problem) {
  ConvSizes sizes = problem.taps;
  sizes[0] = problem.filters;
  return sizes;
}

ConvTensor DenseChannels::view(DType dtype, void* data) const {
  ConvTensor tensor = {.data = data, .dtype = dtype, .channel_stride = 1};
  int64_t stride = has_groups_first ? pitch : groups * pitch;
  for (int axis = width_axis; axis >= 0; stride *= sizes[axis--]) {
    tensor.strides[axis] = sizes[axis] > 1 ? stride : 0;
  }
  if (groups > 1) {
    tensor.group_stride = has_groups_first ? stride : pitch;
  }
  return tensor;
}

ConvTensor ConvInput::in(const Scratch& scratch) const {
  ConvTensor placed = tensor;
  placed.data = offset ? scratch.data() + *offset : tensor.data;
  return placed;
}

ConvInput ConvCopies::dense(const ConvTensor& from, const DenseChannels& form) {
  if (form.pitch == form.channels && select::has_aligned_channels(from, form.channels) &&
      from == form.view(from.dtype, from.data)) {
    return {from};
  }
  for (const Copy& copy : copies_) {
    if (copy.from == from && copy.form == form) {
      return copy.to;
    }
  }
  const int64_t size = info(from.dtype).size;
  const int64_t rows = product(form.sizes);
  const ConvInput to = {form.view(from.dtype, nullptr),
                        scratch_.reserve(rows * form.groups * form.pitch * size)};
  const bool takes_squares = has_chunks_of_places(from, form.sizes);
  // Squares fill a cache line of each row. Single rows that are gathered fill a sector.
  const uint64_t most_chunks = takes_squares ? 8 : (has_places_closer(from) ? 2 : 64);
  const int64_t chunks = form.pitch * size / chunk_bytes;
  const auto block_chunks =
      static_cast<int>(std::min(most_chunks, std::bit_ceil<uint64_t>(chunks)));
  const int64_t block_rows =
      RelayoutArguments::threads / block_chunks * (takes_squares ? chunk_bytes / size : 1);
  copies_.push_back({from,
                     form,
                     to,
                     gpu_.function(place_relayout_kernel(from.dtype, takes_squares)),
                     {.from = place_matrix(from, form.sizes),
                      .to = {.row_stride = to.tensor.joined_stride(form.sizes).value_or(0),
                             .column_stride = 1,
                             .inner_stride = to.tensor.group_stride},
                      .rows = static_cast<int>(rows),
                      .columns = static_cast<int>(form.channels),
                      .block_chunks = block_chunks,
                      .grid = tile_grid(divide_up(rows, block_rows),
                                        divide_up(chunks, block_chunks), 1, {1, form.groups}),
                      .zeros = static_cast<int>(form.pitch - form.channels)}});
  return to;
}

ConvInput ConvCopies::best_form(const ConvTensor& image, const ConvSizes& sizes,
                                int64_t channels) const {
  const auto copy = std::ranges::find_if(copies_, [&](const Copy& each) {
    return each.from == image && each.form == DenseChannels{sizes, 1, channels, channels, false};
  });
  return copy == copies_.end() ? ConvInput{image} : copy->to;
}

void ConvCopies::run(tw_stream stream, const Scratch& scratch) const {
  for (const Copy& copy : copies_) {
    auto arguments = copy.arguments;
    arguments.to.data = copy.to.in(scratch).data;
    gpu_.launch(stream,
                {.function = copy.kernel,
                 .threads = RelayoutArguments::threads,
                 .clusters = arguments.grid.count},
                &arguments);
  }
}

}  // namespace tw::gpu
