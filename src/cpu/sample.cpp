// One pass finds the largest logit of each segment, and all else reads only the segments that can
// matter. A row is too little work to share among threads.
#include "cpu/sample.h"

#include <algorithm>
#include <array>
#include <numbers>
#include <span>
#include <vector>

#include "common/sample.h"
#include "core/fault.h"

namespace tw::cpu {
namespace {

// Running maxima side by side become vector code.
float largest_of(std::span<const float> logits) {
  constexpr size_t lanes = 32;
  std::array<float, lanes> largest = {};
  largest.fill(-INFINITY);
  for (; logits.size() >= lanes; logits = logits.subspan(lanes)) {
#pragma omp simd
    for (size_t lane = 0; lane < lanes; ++lane) {
      largest[lane] = larger(largest[lane], logits[lane]);
    }
  }
  for (const float logit : logits) {
    largest[0] = larger(largest[0], logit);
  }
  return bounded_logit(std::ranges::max(largest));
}

// Or the least logit that can be drawn, if there are fewer values.
float kth_largest(std::vector<float> values, size_t k) {
  if (values.size() < k) {
    return -largest_float;
  }
  std::ranges::nth_element(values, values.begin() + k - 1, std::greater());
  return larger(values[k - 1], -largest_float);
}

class Row {
 public:
  Row(const Sample& problem, int row)
      : problem_(problem),
        row_(row),
        logits_(problem.logits + row * problem.row_stride, problem.size) {
    for (int first = 0; first < problem.size; first += sample_segment) {
      maxima_.push_back(largest_of(segment_at(first)));
    }
    largest_ = std::ranges::max(maxima_);
    if (largest_ < -largest_float) {
      fail_with_fault(Fault::logits, row);
    }
  }

  int pick() const {
    if (problem_.temperature == 0) {
      Candidate best;
      visit(largest_, [&](float logit, int token) { best.offer({logit, token}); });
      return best.token;
    }
    float least = -largest_float;
    if (problem_.top_k > 0) {
      least = kth_largest(logits_from(kth_largest(maxima_, problem_.top_k)), problem_.top_k);
    }
    return draw(problem_.top_p < 1 ? raise_to_top_p(least) : least);
  }

 private:
  std::span<const float> segment_at(int first) const {
    return logits_.subspan(first, std::min(sample_segment, problem_.size - first));
  }

  template <class Body>
  void visit(float least, const Body& body) const {
    for (int first = 0; first < problem_.size; first += sample_segment) {
      if (maxima_[first / sample_segment] < least) {
        continue;
      }
      for (int token = first; const float logit : segment_at(first)) {
        if (logit >= least) {
          body(bounded_logit(logit), token);
        }
        ++token;
      }
    }
  }

  std::vector<float> logits_from(float least) const {
    std::vector<float> kept;
    visit(least, [&](float logit, int /*token*/) { kept.push_back(logit); });
    return kept;
  }

  double weight_of(std::span<const float> logits) const {
    double sum = 0;
    for (const float logit : logits) {
      sum += problem_.weight(logit, largest_);
    }
    return sum;
  }

  // Halves the logits in which the running sum of chances crosses top_p, until one is left.
  float raise_to_top_p(float least) const {
    // A token with e^-22 of the largest chance adds under 2^-31 to the sum.
    std::vector kept = logits_from(larger(least, largest_ - 22 * problem_.temperature));
    const double total = weight_of(kept);
    // All tokens below this together have under half of the chance that is to be dropped.
    const double slight = largest_ + problem_.temperature *
                                         std::log((1 - problem_.top_p) * total / (2 * kept.size()));
    std::erase_if(kept, [&](float logit) { return logit < slight; });
    std::span range = kept;
    double wanted = problem_.top_p * total;
    while (range.size() > 1) {
      const size_t half = range.size() / 2;
      std::ranges::nth_element(range, range.begin() + half, std::greater());
      if (const double upper = weight_of(range.first(half)); upper >= wanted) {
        range = range.first(half);
      } else {
        wanted -= upper;
        range = range.subspan(half);
      }
    }
    return range[0];
  }

  int draw(float least) const {
    const GumbelNoise noise(problem_.seed, row_, problem_.position(row_));
    Candidate best;
    const auto offer = [&](float logit, int token) {
      // The leading zeros bound the noise, which spares nearly all tokens its logarithms.
      const uint32_t bits = noise.bits(token);
      const float bound =
          static_cast<float>(std::countl_zero(bits) + 2) * std::numbers::ln2_v<float>;
      if (logit + problem_.temperature * bound >= best.score) {
        best.offer({logit + problem_.temperature * GumbelNoise::of(bits), token});
      }
    };
    visit(least, offer);
    return best.token;
  }

  const Sample& problem_;
  int row_;
  std::span<const float> logits_;
  std::vector<float> maxima_;
  float largest_;
};

}  // namespace

const char* sample(const Sample& problem) {
  std::vector<int> tokens(problem.rows);
  for (int row = 0; row < problem.rows; ++row) {
    tokens[row] = Row(problem, row).pick();
  }
  for (int row = 0; row < problem.rows; ++row) {
    problem.finish(row, problem.position(row), tokens[row]);
  }
  return "portable";
}

}  // namespace tw::cpu
