// Takes a chunk of strips through the blocks of keys that they see, with a running softmax.
#pragma once

#include "cpu/attention/chunk.h"
#include "cpu/attention/forward_plan.h"
#include "cpu/attention/products.h"
#include "cpu/attention/softmax.h"

namespace tw::cpu {

// One worker's scratch, and the steps that use it.
class ForwardWorker {
 public:
  ForwardWorker(const ForwardPlan& plan, Arena& arena);

  // Leaves the chunk's softmax over one split of its keys.
  void attend(const Chunk& chunk, int split, const RunningSoftmax& softmax) const;

 private:
  struct Task {
    const Chunk& chunk;
    const RunningSoftmax& softmax;
    KeyRows keys;
    KeyRows values;
    int end;  // of its keys
  };

  void start(const Chunk& chunk, const RunningSoftmax& softmax) const;
  [[nodiscard]] Prefetcher fetch_next_block(const Task& task, const KeyRows& from, int block) const;
  void attend_packed(const Task& task, int block) const;
  void attend_streamed(const Task& task, int block) const;

  const ForwardPlan& plan_;
  Words queries_;
  Words scores_;
  KeyColumns keys_;
  KeyDepth values_;
  std::byte* buffer_;
};

}  // namespace tw::cpu
