// A layer is five ops:
//
//   q, cache  = RoPE(RMSNorm(states) @ QKV)
//   attended  = attention(q, cache)
//   states   += attended @ O
//   gated     = SwiGLU(RMSNorm(states) @ gate_up)
//   states   += gated @ down
//
// Matrices of different types take a call each, and a norm of the heads takes one more.
#include "model/run/transformer.h"

#include <algorithm>

#include "tilewright/attention.h"
#include "tilewright/rope.h"

namespace tw::model {
namespace {

int64_t unfused_width(const Weights& weights) {
  const Settings& settings = weights.settings;
  const bool splits_a_gate = std::ranges::any_of(
      weights.layers, [](const Layer& layer) { return layer.gate_up.size() > 1; });
  const int64_t qkv_width = settings.query_width() + 2 * settings.kv_width();
  return std::max(settings.architecture.normalizes_heads ? qkv_width : 0,
                  splits_a_gate ? 2 * settings.feed_forward_width : 0);
}

tw_tensor first_rows(const Array& array, int64_t count) {
  return slice(array.view, 0, 0, count);
}

}  // namespace

Transformer::Transformer(const Weights& weights, const Stream& stream, int64_t rows,
                         int64_t context)
    : weights_(weights),
      settings_(weights.settings),
      context_(stream.context()),
      states_(stream.allocate(DType::f32, {rows, settings_.width})),
      queries_(stream.allocate(weights.attention_type, {rows, settings_.query_width()})),
      attended_(stream.allocate(weights.attention_type, {rows, settings_.query_width()})),
      gated_(stream.allocate(weights.gated_type, {rows, settings_.feed_forward_width})),
      unfused_(stream.allocate(DType::f32, {rows, unfused_width(weights)})),
      caches_(stream.allocate_sparse(
          weights.attention_type,
          {2 * settings_.layers * settings_.kv_heads, context, settings_.head_size})) {}

int64_t Transformer::bytes_per_row(const Weights& weights) {
  const Settings& settings = weights.settings;
  return info(DType::f32).size * (settings.width + unfused_width(weights)) +
         info(weights.attention_type).size * 2 * settings.query_width() +
         info(weights.gated_type).size * settings.feed_forward_width;
}

tw_tensor Transformer::run(const Chunk& chunk) const {
  const int64_t rows = chunk.ids.shape[0];
  const int64_t heads = settings_.kv_heads;
  tw_tensor states = first_rows(states_, rows);
  check(tw_embedding(context_, weights_.embedding.weights.get(), &chunk.ids, &states));
  for (int64_t index = 0; index < settings_.layers; ++index) {
    const Layer& layer = weights_.layers[index];
    const Cache cache = {slice(caches_.view, 0, 2 * index * heads, heads),
                         slice(caches_.view, 0, (2 * index + 1) * heads, heads)};
    if (settings_.architecture.normalizes_heads) {
      project_normalize_and_turn(layer, cache, chunk);
    } else {
      project_and_turn(layer, cache, chunk);
    }
    // Of the last layer, later tokens need only the keys and values.
    const int64_t count = index + 1 == settings_.layers ? chunk.wanted : rows;
    states = slice(states_.view, 0, rows - count, count);
    if (count > 0) {
      attend(cache, chunk, rows - count, count);
      add_projected(attended_, layer.attention_out, states);
      gate(layer, states);
      add_projected(gated_, layer.down, states);
    }
  }
  return states;
}

void Transformer::find_logits(const tw_tensor& states, const tw_tensor& logits) const {
  const tw_linear_args args = normalized(states, weights_.output_norm, weights_.output, &logits);
  check(tw_linear(context_, &args));
}

void Transformer::project_and_turn(const Layer& layer, const Cache& cache,
                                   const Chunk& chunk) const {
  const tw_tensor states = first_rows(states_, chunk.ids.shape[0]);
  const tw_tensor queries = first_rows(queries_, chunk.ids.shape[0]);
  const int64_t first_key = settings_.query_width();
  const int64_t first_value = first_key + settings_.kv_width();
  for (const Projection& projection : layer.qkv) {
    const tw_linear_rope rope = {
        .head_size = settings_.head_size,
        .positions = &chunk.positions,
        .frequencies = &weights_.frequencies.view,
        .magnitude = weights_.rope_magnitude,
        .k_cache = projection.has_column(first_key) ? &cache.keys : nullptr,
        .v_cache = projection.has_column(first_value) ? &cache.values : nullptr};
    tw_linear_args args = normalized(states, layer.attention_norm, projection,
                                     projection.has_column(0) ? &queries : nullptr);
    args.rope = &rope;
    check(tw_linear(context_, &args));
  }
}

void Transformer::project_normalize_and_turn(const Layer& layer, const Cache& cache,
                                             const Chunk& chunk) const {
  const int64_t rows = chunk.ids.shape[0];
  const tw_tensor heads =
      split_heads(project_apart(first_rows(states_, rows), layer.attention_norm, layer.qkv),
                  settings_.head_size);
  const tw_tensor q = slice(heads, 0, 0, settings_.heads);
  const tw_tensor k = slice(heads, 0, settings_.heads, settings_.kv_heads);
  const tw_tensor v = slice(heads, 0, settings_.heads + settings_.kv_heads, settings_.kv_heads);
  const tw_tensor q_out = split_heads(first_rows(queries_, rows), settings_.head_size);
  tw_rope_args args = tw_default_rope_args(&q, &k);
  args.q_out = &q_out;
  args.k_out = nullptr;
  args.positions = &chunk.positions;
  args.frequencies = &weights_.frequencies.view;
  args.magnitude = weights_.rope_magnitude;
  args.is_interleaved = 1;
  args.q_norm_weight = &layer.q_norm.view;
  args.k_norm_weight = &layer.k_norm.view;
  args.epsilon = settings_.epsilon;
  args.v = &v;
  args.k_cache = &cache.keys;
  args.v_cache = &cache.values;
  check(tw_rope(context_, &args));
}

void Transformer::attend(const Cache& cache, const Chunk& chunk, int64_t first,
                         int64_t count) const {
  const int64_t head_size = settings_.head_size;
  const tw_tensor q = batch_of_one(split_heads(slice(queries_.view, 0, first, count), head_size));
  const tw_tensor k = batch_of_one(slice(cache.keys, 1, 0, chunk.keys));
  const tw_tensor v = batch_of_one(slice(cache.values, 1, 0, chunk.keys));
  const tw_tensor out = batch_of_one(split_heads(first_rows(attended_, count), head_size));
  tw_attention_args args = tw_default_attention_args(&q, &k, &v, &out);
  args.causal = 1;
  args.key_lengths = chunk.length;
  check(tw_attention(context_, &args));
}

void Transformer::gate(const Layer& layer, const tw_tensor& states) const {
  const tw_tensor out = first_rows(gated_, states.shape[0]);
  if (layer.gate_up.size() == 1) {
    tw_linear_args args = normalized(states, layer.feed_forward_norm, layer.gate_up[0], &out);
    args.activation = TW_ACTIVATION_SILU;
    args.is_gated = 1;
    check(tw_linear(context_, &args));
    return;
  }
  const int64_t width = settings_.feed_forward_width;
  const tw_tensor both = project_apart(states, layer.feed_forward_norm, layer.gate_up);
  const tw_tensor gates = slice(both, 1, 0, width);
  const tw_tensor ups = slice(both, 1, width, width);
  const tw_gate_args args = tw_default_gate_args(&gates, &ups, &out);
  check(tw_gate(context_, &args));
}

tw_linear_args Transformer::normalized(const tw_tensor& x, const Array& norm,
                                       const Projection& projection, const tw_tensor* out) const {
  tw_linear_args args = tw_default_linear_args(&x, projection.weights.get(), out);
  args.norm = TW_NORM_RMS;
  args.epsilon = settings_.epsilon;
  args.norm_weight = &norm.view;
  args.bias = projection.bias.optional();
  return args;
}

// Gives the projections' columns side by side, with nothing done after them.
tw_tensor Transformer::project_apart(const tw_tensor& x, const Array& norm,
                                     std::span<const Projection> projections) const {
  const tw_tensor all = first_rows(unfused_, x.shape[0]);
  for (const Projection& projection : projections) {
    const tw_tensor out = slice(all, 1, projection.first, projection.columns);
    const tw_linear_args args = normalized(x, norm, projection, &out);
    check(tw_linear(context_, &args));
  }
  return slice(all, 1, 0, projections.back().first + projections.back().columns);
}

void Transformer::add_projected(const Array& x, const Projection& projection,
                                const tw_tensor& states) const {
  const tw_tensor rows = first_rows(x, states.shape[0]);
  tw_linear_args args = tw_default_linear_args(&rows, projection.weights.get(), &states);
  args.bias = projection.bias.optional();
  args.residual = &states;
  check(tw_linear(context_, &args));
}

}  // namespace tw::model
