#include "model/tokenizer/tokenizer.h"
#include "model/tokenizer/utf8.h"

namespace tw::model {

std::string_view Decoder::push(std::span<const int32_t> ids, bool is_last) {
  const std::vector<Token>& tokens = tokenizer_->tokens();
  const Scheme& scheme = tokenizer_->scheme();
  for (const int32_t id : ids) {
    if (id < 0 || id >= std::ssize(tokens)) {
      fail(TW_ERROR_ARGUMENT, "a token is {}; expected 0 to {}", id, std::ssize(tokens) - 1);
    }
  }
  for (const int32_t id : ids) {
    const Token& token = tokens[id];
    std::string_view piece = scheme.pieces[id];
    if (scheme.adds_space && starts_text_ && !token.is_special() && piece.starts_with(' ')) {
      piece.remove_prefix(1);
    }
    // The space after a token that is left out stays, to keep the words around it apart.
    if (!skips_special_ || !token.is_control()) {
      waiting_ += piece;
      starts_text_ = token.is_special();
    }
  }

  text_.clear();
  std::string_view rest = waiting_;
  while (!rest.empty()) {
    const auto [state, size] = first_character(rest);
    if (state == Character::State::unfinished && !is_last) {
      break;
    }
    text_ += state == Character::State::whole ? rest.substr(0, size) : "\xef\xbf\xbd";
    rest.remove_prefix(size);
  }
  waiting_.erase(0, waiting_.size() - rest.size());
  return text_;
}

}  // namespace tw::model
