// Moves elements between memory and vectors: any type, any stride, and any number up to a vector.
#pragma once

#include "cpu/simd/target.h"

#include <algorithm>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

template <class T>
using Bits = hwy::UnsignedFromSize<sizeof(T)>;

// Below AVX2, Highway's own f16 conversions lose Inf and NaN.
inline constexpr bool has_f16 =
    HWY_ARCH_X86 ? HWY_TARGET <= HWY_AVX2 : HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128;

template <class T>
HWY_NOINLINE void copy_strided(const T* from, int64_t from_stride, T* to, int64_t to_stride,
                               int64_t count) {
  for (int64_t index = 0; index < count; ++index) {
    std::memcpy(to + index * to_stride, from + index * from_stride, sizeof(T));
  }
}

// The bits of up to `width` elements. Lanes from `count` on are zero, and their memory is not read.
template <int width, class T>
HWY_INLINE Vec<Bits<T>, width> load_bits(const T* from, int64_t stride, int64_t count) {
  const Tag<Bits<T>, width> tag;
  const auto* bits = reinterpret_cast<const Bits<T>*>(from);
  if (HWY_LIKELY(stride == 1 && count >= width)) {
    return hn::LoadU(tag, bits);
  }
  const int64_t present = count < width ? count : width;
  if (!HWY_MEM_OPS_MIGHT_FAULT && stride == 1) {
    return hn::MaskedLoad(hn::FirstN(tag, present), tag, bits);
  }
  std::array<Bits<T>, width> gathered = {};
  copy_strided(bits, stride, gathered.data(), 1, present);
  return hn::LoadU(tag, gathered.data());
}

template <int width, class T>
HWY_INLINE void store_bits(Vec<Bits<T>, width> vector, T* to, int64_t stride, int64_t count) {
  const Tag<Bits<T>, width> tag;
  auto* bits = reinterpret_cast<Bits<T>*>(to);
  const int64_t present = count < width ? count : width;
  if (HWY_LIKELY(stride == 1 && count >= width)) {
    hn::StoreU(vector, tag, bits);
  } else if (!HWY_MEM_OPS_MIGHT_FAULT && stride == 1) {
    hn::BlendedStore(vector, hn::FirstN(tag, present), tag, bits);
  } else {
    std::array<Bits<T>, width> spilled;
    hn::StoreU(vector, tag, spilled.data());
    copy_strided(spilled.data(), 1, bits, stride, present);
  }
}

// The values of elements, given their bits: f32 for a float type and i32 for an integer.
template <class T, int width>
HWY_INLINE auto widen_bits(Vec<Bits<T>, width> bits) {
  const Tag<float, width> floats;
  if constexpr (same_type<T, float> || same_type<T, int32_t>) {
    return hn::BitCast(Tag<T, width>(), bits);
  } else if constexpr (same_type<T, int8_t>) {
    return hn::PromoteTo(Tag<int32_t, width>(), hn::BitCast(Tag<int8_t, width>(), bits));
  } else if constexpr (same_type<T, BF16>) {
    return hn::BitCast(floats, hn::ShiftLeft<16>(hn::PromoteTo(Tag<uint32_t, width>(), bits)));
  } else if constexpr (has_f16) {
    return hn::PromoteTo(floats, hn::BitCast(Tag<hwy::float16_t, width>(), bits));
  } else {
    std::array<uint16_t, width> halves;
    std::array<float, width> values;
    hn::StoreU(bits, Tag<uint16_t, width>(), halves.data());
    std::ranges::transform(halves, values.begin(), f16_to_f32);
    return hn::LoadU(floats, values.data());
  }
}

// The bits of the nearest elements, ties to even: of a float type from f32, or of i32 from itself.
template <class T, class V>
HWY_INLINE Vec<Bits<T>> narrow_to_bits(V values) {
  const Tag<uint32_t> words;
  const Tag<Bits<T>> tag;
  if constexpr (same_type<T, hn::TFromV<V>>) {
    return hn::BitCast(tag, values);
  } else if constexpr (same_type<T, BF16>) {
    // Highway 1.0.3 would truncate.
    const auto bits = hn::BitCast(words, values);
    const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::Add(hn::Add(bits, hn::Set(words, 0x7fff)), is_odd);
    const auto is_nan = hn::RebindMask(words, hn::IsNaN(values));
    const auto result = hn::IfThenElse(is_nan, hn::Set(words, 0x7fc00000), rounded);
    return hn::TruncateTo(tag, hn::ShiftRight<16>(result));
  } else if constexpr (has_f16 && same_type<T, F16>) {
    return hn::BitCast(tag, hn::DemoteTo(Tag<hwy::float16_t>(), values));
  } else {
    std::array<float, lanes> spilled;
    std::array<uint16_t, lanes> halves;
    hn::StoreU(values, Tag<float>(), spilled.data());
    std::ranges::transform(spilled, halves.begin(), f32_to_f16);
    return hn::LoadU(tag, halves.data());
  }
}

// Whole vectors of words, as whichever type they hold.
template <class T, int width = lanes>
HWY_INLINE Vec<T, width> load_words(const std::byte* from) {
  return hn::LoadU(Tag<T, width>(), reinterpret_cast<const T*>(from));
}

template <class V>
HWY_INLINE void store_words(V vector, std::byte* to) {
  hn::StoreU(vector, hn::DFromV<V>(), reinterpret_cast<hn::TFromV<V>*>(to));
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
