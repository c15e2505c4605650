// The strips that one task takes through the keys together, so that they share the packing.
#pragma once

#include "cpu/attention/strip.h"

namespace tw::cpu {

class Chunk {
 public:
  static constexpr int most_strips = 32;

  // Chunk number `index` of a key head, if each has `strips` strips. Empty past the last query.
  Chunk(const Attention& problem, const StripGrid& grid, int64_t batch_head, int strips,
        int64_t index)
      : problem_(problem) {
    const auto batch = static_cast<int>(batch_head / problem.key_heads);
    const auto key_head = static_cast<int>(batch_head % problem.key_heads);
    const Sequence sequence = Sequence::of(problem, batch);
    const int64_t first = index * strips;
    for (const int64_t end = grid.count(sequence.queries); size_ < strips && first + size_ < end;
         ++size_) {
      strips_[size_] = grid.at(sequence, batch, key_head, first + size_);
    }
  }

  // Gives a chunk of one strip the same strip of the key heads that follow, up to `heads` in all.
  void join_key_heads(int heads) {
    for (; size_ > 0 && size_ < heads; ++size_) {
      strips_[size_] = strips_[size_ - 1];
      strips_[size_].key_head += 1;
      strips_[size_].head += strips_[size_].heads;
    }
  }

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const Strip& operator[](int index) const { return strips_[index]; }

  [[nodiscard]] SeenBlocks blocks() const {
    const Strip& last = strips_[size_ - 1];
    return {problem_, last.sequence, {strips_[0].query, last.query + last.queries}};
  }

  // Calls pack(runs) with all that the strips see of a block, then step(index, runs) for each strip
  // that sees any of it.
  template <class Pack, class Step>
  void visit(int block, const Pack& pack, const Step& step) const {
    const Sequence& sequence = strips_[0].sequence;
    std::array<Granules, most_strips> seen;
    Granules all = 0;
    for (int index = 0; index < size_; ++index) {
      seen[index] = seen_granules(problem_, strips_[index], block);
      all |= seen[index];
    }
    pack(Runs(sequence, block, all));
    for (int index = 0; index < size_; ++index) {
      if (seen[index] != 0) {
        step(index, Runs(sequence, block, seen[index]));
      }
    }
  }

 private:
  const Attention& problem_;
  std::array<Strip, most_strips> strips_;
  int size_ = 0;
};

}  // namespace tw::cpu
