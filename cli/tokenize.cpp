// tilewright tokenize: the tokens of a text, as a JSON array.
#include <iostream>
#include <sstream>

#include "commands.h"
#include "model/tokenizer/tokenizer.h"

namespace tw::cli {
namespace {

struct Arguments {
  std::string path;
  std::string text;
  bool shows_pieces = false;
  model::EncodeOptions options = {.parse_special = true};
};

std::string read_standard_input() {
  std::ostringstream text;
  text << std::cin.rdbuf();
  return std::move(text).str();
}

void tokenize(const Arguments& arguments, bool has_text) {
  const model::Tokenizer tokenizer = model::read_tokenizer(arguments.path);
  const std::vector<int32_t> ids =
      tokenizer.encode(has_text ? arguments.text : read_standard_input(), arguments.options);
  if (!arguments.shows_pieces) {
    fmt::print("{}\n", ids);
    return;
  }
  for (const int32_t id : ids) {
    fmt::print("{:>7} {:?}\n", id, tokenizer.scheme().pieces[id]);
  }
}

}  // namespace

void add_tokenize(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("tokenize", "Print the tokens of a text");
  command->add_option("MODEL", arguments->path, "A GGUF file")->required();
  const CLI::Option* text =
      command->add_option("TEXT,-p,--prompt", arguments->text, "The text; without it, stdin");
  command->add_flag("--add-special", arguments->options.add_special,
                    "Add the start and end tokens that the file asks for");
  command->add_flag("!--no-parse-special", arguments->options.parse_special,
                    "Take the names of control tokens as plain text");
  command->add_flag("--pieces", arguments->shows_pieces, "Print a line for each token, with text");
  command->callback([arguments, text] { tokenize(*arguments, text->count() > 0); });
}

}  // namespace tw::cli
