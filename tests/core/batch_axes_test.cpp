#include "core/batch_axes.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "tilewright/matmul.h"
#include "tune/random.h"

namespace tw {
namespace {

using Axis = BatchAxes<Matmul>::Axis;

// Where one row of the product lies in a, out, c, bias and b.
using Offsets = std::array<int64_t, 5>;

std::array<int8_t, 1 << 20> arena;

// A product with these rows, of bytes, so that an offset is an address.
Matmul with_rows(const Axis& rows) {
  const auto view = [&](int index) {
    return Matrix{&arena[arena.size() / 2], DType::i8, rows.size == 1 ? 0 : rows.strides[index]};
  };
  return {.m = rows.size,
          .n = 1,
          .k = 1,
          .batch = {},
          .a = view(0),
          .b = view(4),
          .epilogue = {.out = view(1), .c = view(2), .bias = view(3)}};
}

void list_rows(const Matmul& problem, std::vector<Offsets>& rows) {
  const Epilogue& epilogue = problem.epilogue;
  const std::array views = {problem.a, epilogue.out, epilogue.c, epilogue.bias, problem.b};
  for (int64_t matrix = 0; matrix < problem.batch.outer * problem.batch.inner; ++matrix) {
    for (int64_t row = 0; row < problem.m; ++row) {
      std::ranges::transform(views, rows.emplace_back().begin(), [&](const Matrix& view) {
        return static_cast<int8_t*>(view.data) - &arena[arena.size() / 2] +
               view.offset(matrix / problem.batch.inner, matrix % problem.batch.inner, row, 0);
      });
    }
  }
}

std::vector<Offsets> repeat_along(const Axis& axis, const std::vector<Offsets>& rows) {
  std::vector<Offsets> repeated;
  for (int64_t position = 0; position < axis.size; ++position) {
    for (const Offsets& row : rows) {
      std::ranges::transform(
          row, axis.strides, repeated.emplace_back().begin(),
          [&](int64_t offset, int64_t step) { return offset + position * step; });
    }
  }
  return repeated;
}

// Most strides continue the axis before, so that axes often merge, and often just fail to.
Axis random_axis(tune::Random& random, const Axis& before) {
  Axis axis = {.size = random.between(1, 3), .strides = {}};
  for (size_t view = 0; view < axis.strides.size(); ++view) {
    axis.strides[view] = random.one_in(6) ? random.choice<int64_t>({0, random.between(-99, 99)})
                                          : before.strides[view] * before.size;
  }
  return axis;
}

TEST(BatchAxes, EveryRowIsComputedOnceFromItsOwnInputs) {
  tune::Random random(1);
  for (int index = 0; index < 3000; ++index) {
    Axis axis = {.size = random.between(1, 3), .strides = {7, 5, 5, 0, 0}};
    BatchAxes axes(with_rows(axis));
    std::vector<Offsets> expected = repeat_along(axis, {Offsets{}});
    for (int64_t rank = random.between(0, TW_MAX_RANK - 2); rank > 0; --rank) {
      axis = random_axis(random, axis);
      axes.add(axis);
      expected = repeat_along(axis, expected);
    }
    std::vector<Offsets> found;
    for (int64_t slice = axes.finish() - 1; slice >= 0; --slice) {
      list_rows(axes.slice(slice), found);
    }
    std::ranges::sort(expected);
    std::ranges::sort(found);
    ASSERT_TRUE(found == expected) << "case " << index;
  }
}

TEST(BatchAxes, InputsToOneWeightMatrixBecomeOneTallProduct) {
  BatchAxes axes(with_rows({.size = 4, .strides = {16, 8, 0, 0, 0}}));
  axes.add({.size = 3, .strides = {64, 32, 0, 0, 0}});
  axes.add({.size = 2, .strides = {192, 96, 0, 0, 0}});
  ASSERT_EQ(axes.finish(), 1);
  const Matmul problem = axes.slice(0);
  EXPECT_EQ(problem.m, 24);
  EXPECT_EQ(problem.batch.outer * problem.batch.inner, 1);
}

TEST(BatchAxes, RowsDoNotGrowPastTheLimit) {
  BatchAxes axes(with_rows({.size = TW_MAX_MATMUL_SIZE, .strides = {0, 1, 0, 0, 0}}));
  axes.add({.size = 2, .strides = {0, TW_MAX_MATMUL_SIZE, 0, 0, 0}});
  ASSERT_EQ(axes.finish(), 1);
  EXPECT_EQ(axes.slice(0).m, TW_MAX_MATMUL_SIZE);
  EXPECT_EQ(axes.slice(0).batch.inner, 2);
}

TEST(BatchAxes, TheShortestAxisIsTheOneThatIsSliced) {
  BatchAxes axes(with_rows({.size = 1, .strides = {}}));
  axes.add({.size = 2, .strides = {0, 1, 0, 0, 1}});
  axes.add({.size = 9, .strides = {1, 2, 0, 0, 7}});
  axes.add({.size = 5, .strides = {0, 18, 0, 0, 100}});
  EXPECT_EQ(axes.finish(), 2);
}

}  // namespace
}  // namespace tw
