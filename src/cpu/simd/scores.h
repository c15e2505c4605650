// Turns the products of a query and its keys into scores, where -infinity hides a key.
//
// Each option is a pass of its own over one row, which is in the L1 cache. Plain attention takes
// none of them, and a causal mask only touches the vectors on the diagonal.
#pragma once

#include "cpu/simd/epilogue.h"

#include "cpu/attention/softmax.h"

HWY_BEFORE_NAMESPACE();
namespace tw::cpu::HWY_NAMESPACE {

HWY_INLINE Floats load_floats(const float* from) {
  return hn::LoadU(Tag<float>(), from);
}

HWY_INLINE void store_floats(Floats values, float* to) {
  hn::StoreU(values.vector, Tag<float>(), to);
}

// 1 - 2 / (1 + exp(2x)) cancels near zero, so there a continued fraction takes over.
HWY_INLINE Floats tanh(Floats x) {
  const Floats square = x * x;
  const Floats size = hn::Abs(x.vector);
  const Floats decay = exp2_fast(-2 * log2_e * size);
  const FloatMask is_small = size < 0.75F;
  const Floats above = choose(is_small, size * ((square + 105.0F) * square + 945.0F), 1.0F - decay);
  const Floats below = choose(is_small, (15.0F * square + 420.0F) * square + 945.0F, 1.0F + decay);
  return hn::CopySignToAbs(hn::Div(above.vector, below.vector), x.vector);
}

// One query's row of Scores.
class ScoreRow {
 public:
  HWY_INLINE ScoreRow(const Scores& scores, int row)
      : problem_(scores.problem),
        strip_(scores.strip),
        runs_(scores.runs),
        head_(strip_.head + (strip_.heads == 1 ? 0 : row / strip_.queries)),
        query_(strip_.query + row - (head_ - strip_.head) * strip_.queries),
        row_(floats_at(scores.words, row)) {}

  // If there is a soft cap and `cap_slopes` is not null, leaves the cap's derivatives there.
  HWY_INLINE void finish(float* cap_slopes) const {
    if (!defers_scale(problem_)) {
      scale(cap_slopes);
    }
    for (const Run& run : runs_) {
      if (problem_.alibi_slopes.data != nullptr) {
        add_alibi(run);
      }
      if (problem_.mask.data != nullptr) {
        apply_mask(run);
      }
      hide_outside_window(run);
    }
  }

  // What dropout multiplies each weight by. The compiler makes vectors of the hash.
  HWY_NOINLINE void draw_dropout(float* factors) const {
    const Dropout dropout(problem_, strip_.batch, head_);
    const float gain = 1 / (1 - problem_.dropout);
    const int query = query_;
    for (const Run run : runs_) {
      for (int index = 0; index < round_up(run.keys, lanes); ++index) {
        factors[run.column + index] = dropout.keeps(query, run.key + index) ? gain : 0;
      }
    }
  }

 private:
  HWY_NOINLINE void scale(float* cap_slopes) const {
    const float cap = problem_.soft_cap;
    const float factor = cap == 0 ? problem_.scale : problem_.scale / cap;
    float* const row = row_;
    for (int column = 0, end = runs_.columns(); column < end; column += lanes) {
      Floats score = load_floats(row + column) * factor;
      if (cap != 0) {
        const Floats bent = tanh(score);
        score = bent * cap;
        if (cap_slopes != nullptr) {
          store_floats(1.0F - bent * bent, cap_slopes + column);
        }
      }
      store_floats(score, row + column);
    }
  }

  HWY_NOINLINE void add_alibi(Run run) const {
    const Matrix& slopes = problem_.alibi_slopes;
    const float slope =
        static_cast<const float*>(slopes.data)[slopes.offset(strip_.batch, head_, 0, 0)];
    const Tag<int32_t> tag;
    auto distances = hn::Iota(tag, run.key - query_ - strip_.sequence.diagonal);
    float* const scores = row_ + run.column;
    for (int index = 0; index < run.keys; index += lanes) {
      const Floats distance = hn::ConvertTo(Tag<float>(), hn::Abs(distances));
      store_floats(load_floats(scores + index) - slope * distance, scores + index);
      distances = hn::Add(distances, hn::Set(tag, lanes));
    }
  }

  template <class T>
  HWY_INLINE void apply_mask_of(Run run) const {
    const Matrix mask = problem_.mask;
    const int64_t offset = mask.offset(strip_.batch, head_, query_, run.key);
    float* const scores = row_ + run.column;
    for (int index = 0; index < run.keys; index += lanes) {
      const Floats entry =
          Output<float>::load_as<T>(mask, offset + index * mask.column_stride, run.keys - index);
      const Floats score = load_floats(scores + index);
      if constexpr (same_type<T, int8_t>) {
        store_floats(choose(0.0F < hn::Abs(entry.vector), score, -infinity), scores + index);
      } else {
        store_floats(score + entry, scores + index);
      }
    }
  }

  HWY_NOINLINE void apply_mask(Run run) const {
    switch (problem_.mask.dtype) {
      case DType::f32:
        return apply_mask_of<float>(run);
      case DType::f16:
        return apply_mask_of<F16>(run);
      case DType::bf16:
        return apply_mask_of<BF16>(run);
      default:
        return apply_mask_of<int8_t>(run);
    }
  }

  // This also hides the lanes past the sequence's end.
  HWY_INLINE void hide_outside_window(Run run) const {
    const Range window = strip_.sequence.window(problem_, query_);
    const int end = run.key + round_up(run.keys, lanes);
    hide(run, larger(problem_.sink_tokens, run.key), smaller(window.begin, end));
    hide(run, larger(window.end, run.key), end);
  }

  HWY_INLINE void hide(Run run, int begin, int end) const {
    if (begin >= end) {
      return;
    }
    const Tag<float> tag;
    for (int key = begin & -lanes; key < end; key += lanes) {
      float* const scores = row_ + run.column + (key - run.key);
      const FloatMask is_hidden = hn::AndNot(hn::FirstN(tag, larger(begin - key, 0)),
                                             hn::FirstN(tag, smaller(end - key, lanes)));
      store_floats(choose(is_hidden, -infinity, load_floats(scores)), scores);
    }
  }

  const Attention& problem_;
  const Strip& strip_;
  const Runs& runs_;
  int head_;
  int query_;
  float* row_;
};

// Whether the products are the scores already, but for the deferred scale.
HWY_INLINE bool is_finished(const Scores& scores) {
  const auto& [problem, strip, runs, words] = scores;
  const Run& last = *(runs.end() - 1);
  return defers_scale(problem) && problem.mask.data == nullptr &&
         strip.sequence.window(problem, strip.query + strip.queries - 1).begin <=
             runs.begin()->key &&
         strip.sequence.window(problem, strip.query).end >= last.key + round_up(last.keys, lanes);
}

}  // namespace tw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
