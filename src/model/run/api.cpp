// The functions of tilewright/model.h.
#include "model/arguments.h"
#include "model/run/conversation.h"

using namespace tw::model;
using tw::api::guard;
using tw::api::require_pointer;
using tw::api::require_struct;

struct tw_model {
  std::shared_ptr<const Weights> weights;
};

struct tw_conversation : Conversation {
  using Conversation::Conversation;
};

tw_status tw_model_open(const char* path, tw_device device, tw_model** model) {
  return guard([&] {
    require_pointer(model, "model") = nullptr;
    *model = new tw_model{load_weights(require_string(path, "path"), device)};
  });
}

void tw_model_close(tw_model* model) {
  delete model;
}

tw_status tw_model_describe(const tw_model* model, tw_model_info* info) {
  return guard([&] {
    const Weights& weights = *require_pointer(model, "model").weights;
    require_struct(info, "info") = {
        .struct_size = sizeof(tw_model_info),
        .architecture = weights.settings.architecture.name,
        .vocabulary_size = weights.vocabulary_size,
        .trained_context = weights.settings.trained_context,
        .weight_bytes = weights.bytes,
        .cache_bytes_per_token = static_cast<uint64_t>(weights.cache_bytes_per_token())};
  });
}

tw_status tw_conversation_create(const tw_model* model, int64_t context,
                                 tw_conversation** conversation) {
  return guard([&] {
    require_pointer(conversation, "conversation") = nullptr;
    *conversation = new tw_conversation(require_pointer(model, "model").weights, context);
  });
}

void tw_conversation_destroy(tw_conversation* conversation) {
  delete conversation;
}

int64_t tw_conversation_context(const tw_conversation* conversation) {
  return conversation == nullptr ? 0 : conversation->context();
}

int64_t tw_conversation_length(const tw_conversation* conversation) {
  return conversation == nullptr ? 0 : conversation->length();
}

tw_status tw_conversation_clear(tw_conversation* conversation) {
  return guard([&] { require_pointer(conversation, "conversation").clear(); });
}

tw_status tw_conversation_logits(tw_conversation* conversation, tw_prompt prompt, int64_t rows,
                                 float* out) {
  return guard(
      [&] { require_pointer(conversation, "conversation").find_logits(prompt, rows, out); });
}

tw_generate_args tw_default_generate_args(tw_tokens prompt) {
  tw_generate_args args = {};
  args.struct_size = sizeof(args);
  args.prompt.tokens = prompt;
  args.sampling.top_p = 1;
  args.max_tokens = -1;
  return args;
}

tw_status tw_generate_start(tw_conversation* conversation, const tw_generate_args* args) {
  return guard(
      [&] { require_pointer(conversation, "conversation").start(require_struct(args, "args")); });
}

tw_status tw_generate_next(tw_conversation* conversation, int32_t* token) {
  return guard([&] {
    require_pointer(token, "token");
    *token = require_pointer(conversation, "conversation").next();
  });
}
