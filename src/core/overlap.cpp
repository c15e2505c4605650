#include "core/overlap.h"

#include <algorithm>
#include <cstdlib>

#include "core/error.h"

namespace tw {
namespace {

struct Interval {
  int64_t begin;
  int64_t length;
};

int64_t address(const Tensor& tensor) {
  return reinterpret_cast<intptr_t>(tensor.data());
}

// An interval that holds all of a tensor's bytes when addresses are taken modulo `period`.
Interval footprint(const Tensor& tensor, int64_t period) {
  Interval interval = {address(tensor) + tensor.extent().begin, tensor.type().size};
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t step = std::abs(tensor.stride_from_end(axis)) * tensor.type().size;
    interval.length += step % period * (tensor.size_from_end(axis) - 1);
  }
  return interval;
}

// Whether the two interleave without touching, as two column ranges of one matrix do.
bool are_apart_modulo(const Tensor& first, const Tensor& second, int64_t period) {
  const Interval a = footprint(first, period);
  const Interval b = footprint(second, period);
  const int64_t gap = ((b.begin - a.begin) % period + period) % period;
  return gap >= a.length && gap + b.length <= period;
}

bool interleave_by_a_stride_of(const Tensor& first, const Tensor& second) {
  for (int axis = 0; axis < first.rank(); ++axis) {
    const int64_t period = std::abs(first.stride_from_end(axis)) * first.type().size;
    if (period > 0 && are_apart_modulo(first, second, period)) {
      return true;
    }
  }
  return false;
}

}  // namespace

void require_distinct_elements(const Tensor& output) {
  if (output.is_empty()) {
    return;
  }
  // Each axis must step over all that the axes with no larger a stride reach together.
  for (int axis = 0; axis < output.rank(); ++axis) {
    const int64_t stride = std::abs(output.stride_from_end(axis));
    int64_t reach = 0;
    for (int other = 0; other < output.rank(); ++other) {
      const int64_t other_stride = std::abs(output.stride_from_end(other));
      if (other != axis && other_stride <= stride) {
        reach += other_stride * (output.size_from_end(other) - 1);
      }
    }
    if (output.size_from_end(axis) > 1 && stride <= reach) {
      fail(TW_ERROR_ARGUMENT, "{} overlaps itself: it has shape {} and strides {}", output.name(),
           shape_text(output.shape()), shape_text(output.strides()));
    }
  }
}

void require_apart(const Tensor& output, const Tensor& input) {
  const bool apart =
      output.is_empty() || input.is_empty() ||
      address(output) + output.extent().end <= address(input) + input.extent().begin ||
      address(input) + input.extent().end <= address(output) + output.extent().begin ||
      interleave_by_a_stride_of(output, input) || interleave_by_a_stride_of(input, output);
  if (!apart) {
    fail(TW_ERROR_ARGUMENT, "{} overlaps {} in memory; expected an output apart from the inputs",
         output.name(), input.name());
  }
}

bool is_same_view(const Tensor& output, const Tensor& input) {
  bool same = output.data() == input.data() && output.dtype() == input.dtype();
  for (int axis = 0; axis < output.rank(); ++axis) {
    same = same && output.stride_from_end(axis) == input.stride_from_end(axis);
  }
  return same;
}

}  // namespace tw
