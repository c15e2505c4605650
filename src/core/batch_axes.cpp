#include "core/batch_axes.h"

#include <algorithm>
#include <functional>

#include "core/dtype.h"
#include "core/general_matmul.h"
#include "tilewright/matmul.h"

namespace tw {
namespace {

// Lengthens `inner` by `outer` if the two step through every tensor as one axis would.
template <class Axis>
bool merge(Axis& inner, const Axis& outer) {
  if (inner.size == 1) {
    inner = outer;
    return true;
  }
  for (size_t index = 0; index < inner.strides.size(); ++index) {
    if (outer.strides[index] != inner.strides[index] * inner.size) {
      return false;
    }
  }
  inner.size *= outer.size;
  return true;
}

}  // namespace

template <class Problem>
bool BatchAxes<Problem>::fold_into_rows(const Axis& axis) {
  const bool shares_b = std::all_of(axis.strides.begin() + Problem::first_view_of_b,
                                    axis.strides.end(), std::logical_not{});
  if (!shares_b || !problem_.can_join_rows() || problem_.m * axis.size > TW_MAX_MATMUL_SIZE) {
    return false;
  }
  const auto views = problem_.views();
  Axis rows = {.size = problem_.m, .strides = {}};
  for (int index = 0; index < Problem::first_view_of_b; ++index) {
    rows.strides[index] = views[index]->row_stride;
  }
  if (!merge(rows, axis)) {
    return false;
  }
  problem_.m = rows.size;
  for (int index = 0; index < Problem::first_view_of_b; ++index) {
    views[index]->row_stride = rows.strides[index];
  }
  return true;
}

template <class Problem>
void BatchAxes<Problem>::add(const Axis& axis) {
  if (axis.size == 1 || fold_into_rows(axis) || (count_ > 0 && merge(axes_[count_ - 1], axis))) {
    return;
  }
  axes_[count_++] = axis;
}

template <class Problem>
int64_t BatchAxes<Problem>::finish() {
  if (count_ > 2) {
    std::ranges::stable_sort(axes_.begin(), axes_.begin() + count_, std::greater{}, &Axis::size);
  }
  const auto views = problem_.views();
  for (size_t index = 0; index < views.size(); ++index) {
    views[index]->inner_stride = count_ > 0 ? axes_[0].strides[index] : 0;
    views[index]->outer_stride = count_ > 1 ? axes_[1].strides[index] : 0;
  }
  problem_.batch.inner = count_ > 0 ? axes_[0].size : 1;
  problem_.batch.outer = count_ > 1 ? axes_[1].size : 1;
  int64_t slices = 1;
  for (int axis = 2; axis < count_; ++axis) {
    slices *= axes_[axis].size;
  }
  return slices;
}

template <class Problem>
Problem BatchAxes<Problem>::slice(int64_t index) const {
  Problem part = problem_;
  const auto views = part.views();
  for (int axis = 2; axis < count_; ++axis) {
    const int64_t position = index % axes_[axis].size;
    index /= axes_[axis].size;
    for (size_t view = 0; view < views.size(); ++view) {
      const int64_t bytes = position * axes_[axis].strides[view] * info(views[view]->dtype).size;
      views[view]->data = static_cast<char*>(views[view]->data) + bytes;
    }
  }
  return part;
}

template class BatchAxes<Matmul>;
template class BatchAxes<GeneralMatmul>;

}  // namespace tw
