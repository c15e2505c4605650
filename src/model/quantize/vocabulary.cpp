// Turns tokenizer.json and its neighbours into GGUF's tokenizer keys.
#include <algorithm>

#include "model/quantize/json.h"
#include "model/quantize/source.h"
#include "model/tokenizer/scheme.h"
#include "model/tokenizer/words.h"
#include "os/files.h"

namespace tw::model {
namespace {

struct Vocabulary {
  std::vector<std::string> names;
  std::vector<int32_t> kinds;
  std::unordered_map<std::string, uint32_t> ids;
  // What the post-processor puts around a text.
  std::string start_token;
  std::string end_token;

  void put(const std::string& name, const Json& number, TokenKind kind) {
    const int64_t id = whole_number(number, "a token's number");
    if (id >= std::ssize(names)) {
      fail(TW_ERROR_FORMAT, "token {:?} is number {}, but the model has {}", name, id,
           names.size());
    }
    names[id] = name;
    kinds[id] = static_cast<int32_t>(kind);
    ids[name] = id;
  }
};

// A stage of the pipeline is null, one step, or a sequence of them under `key`.
Json steps_of(const Json& tokenizer, const char* stage, const char* key) {
  const Json& json = member(tokenizer, stage);
  if (json.is_null()) {
    return Json::array();
  }
  return json.at("type") == "Sequence" ? json.at(key) : Json::array({json});
}

std::string_view pre_tokenizer_of(const Json& tokenizer) {
  for (const Json& step : steps_of(tokenizer, "normalizer", "normalizers")) {
    if (step.at("type") != "NFC") {
      fail(TW_ERROR_FORMAT, "the normalizer {} is unknown", step.dump(-1, ' ', true));
    }
  }
  const Json steps = steps_of(tokenizer, "pre_tokenizer", "pretokenizers");
  if (!steps.empty() && steps.back().at("type") == "ByteLevel" &&
      member(steps.back(), "add_prefix_space") == false) {
    const bool has_gpt2_pattern = steps.back().value("use_regex", true);
    if (has_gpt2_pattern && steps.size() == 1) {
      return "gpt-2";
    }
    if (has_gpt2_pattern && steps.size() == 2 && member(steps[0], "individual_digits") == true) {
      return "smollm";
    }
    for (const PreTokenizer& known : pre_tokenizers()) {
      if (!has_gpt2_pattern && steps.size() == 2 &&
          member(member(steps[0], "pattern"), "Regex") == known.pattern) {
        return known.name;
      }
    }
  }
  fail(TW_ERROR_FORMAT, "the pre-tokenizer {} is unknown", steps.dump(-1, ' ', true));
}

// Each is "left right", or in newer files a pair.
std::vector<std::string> merges_of(const Json& model) {
  std::vector<std::string> merges;
  for (const Json& merge : model.at("merges")) {
    merges.push_back(merge.is_string()
                         ? merge.get<std::string>()
                         : merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>());
  }
  return merges;
}

// Of a SentencePiece tokenizer, whose steps may do nothing but mark spaces.
bool adds_space(const Json& tokenizer) {
  bool adds = false;
  for (const Json& steps : {steps_of(tokenizer, "normalizer", "normalizers"),
                            steps_of(tokenizer, "pre_tokenizer", "pretokenizers")}) {
    for (const Json& step : steps) {
      const Json& type = step.at("type");
      if (type == "Prepend" || type == "Metaspace") {
        adds |= member(step, "prepend_scheme") != "never";
      } else if (type != "Replace" || member(step.at("pattern"), "String") != " ") {
        fail(TW_ERROR_FORMAT, "the tokenizer's step {} is unknown", step.dump(-1, ' ', true));
      }
    }
  }
  return adds;
}

void add_sentence_piece(const Json& tokenizer, const Vocabulary& vocabulary, Metadata& metadata) {
  // The merges were listed in the order of their results' scores, so that order is the score.
  std::vector<float> scores(vocabulary.names.size());
  float score = 0;
  for (std::string merge : merges_of(tokenizer.at("model"))) {
    std::erase(merge, ' ');
    const auto found = vocabulary.ids.find(merge);
    if (found != vocabulary.ids.end() && scores[found->second] == 0) {
      scores[found->second] = --score;
    }
  }
  std::ranges::replace(scores, 0.0F, score - 1);
  metadata.add(entry_of("tokenizer.ggml.model", std::string("llama")));
  metadata.add(entry_of("tokenizer.ggml.scores", scores));
  metadata.add(entry_of("tokenizer.ggml.add_space_prefix", adds_space(tokenizer)));
}

void read_post_processor(const Json& tokenizer, Vocabulary& vocabulary) {
  for (const Json& step : steps_of(tokenizer, "post_processor", "processors")) {
    if (const Json& parts = member(step, "single"); !parts.empty()) {
      const auto name_of = [](const Json& part) {
        return part.contains("SpecialToken") ? part.at("SpecialToken").value("id", "") : "";
      };
      vocabulary.start_token = name_of(parts.front());
      vocabulary.end_token = name_of(parts.back());
    }
  }
}

Vocabulary read_tokens(const Json& tokenizer, int64_t count, Metadata& metadata) {
  const Json& model = tokenizer.at("model");
  if (const auto type = model.value("type", "BPE"); type != "BPE") {
    fail(TW_ERROR_FORMAT, "the tokenizer is {:?}; expected BPE", type);
  }
  const bool is_sentence_piece = member(model, "byte_fallback") == true;
  Vocabulary vocabulary;
  // A model may have more embeddings than there are tokens.
  vocabulary.kinds.assign(count, static_cast<int32_t>(TokenKind::unused));
  for (int64_t id = 0; id < count; ++id) {
    vocabulary.names.push_back(fmt::format("[PAD{}]", id));
  }
  for (const auto& item : model.at("vocab").items()) {
    const std::string& name = item.key();
    const bool is_byte = is_sentence_piece && name.size() == 6 && name.starts_with("<0x");
    vocabulary.put(name, item.value(), is_byte ? TokenKind::byte : TokenKind::normal);
  }
  for (const Json& added : member(tokenizer, "added_tokens")) {
    vocabulary.put(added.at("content"), added.at("id"),
                   added.value("special", false) ? TokenKind::control : TokenKind::user_defined);
  }
  if (is_sentence_piece) {
    add_sentence_piece(tokenizer, vocabulary, metadata);
  } else {
    metadata.add(entry_of("tokenizer.ggml.model", std::string("gpt2")));
    metadata.add(entry_of("tokenizer.ggml.pre", std::string(pre_tokenizer_of(tokenizer))));
    metadata.add(entry_of("tokenizer.ggml.merges", merges_of(model)));
  }
  metadata.add(entry_of("tokenizer.ggml.tokens", vocabulary.names));
  metadata.add(entry_of("tokenizer.ggml.token_type", vocabulary.kinds));
  read_post_processor(tokenizer, vocabulary);
  return vocabulary;
}

void add_roles(const Json& settings, const Vocabulary& vocabulary, Metadata& metadata) {
  const auto add = [&](const char* role, const char* setting, const std::string& fallback) {
    const Json& value = member(settings, setting);
    const Json& name = value.is_object() ? value.at("content") : value;
    const auto found = vocabulary.ids.find(name.is_null() ? fallback : name.get<std::string>());
    if (found != vocabulary.ids.end()) {
      metadata.add(entry_of(fmt::format("tokenizer.ggml.{}_token_id", role), found->second));
    }
  };
  add("bos", "bos_token", vocabulary.start_token);
  add("eos", "eos_token", vocabulary.end_token);
  add("unknown", "unk_token", "");
  add("padding", "pad_token", "");
  const auto add_flag = [&](const char* setting, const std::string& added) {
    const Json& value = member(settings, setting);
    metadata.add(entry_of(fmt::format("tokenizer.ggml.{}", setting),
                          value.is_null() ? !added.empty() : value.get<bool>()));
  };
  add_flag("add_bos_token", vocabulary.start_token);
  add_flag("add_eos_token", vocabulary.end_token);
}

std::string chat_template_of(const std::filesystem::path& folder, const Json& settings) {
  if (const std::filesystem::path path = folder / "chat_template.jinja"; exists(path)) {
    std::string text(MappedFile(os::text_of(path)).bytes());
    // As an editor on Windows saves it.
    std::erase(text, '\r');
    return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
  }
  const Json& templates = member(settings, "chat_template");
  if (templates.is_string()) {
    return templates;
  }
  for (const Json& named : templates) {
    if (named.at("name") == "default") {
      return named.at("template");
    }
  }
  return "";
}

}  // namespace

void add_vocabulary(const std::filesystem::path& folder, int64_t token_count, Metadata& metadata) {
  const Vocabulary vocabulary =
      with_json(os::text_of(folder / "tokenizer.json"),
                [&](const Json& json) { return read_tokens(json, token_count, metadata); });
  with_json(os::text_of(folder / "tokenizer_config.json"), [&](const Json& settings) {
    add_roles(settings, vocabulary, metadata);
    if (const std::string text = chat_template_of(folder, settings); !text.empty()) {
      metadata.add(entry_of("tokenizer.chat_template", text));
    }
  });
}

}  // namespace tw::model
