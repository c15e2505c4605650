#include "tune/compile/usual_calls.h"
#include "tune/resources.h"

namespace tw::tune {

void make_model_calls(tw_device device, const std::filesystem::path& model) {
  tw_model* weights = nullptr;
  require_ok(tw_model_open(model.c_str(), device, &weights));
  const std::unique_ptr<tw_model, void (*)(tw_model*)> open(weights, tw_model_close);
  tw_conversation* conversation = nullptr;
  require_ok(tw_conversation_create(weights, 0, &conversation));
  const std::unique_ptr<tw_conversation, void (*)(tw_conversation*)> owner(conversation,
                                                                           tw_conversation_destroy);
  constexpr int64_t new_tokens = 2;
  const auto generate = [&](int64_t length, const tw_sampling& sampling) {
    const std::vector<int32_t> prompt(length);
    tw_generate_args args = tw_default_generate_args({prompt.data(), prompt.size()});
    args.sampling = sampling;
    args.max_tokens = new_tokens;
    args.ignores_end = 1;
    require_ok(tw_generate_start(conversation, &args));
    for (int32_t token = 0; token >= 0;) {
      require_ok(tw_generate_next(conversation, &token));
    }
  };
  const tw_sampling greedy = {0, 0, 1, 0};
  for (const tw_sampling& sampling : {tw_sampling{1, 0, 1, 0}, {1, 40, 0.9, 0}}) {
    generate(1, sampling);
  }
  // Prompts that each continue the last, as in a chat, and the same from their start.
  for (const bool continues : {true, false}) {
    for (int64_t length = 1; length + new_tokens <= tw_conversation_context(conversation);
         length += 1 + length / 32) {
      if (!continues) {
        require_ok(tw_conversation_clear(conversation));
      }
      generate(length, greedy);
    }
  }
}

}  // namespace tw::tune
