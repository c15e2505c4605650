// The loop of both kinds of tokenizer: join the best pair of neighbours until none can be joined.
//
// The symbols are a linked list and the pairs wait in a heap, so a word of n bytes takes n log n.
#pragma once

#include <cstdint>
#include <optional>
#include <queue>
#include <vector>

namespace tw::model {

struct Symbol {
  int32_t start;  // in the word
  int32_t size;
  int32_t id;
};

struct Merge {
  float score;  // the highest goes first, and of equals the leftmost
  int32_t id;
};

// One object serves word after word, to keep its memory.
class Merger {
 public:
  void add(Symbol symbol) {
    const auto index = static_cast<int32_t>(nodes_.size());
    nodes_.push_back({symbol, index - 1, index + 1});
  }

  // find(left, right) gives an optional Merge. emit(symbol) gets what remains, in order.
  template <class Find, class Emit>
  void run(const Find& find, const Emit& emit) {
    const auto end = static_cast<int32_t>(nodes_.size());
    for (int32_t left = 0; left < end; ++left) {
      offer(left, find);
    }
    while (!pairs_.empty()) {
      const Pair pair = pairs_.top();
      pairs_.pop();
      Node& left = nodes_[pair.left];
      // Symbols only grow or vanish, so the sizes tell whether the pair still stands.
      if (left.size == 0 || left.next == end || left.size + nodes_[left.next].size != pair.size) {
        continue;
      }
      Node& right = nodes_[left.next];
      right.size = 0;
      left.size = pair.size;
      left.id = pair.merge.id;
      left.next = right.next;
      if (left.next != end) {
        nodes_[left.next].previous = pair.left;
      }
      offer(left.previous, find);
      offer(pair.left, find);
    }
    for (int32_t index = 0; index != end; index = nodes_[index].next) {
      emit(nodes_[index]);
    }
    nodes_.clear();
  }

 private:
  struct Node : Symbol {
    int32_t previous;
    int32_t next;
  };

  struct Pair {
    Merge merge;
    int32_t left;
    int32_t size;

    bool operator<(const Pair& other) const {
      return merge.score != other.merge.score ? merge.score < other.merge.score : left > other.left;
    }
  };

  template <class Find>
  void offer(int32_t index, const Find& find) {
    if (index < 0 || nodes_[index].next == std::ssize(nodes_)) {
      return;
    }
    const Symbol& left = nodes_[index];
    const Symbol& right = nodes_[nodes_[index].next];
    if (const std::optional<Merge> merge = find(left, right)) {
      pairs_.push({*merge, index, left.size + right.size});
    }
  }

  std::vector<Node> nodes_;
  std::priority_queue<Pair> pairs_;
};

}  // namespace tw::model
