#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "dist/group/collective.h"

namespace tw::dist {
namespace {

template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, SumOf<T>>;

template <class Sum>
Sum add(Sum a, Sum b) {
  if constexpr (std::is_integral_v<Sum>) {
    return static_cast<Sum>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return a + b;
  }
}

template <class T>
void fold(int32_t reduction, Wide<T>* sums, const T* x, size_t count) {
  using Sum = Wide<T>;
  const auto apply = [&](auto combine) {
    for (size_t index = 0; index < count; ++index) {
      sums[index] = combine(sums[index], widen<Sum>(x[index]));
    }
  };
  // A NaN on either side wins.
  if (reduction == TW_REDUCE_MAX) {
    apply([](Sum a, Sum b) { return a > b || std::isnan(a) ? a : b; });
  } else if (reduction == TW_REDUCE_MIN) {
    apply([](Sum a, Sum b) { return a < b || std::isnan(a) ? a : b; });
  } else {
    apply(add<Sum>);
  }
}

template <class T>
void reduce_as(int32_t reduction, std::span<const std::byte* const> inputs,
               std::span<std::byte> out) {
  using Sum = Wide<T>;
  std::array<Sum, 1024> sums;  // a run that stays in the first cache
  const size_t total = out.size() / sizeof(T);
  for (size_t first = 0; first < total; first += sums.size()) {
    const size_t count = std::min(sums.size(), total - first);
    const auto run_of = [&](size_t rank) {
      return reinterpret_cast<const T*>(inputs[rank]) + first;
    };
    std::transform(run_of(0), run_of(0) + count, sums.begin(), [](T x) { return widen<Sum>(x); });
    for (size_t rank = 1; rank < inputs.size(); ++rank) {
      fold(reduction, sums.data(), run_of(rank), count);
    }
    if (reduction == TW_REDUCE_MEAN) {
      std::for_each_n(sums.begin(), count,
                      [&](Sum& sum) { sum /= static_cast<Sum>(inputs.size()); });
    }
    std::transform(sums.begin(), sums.begin() + count, reinterpret_cast<T*>(out.data()) + first,
                   [](Sum sum) {
                     if constexpr (std::is_integral_v<T>) {
                       return static_cast<T>(sum);
                     } else {
                       return narrow<T>(sum);
                     }
                   });
  }
}

}  // namespace

void reduce(const Collective& call, std::span<const std::byte* const> inputs,
            std::span<std::byte> out) {
  with_any_type(call.dtype, [&]<class T>(T /*element*/) {
    if constexpr (!is_small_float<T>) {
      reduce_as<T>(call.reduction, inputs, out);
    }
  });
}

}  // namespace tw::dist
