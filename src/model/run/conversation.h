// One sequence of tokens with its cache. See tilewright/model.h.
//
// While it generates, the token and its position stay in the device's memory, and a step is one
// graph that advances them. The host keeps a step queued behind the one that it waits for, so a GPU
// never waits for the host. A step too many needs no undoing: only the host counts what is cached.
#pragma once

#include <deque>
#include <map>

#include "model/run/transformer.h"
#include "tilewright/model.h"

namespace tw::model {

// What a Conversation refuses, for a caller that knows it before it has loaded the weights.
void check_context(int64_t wanted);
void check_prompt_length(size_t length, int64_t context);

class Conversation {
 public:
  // With a context of 0, it takes what fits.
  Conversation(std::shared_ptr<const Weights> weights, int64_t context);
  Conversation(const Conversation&) = delete;
  Conversation& operator=(const Conversation&) = delete;
  ~Conversation() { stream_.drain(); }

  int64_t context() const { return context_; }
  int64_t length() const { return cached_; }

  void clear();
  void find_logits(const tw_prompt& prompt, int64_t rows, float* out);
  void start(const tw_generate_args& args);
  int32_t next();  // a token or a tw_stop_reason

 private:
  // What a step reads and then advances.
  struct Cursor {
    int32_t token;
    int32_t position;
    int32_t length;
  };

  struct Generation {
    bool ignores_end = false;
    int64_t queued = 0;  // the sequence's length once all queued steps are done
    int64_t limit = 0;
    int32_t stop_reason = 0;  // at the limit
    std::deque<Wait> steps = {};
  };

  int32_t advance(Generation& generation);
  void settle();
  void adopt(tw_tokens tokens, int64_t wanted);
  void read_prompt(const tw_prompt& prompt, int64_t wanted,
                   const std::function<void(const tw_tensor&)>& take_states);
  void use_sampling(const tw_sampling& sampling);
  void sample_after(const tw_tensor& state) const;
  const Graph& step_graph(int64_t length);
  void queue_step(Generation& generation);
  void copy(void* to, const void* from, size_t bytes) const;
  tw_tensor cursor_field(size_t offset) const;

  std::shared_ptr<const Weights> weights_;
  Stream stream_;
  int64_t context_;
  int64_t chunk_rows_;
  Transformer transformer_;

  Array ids_;        // [context]
  Array positions_;  // [context]: 0, 1, 2, ...
  Array logits_;     // of a few rows
  Array cursor_;
  Array history_;  // the latest tokens, in host memory

  std::vector<int32_t> tokens_;
  int64_t cached_ = 0;        // how many of them
  Cursor first_cursor_ = {};  // kept for as long as its copy may take
  tw_sampling sampling_ = {};
  std::map<int64_t, Graph> step_graphs_;  // by their bound on the keys
  std::optional<Generation> generation_;
};

}  // namespace tw::model
