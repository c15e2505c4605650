// tilewright run: continues a prompt, and shows the text as it comes.
#include <algorithm>
#include <chrono>
#include <random>

#include "api/sample.h"
#include "commands.h"
#include "core/device.h"
#include "model/run/conversation.h"
#include "model/tokenizer/tokenizer.h"

namespace tw::cli {
namespace {

struct Arguments {
  std::string path;
  std::string prompt;
  std::string device = "cpu";
  int64_t context = 0;
  int64_t max_tokens = 256;
  bool ignores_end = false;
  tw_sampling sampling = {.temperature = 0, .top_k = 0, .top_p = 1, .seed = std::random_device()()};
};

using Clock = std::chrono::steady_clock;

void show(std::string_view text) {
  fmt::print("{}", text);
  flush_output();
}

std::string speed_text(size_t tokens, Clock::duration time) {
  return fmt::format("{:.1f} tokens/s", tokens / std::chrono::duration<double>(time).count());
}

const char* stop_text(int32_t reason) {
  return reason == TW_STOP_END       ? "the model ended its text"
         : reason == TW_STOP_CONTEXT ? "the context is full"
                                     : "the limit of -n";
}

void run(const Arguments& arguments) {
  api::check_sampling(arguments.sampling);
  const tw_device device = parse_device(arguments.device);
  const model::Tokenizer tokenizer = model::read_tokenizer(arguments.path);
  const std::vector<int32_t> prompt =
      tokenizer.encode(arguments.prompt, {.add_special = true, .parse_special = true});
  model::check_context(arguments.context);
  if (arguments.context > 0) {
    model::check_prompt_length(prompt.size(), arguments.context);  // before the weights are read
  }
  model::Conversation conversation(model::load_weights(arguments.path, device), arguments.context);
  model::Decoder decoder(tokenizer, {.skip_special = true, .is_continuation = true});
  tw_generate_args args = tw_default_generate_args({prompt.data(), prompt.size()});
  args.sampling = arguments.sampling;
  args.max_tokens = arguments.max_tokens;
  args.ignores_end = arguments.ignores_end ? 1 : 0;

  const Clock::time_point start = Clock::now();
  conversation.start(args);
  int32_t token = conversation.next();
  const Clock::time_point first = Clock::now();
  Clock::time_point last = first;
  size_t count = 0;
  for (; token >= 0; token = conversation.next(), ++count) {
    last = Clock::now();
    show(decoder.push({&token, 1}, false));
  }
  show(fmt::format("{}\n", decoder.push({}, true)));
  // The first token comes of the prompt's own pass.
  fmt::print(stderr, "prompt: {} tokens{}\ngenerated: {} tokens{}; stopped: {}\n", prompt.size(),
             conversation.length() > 0 ? ", " + speed_text(prompt.size(), first - start) : "",
             count, count > 1 ? ", " + speed_text(count - 1, last - first) : "", stop_text(token));
}

}  // namespace

void add_run(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  tw_sampling& sampling = arguments->sampling;
  CLI::App* command = app.add_subcommand("run", "Continue a prompt with a language model");
  command->add_option("MODEL", arguments->path, "A GGUF file")->required();
  command->add_option("-p,--prompt", arguments->prompt, "The text to continue")->required();
  command->add_option("-n,--tokens", arguments->max_tokens, "The most new tokens; -1: no limit")
      ->capture_default_str();
  command->add_option("--temp", sampling.temperature, "The temperature; 0, the default, is greedy");
  command->add_option("--top-k", sampling.top_k, "Draw among this many of the likeliest tokens");
  command->add_option("--top-p", sampling.top_p, "Draw among the likeliest, up to this chance");
  command->add_option("--seed", sampling.seed, "The seed of the draws; without it, a random one");
  command->add_flag("--ignore-end", arguments->ignores_end, "Go on past the model's end tokens");
  command->add_option("--context", arguments->context, "The most tokens in all; else what fits");
  command->add_option("--device", arguments->device, "cpu, cuda[:N] or hip[:N]")
      ->capture_default_str();
  command->callback([arguments] { run(*arguments); });
}

}  // namespace tw::cli
