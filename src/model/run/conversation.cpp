#include "model/run/conversation.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "api/sample.h"
#include "core/device.h"
#include "model/arguments.h"

namespace tw::model {
namespace {

constexpr int64_t logit_rows = 128;
constexpr int64_t history_size = 4;  // more than the steps that are ever queued

// Enough rows to make the most of each read of the weights.
int64_t rows_in_chunk(const Stream& stream) {
  return stream.is_gpu() ? 2048 : 512;
}

int64_t choose_context(const Weights& weights, const Stream& stream, int64_t wanted) {
  check_context(wanted);
  const auto bytes_for = [&](int64_t context) {
    return 1.0 * context * weights.cache_bytes_per_token() +
           1.0 * std::min(context, rows_in_chunk(stream)) * Transformer::bytes_per_row(weights) +
           1.0 * std::min(context, logit_rows) * weights.vocabulary_size * sizeof(float);
  };
  const auto free = static_cast<double>(stream.backend().free_memory());
  int64_t context = wanted == 0 ? weights.settings.trained_context : wanted;
  constexpr int64_t step = 256;
  while (wanted == 0 && context > step && bytes_for(context) > 0.75 * free) {
    context = (context - 1) / step * step;
  }
  if (bytes_for(context) > free) {
    fail(TW_ERROR_MEMORY, "a context of {} tokens takes {}, and {} has {} free", context,
         bytes_text(bytes_for(context)), device_name(weights.device), bytes_text(free));
  }
  return context;
}

}  // namespace

void check_context(int64_t wanted) {
  if (wanted < 0 || wanted > TW_MAX_CONTEXT) {
    fail(TW_ERROR_ARGUMENT, "context is {}; expected 1 to {}, or 0 for what fits", wanted,
         TW_MAX_CONTEXT);
  }
}

void check_prompt_length(size_t length, int64_t context) {
  if (length == 0) {
    fail(TW_ERROR_ARGUMENT, "the prompt has no tokens; expected at least one");
  }
  if (length > static_cast<size_t>(context)) {
    fail(TW_ERROR_ARGUMENT, "the prompt has {} tokens; the context holds {}", length, context);
  }
}

Conversation::Conversation(std::shared_ptr<const Weights> weights, int64_t context)
    : weights_(std::move(weights)),
      stream_(weights_->device),
      context_(choose_context(*weights_, stream_, context)),
      chunk_rows_(std::min(context_, rows_in_chunk(stream_))),
      transformer_(*weights_, stream_, chunk_rows_, context_),
      ids_(stream_.allocate(DType::i32, {context_})),
      positions_(stream_.allocate(DType::i32, {context_})),
      logits_(stream_.allocate(DType::f32,
                               {std::min(context_, logit_rows), weights_->vocabulary_size})),
      cursor_(stream_.allocate(DType::i32, {sizeof(Cursor) / sizeof(int32_t)})) {
  history_.memory = stream_.backend().allocate_mapped(history_size * sizeof(int32_t));
  history_.view = dense_tensor(history_.memory.get(), DType::i32, weights_->device,
                               std::array{int64_t{1}, history_size});
  std::vector<int32_t> positions(context_);
  std::iota(positions.begin(), positions.end(), 0);
  copy(positions_.view.data, positions.data(), context_ * sizeof(int32_t));
  stream_.synchronize();
}

void Conversation::clear() {
  cached_ = 0;
  settle();
}

void Conversation::find_logits(const tw_prompt& prompt, int64_t rows, float* out) {
  if (rows < 0 || rows > static_cast<int64_t>(prompt.tokens.count)) {
    fail(TW_ERROR_ARGUMENT, "rows is {}; expected 0 to {}, the number of tokens", rows,
         prompt.tokens.count);
  }
  require_array(out, rows, "out");
  adopt(prompt.tokens, rows);
  read_prompt(prompt, rows, [&](const tw_tensor& states) {
    for (int64_t first = 0; first < states.shape[0]; first += logit_rows) {
      const int64_t count = std::min(logit_rows, states.shape[0] - first);
      transformer_.find_logits(slice(states, 0, first, count), slice(logits_.view, 0, 0, count));
      copy(out, logits_.view.data, count * weights_->vocabulary_size * sizeof(float));
      stream_.synchronize();
      out += count * weights_->vocabulary_size;
    }
  });
  stream_.synchronize();
}

void Conversation::start(const tw_generate_args& args) {
  api::check_sampling(args.sampling);
  if (args.max_tokens < -1) {
    fail(TW_ERROR_ARGUMENT, "max_tokens is {}; expected a count, or -1 for no limit",
         args.max_tokens);
  }
  adopt(args.prompt.tokens, 1);
  use_sampling(args.sampling);
  const auto length = static_cast<int32_t>(tokens_.size());
  const bool fills_context = args.max_tokens == -1 || args.max_tokens > context_ - length;
  Generation generation = {.ignores_end = args.ignores_end != 0,
                           .queued = length,
                           .limit = fills_context ? context_ : length + args.max_tokens,
                           .stop_reason = fills_context ? TW_STOP_CONTEXT : TW_STOP_MAX_TOKENS};
  if (generation.limit > length) {
    first_cursor_ = {.token = 0, .position = length - 1, .length = length};
    copy(cursor_.view.data, &first_cursor_, sizeof(Cursor));
    read_prompt(args.prompt, 1, [&](const tw_tensor& state) { sample_after(state); });
    generation.steps.push_back(stream_.backend().mark(stream_.context()->stream));
    ++generation.queued;
  }
  generation_ = std::move(generation);
}

int32_t Conversation::next() {
  if (!generation_) {
    fail(TW_ERROR_ARGUMENT, "the conversation is not generating; expected tw_generate_start first");
  }
  try {
    return advance(*generation_);
  } catch (...) {
    // The step behind a failed one fails too, which must not be left for a later call to report.
    generation_.reset();
    stream_.drain();
    throw;
  }
}

int32_t Conversation::advance(Generation& generation) {
  const size_t depth = stream_.is_gpu() ? 2 : 1;
  while (generation.steps.size() < depth && generation.queued < generation.limit) {
    queue_step(generation);
  }
  if (generation.steps.empty()) {
    return generation.stop_reason;
  }
  const Wait wait_for_step = std::move(generation.steps.front());
  generation.steps.pop_front();
  wait_for_step();
  cached_ = std::ssize(tokens_);
  const int32_t token =
      static_cast<const int32_t*>(history_.view.data)[(cached_ - 1) % history_size];
  tokens_.push_back(token);
  if (!generation.ignores_end && std::ranges::count(weights_->end_tokens, token) > 0) {
    generation = {.stop_reason = TW_STOP_END};
    return TW_STOP_END;
  }
  return token;
}

// Ends any generation, and waits until nothing reads the host's state.
void Conversation::settle() {
  generation_.reset();
  stream_.synchronize();
}

// Makes this the sequence, and keeps the cache up to where it differs or logits are wanted.
void Conversation::adopt(tw_tokens tokens, int64_t wanted) {
  const std::span ids = require_array(tokens.ids, tokens.count, "tokens.ids");
  check_prompt_length(ids.size(), context_);
  for (const int32_t id : ids) {
    if (id < 0 || id >= weights_->vocabulary_size) {
      fail(TW_ERROR_ARGUMENT, "the prompt has the token {}; expected 0 to {}", id,
           weights_->vocabulary_size - 1);
    }
  }
  settle();
  const int64_t shared = std::ranges::mismatch(ids, tokens_).in1 - ids.begin();
  cached_ = std::min({cached_, shared, std::ssize(ids) - wanted});
  tokens_.assign(ids.begin(), ids.end());
}

// Calls take_states with the final states of the last `wanted` tokens, a chunk at a time.
void Conversation::read_prompt(const tw_prompt& prompt, int64_t wanted,
                               const std::function<void(const tw_tensor&)>& take_states) {
  const int64_t length = std::ssize(tokens_);
  copy(slice(ids_.view, 0, cached_, 0).data, tokens_.data() + cached_,
       (length - cached_) * sizeof(int32_t));
  while (cached_ < length) {
    if (prompt.callback != nullptr && prompt.callback(prompt.user, cached_) != 0) {
      fail(TW_ERROR_STOPPED, "the callback stopped the prompt after {} tokens", cached_);
    }
    const int64_t rows = std::min(chunk_rows_, length - cached_);
    const int64_t end = cached_ + rows;
    const tw_tensor states =
        transformer_.run({.ids = slice(ids_.view, 0, cached_, rows),
                          .positions = slice(positions_.view, 0, cached_, rows),
                          .keys = end,
                          .wanted = std::clamp<int64_t>(end - (length - wanted), 0, rows)});
    cached_ = end;
    if (states.shape[0] > 0) {
      take_states(states);
    }
  }
}

// The graphs hold the settings.
void Conversation::use_sampling(const tw_sampling& sampling) {
  const auto fields = [](const tw_sampling& of) {
    return std::tuple(of.temperature, of.top_k, of.top_p, of.seed);
  };
  const tw_sampling wanted = sampling.temperature == 0 ? tw_sampling{} : sampling;
  if (fields(wanted) != fields(sampling_)) {
    step_graphs_.clear();
    sampling_ = wanted;
  }
}

void Conversation::sample_after(const tw_tensor& state) const {
  const tw_tensor logits = slice(logits_.view, 0, 0, 1);
  const tw_tensor token = cursor_field(offsetof(Cursor, token));
  const tw_tensor position = cursor_field(offsetof(Cursor, position));
  const tw_tensor length = cursor_field(offsetof(Cursor, length));
  transformer_.find_logits(state, logits);
  tw_sample_args args = tw_default_sample_args(&logits, &token);
  args.sampling = sampling_;
  args.positions = &position;
  args.lengths = &length;
  args.history = &history_.view;
  check(tw_sample(stream_.context(), &args));
}

// Attention plans its work for the keys that there could be, so each power of two has a graph.
const Graph& Conversation::step_graph(int64_t length) {
  const int64_t bound = std::clamp<int64_t>(std::bit_ceil<uint64_t>(length),
                                            std::min<int64_t>(256, context_), context_);
  Graph& graph = step_graphs_[bound];
  if (!graph) {
    graph = stream_.backend().capture(stream_.context()->stream, [this, bound] {
      const tw_tensor keys = cursor_field(offsetof(Cursor, length));
      sample_after(transformer_.run({.ids = cursor_field(offsetof(Cursor, token)),
                                     .positions = cursor_field(offsetof(Cursor, position)),
                                     .keys = bound,
                                     .length = &keys,
                                     .wanted = 1}));
    });
  }
  return graph;
}

void Conversation::queue_step(Generation& generation) {
  step_graph(generation.queued)();
  generation.steps.push_back(stream_.backend().mark(stream_.context()->stream));
  ++generation.queued;
}

void Conversation::copy(void* to, const void* from, size_t bytes) const {
  check(tw_copy(stream_.context(), to, from, bytes));
}

tw_tensor Conversation::cursor_field(size_t offset) const {
  return slice(cursor_.view, 0, offset / sizeof(int32_t), 1);
}

}  // namespace tw::model
