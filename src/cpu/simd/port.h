// Builds a port's table of kernels from its instructions and its block sizes.
#pragma once

#include "cpu/simd/dot_kernels.h"
#include "cpu/simd/f64_kernel.h"
#include "cpu/simd/finish.h"
#include "cpu/simd/lane_kernel.h"
#include "cpu/simd/softmax_gradient.h"
#include "cpu/simd/square_kernel.h"
#include "cpu/simd/streams.h"
#include "cpu/simd/tile_kernels.h"

#include "cpu/isa/ports.h"

namespace tw::cpu::HWY_NAMESPACE {

// Calls function.operator()<index>() for each index from 1 to `count`.
template <int count, class Function>
constexpr void for_one_to(Function function) {
  if constexpr (count > 0) {
    for_one_to<count - 1>(function);
    function.template operator()<count>();
  }
}

template <class T>
constexpr DType dtype_of() {
  if (same_type<T, F16> || same_type<T, BF16>) {
    return same_type<T, F16> ? DType::f16 : DType::bf16;
  }
  return same_type<T, float> ? DType::f32 : DType::i8;
}

// The kernels that multiply elements of type T with Step's instruction.
template <class T, class Step, const BlockSizes& sizes>
constexpr Kernels make_kernels(std::string_view name, bool (*is_available)()) {
  static_assert(sizes.lanes == lanes && sizes.nr % lanes == 0 && sizes.nc % sizes.nr == 0);
  using FormatOfA = Format<T, typename Step::LaneOfA>;
  using FormatOfB = Format<T, typename Step::LaneOfB>;
  Kernels kernels = {.name = name,
                     .is_available = is_available,
                     .dtype = dtype_of<T>(),
                     .group = FormatOfA::group,
                     .widens = sizeof(T) < sizeof(typename Step::LaneOfA),
                     .sizes = sizes,
                     .pack_rows = pack<FormatOfA, Direction::along>,
                     .pack_panel = pack<FormatOfB, Direction::across>,
                     .finish = finish<typename Step::Rounding>};
  if constexpr (same_type<typename Step::Sum, float>) {
    kernels.multiply_lanes = multiply_lanes;
    kernels.softmax = &softmax_kernels<typename Step::LaneOfA>;
    kernels.streams = &stream_kernels<FormatOfB, Step, sizes.nr / lanes>;
  }
  if constexpr (same_type<T, float>) {
    kernels.multiply_f64 = F64Kernel<sizes.mr[sizes.nr / lanes - 1], sizes.nr / lanes>::multiply;
  }
  if constexpr (Step::is_biased) {
    kernels.find_offsets = find_offsets<Step>;
  }
  for_one_to<sizes.nr / lanes>([&]<int vectors>() {
    for_one_to<sizes.mr[vectors - 1]>([&]<int rows>() {
      constexpr int words = sizes.words_per_step(vectors);
      if constexpr (MultipliesSquares<Step> && rows > 1) {
        kernels.multiply[vectors - 1][rows - 1] = multiply_squares<Step, rows, vectors, words>;
      } else {
        kernels.multiply[vectors - 1][rows - 1] = multiply<Step, rows, vectors, words>;
      }
    });
  });
  for_one_to<sizes.mr[sizes.nr / lanes - 1]>([&]<int rows>() {
    kernels.multiply_and_pack[rows - 1] =
        multiply_and_pack<FormatOfB, Step, rows, sizes.nr / lanes>;
  });
  if constexpr (lanes / 2 > max_dot_rows) {
    for_one_to<sizes.mr[0]>([&]<int rows>() {
      kernels.multiply_half[rows - 1] = multiply_half<Step, rows, sizes.words_per_step(1)>;
    });
  }
  for_one_to<max_dot_rows>(
      [&]<int rows>() { kernels.dot[rows - 1] = dot<FormatOfB, Step, rows, sizes.dot_lines>; });
  return kernels;
}

}  // namespace tw::cpu::HWY_NAMESPACE
