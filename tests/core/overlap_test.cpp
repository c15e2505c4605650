// The overlap checks against brute force: listing the bytes of small random views.
#include "core/overlap.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bitset>

#include "core/device.h"
#include "core/error.h"
#include "reference/elements.h"
#include "tune/random.h"

namespace tw {
namespace {

constexpr int case_count = 20'000;

alignas(8) std::array<std::byte, 4096> arena;
using Bytes = std::bitset<arena.size()>;

Bytes bytes_of(const tw_tensor& view) {
  const int size = info(DType{view.dtype}).size;
  const int64_t origin = static_cast<std::byte*>(view.data) - arena.data();
  Bytes bytes;
  for (int64_t ordinal = 0; ordinal < reference::element_count(view); ++ordinal) {
    const int64_t first =
        origin + reference::offset(view, reference::unravel(view, ordinal)) * size;
    for (int64_t byte = first; byte < first + size; ++byte) {
      bytes.set(byte);
    }
  }
  return bytes;
}

tw_tensor random_view(tune::Random& random) {
  const DType dtype = random.choice({DType::i8, DType::f16, DType::f32});
  std::byte* data = &arena[arena.size() / 2 + random.between(-24, 24) * info(dtype).size];
  tw_tensor view = dense_tensor(data, dtype, cpu_device, {});
  view.rank = static_cast<int32_t>(random.between(0, 3));
  for (int axis = 0; axis < view.rank; ++axis) {
    view.shape[axis] = random.between(1, 4);
    view.strides[axis] = random.between(-24, 24);
  }
  return view;
}

// A dense array with its axes in any order and direction.
tw_tensor random_array(tune::Random& random) {
  const std::array shape = {random.between(2, 6), random.between(2, 6), random.between(2, 6)};
  tw_tensor view = dense_tensor(&arena[arena.size() / 2], DType::f16, cpu_device, shape);
  for (int axis = 0; axis < view.rank; ++axis) {
    const int64_t other = random.between(0, axis);
    view.strides[axis] *= random.choice({1, -1});
    std::swap(view.shape[axis], view.shape[other]);
    std::swap(view.strides[axis], view.strides[other]);
  }
  return view;
}

tw_tensor slice(tw_tensor view, int64_t axis, int64_t begin, int64_t end) {
  view.data = static_cast<F16*>(view.data) + begin * view.strides[axis];
  view.shape[axis] = end - begin;
  return view;
}

template <class Check>
bool passes(Check check) {
  try {
    check();
  } catch (const Error&) {
    return false;
  }
  return true;
}

bool counts_as_distinct(const tw_tensor& view) {
  return passes([&] { require_distinct_elements(Tensor(&view, "out")); });
}

bool count_as_apart(const tw_tensor& first, const tw_tensor& second) {
  return passes([&] { require_apart(Tensor(&first, "out"), Tensor(&second, "a")); });
}

TEST(Overlap, NoViewThatOverlapsItselfPasses) {
  tune::Random random(1);
  int overlapping = 0;
  for (int index = 0; index < case_count; ++index) {
    const tw_tensor view = random_view(random);
    const int64_t bytes = reference::element_count(view) * info(DType{view.dtype}).size;
    if (static_cast<int64_t>(bytes_of(view).count()) < bytes) {
      ASSERT_FALSE(counts_as_distinct(view)) << "case " << index;
      ++overlapping;
    }
  }
  EXPECT_GT(overlapping, case_count / 50);
}

TEST(Overlap, NoTwoViewsThatShareAByteCountAsApart) {
  tune::Random random(2);
  int overlapping = 0;
  for (int index = 0; index < case_count; ++index) {
    const tw_tensor first = random_view(random);
    const tw_tensor second = random_view(random);
    if ((bytes_of(first) & bytes_of(second)).any()) {
      ASSERT_FALSE(count_as_apart(first, second)) << "case " << index;
      ++overlapping;
    }
  }
  EXPECT_GT(overlapping, case_count / 50);
}

TEST(Overlap, SlicesOfOneArrayAreJudgedExactly) {
  tune::Random random(3);
  for (int index = 0; index < case_count; ++index) {
    const tw_tensor array = random_array(random);
    const int64_t axis = random.between(0, 2);
    const auto random_slice = [&] {
      const int64_t begin = random.between(0, array.shape[axis]);
      return slice(array, axis, begin, random.between(begin, array.shape[axis]));
    };
    const tw_tensor first = random_slice();
    const tw_tensor second = random_slice();
    ASSERT_TRUE(counts_as_distinct(first)) << "case " << index;
    ASSERT_EQ(count_as_apart(first, second), (bytes_of(first) & bytes_of(second)).none())
        << "case " << index;
  }
}

TEST(Overlap, EvenAndOddColumnsAreApart) {
  tw_tensor even = dense_tensor(arena.data(), DType::f32, cpu_device, std::array<int64_t, 2>{5, 8});
  even.shape[1] = 4;
  even.strides[1] = 2;
  tw_tensor odd = even;
  odd.data = &arena[sizeof(float)];
  EXPECT_TRUE(count_as_apart(even, odd));
}

}  // namespace
}  // namespace tw
