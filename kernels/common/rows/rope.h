// RoPE on one head: see tw_rope_args. The variant is 1 for interleaved pairs.
//
// q, k and v are a problem each. v's has no pairs to turn, so it is only copied to its cache.
#pragma once

#include "common/rows/run.h"
#include "common/rows/turn.h"

namespace tw::rows {

// Sorts the columns of two neighbouring runs into the even ones and the odd ones.
template <class Row, class Real>
TW_INLINE void unzip(Real& first, Real& second) {
  const Real both[] = {first, second};
  constexpr int count = parts_in<Real>;
#pragma unroll
  for (int index = 0; index < count; ++index) {
    first.parts[index] = both[2 * index / count].parts[2 * index % count];
    second.parts[index] = both[(2 * index + 1) / count].parts[(2 * index + 1) % count];
    Row::unzip(first.parts[index], second.parts[index]);
  }
}

template <class Row, class Real>
TW_INLINE void zip(Real& first, Real& second) {
  Real both[2];
  constexpr int count = parts_in<Real>;
#pragma unroll
  for (int index = 0; index < count; ++index) {
    Row::zip(first.parts[index], second.parts[index]);
    both[2 * index / count].parts[2 * index % count] = first.parts[index];
    both[(2 * index + 1) / count].parts[(2 * index + 1) % count] = second.parts[index];
  }
  first = both[0];
  second = both[1];
}

struct Rope {
  enum Slot { x, positions, places, frequencies, cos, sin, weight, out, cache };
  static constexpr int kept = 0;

  template <class Row>
  static TW_INLINE void run(Row& row, const RowSettings& settings) {
    using Real = typename Row::Real;
    const int64_t position = row.has(positions) ? row.integer(positions) : 0;
    const bool is_looked_up = row.has(positions) && row.has(cos);
    const bool has_angles = !is_looked_up || (row.seek(cos, position) && row.seek(sin, position));
    const bool has_place = row.has(cache) && row.seek(cache, row.integer(places));
    float factor = 1;
    if (row.has(weight)) {
      const float squares = row.sum([&](Columns at) TW_STEP {
        const Real value = row.load(x, at);
        return value * value;
      });
      factor = reciprocal_root_fast(squares / static_cast<float>(row.columns()) + settings.epsilon);
    }
    if (!has_angles) {
      return row.raise(Fault::table_positions, positions);
    }
    const auto load = [&](Columns at) TW_STEP {
      const Real value = row.load(x, at);
      return row.has(weight) ? value * factor * row.load(weight, at) : value;
    };
    const auto store = [&](Columns at, const Real& value) TW_STEP {
      if (row.has(out)) {
        row.store(out, at, value);
      }
      if (has_place) {
        row.store(cache, at, value);
      }
    };
    if (row.has(frequencies) || row.has(cos)) {
      turn_pairs(row, settings, position, load, store);
    }
    row.each(2 * settings.pairs, row.columns(), [&](Columns at) TW_STEP { store(at, load(at)); });
    if (row.has(cache) && !has_place) {
      row.raise(Fault::positions, places);
    }
  }

  template <class Row, class Load, class Store>
  static TW_INLINE void turn_pairs(Row& row, const RowSettings& settings, int64_t position,
                                   Load load, Store store) {
    using Real = typename Row::Real;
    const bool is_interleaved = row.variant() != 0;
    row.each(0, settings.pairs, [&](Columns pairs) TW_STEP {
      Columns first = pairs;
      Columns second = {pairs.first + settings.pairs, pairs.count};
      if (is_interleaved) {
        first = {2 * pairs.first, smaller(2 * pairs.count, Row::width)};
        second = {first.first + first.count, 2 * pairs.count - first.count};
      }
      Real a = load(first);
      Real b = load(second);
      const Turn<Real> turn =
          row.has(cos) ? Turn<Real>{row.load(cos, pairs), row.load(sin, pairs)}
                       : turn_by(static_cast<float>(position) * row.load(frequencies, pairs));
      if (is_interleaved) {
        unzip<Row>(a, b);
      }
      const Real cosine = turn.cosine * settings.cosine_factor;
      const Real sine = turn.sine * settings.sine_factor;
      Real turned_a = a * cosine - b * sine;
      Real turned_b = b * cosine + a * sine;
      if (is_interleaved) {
        zip<Row>(turned_a, turned_b);
      }
      store(first, turned_a);
      store(second, turned_b);
    });
  }
};

}  // namespace tw::rows
