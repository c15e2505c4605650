// Usage: tilewright_fuzz --PARSER [libFuzzer's options] CORPUS...
//
// libFuzzer leaves alone the options that start with two dashes. `make fuzz` runs them all.
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <map>

#include "parsers.h"

namespace tw::fuzz {
namespace {

namespace fs = std::filesystem;
using Parser = void (*)(std::string_view);

Parser& chosen() {
  static Parser parser = nullptr;
  return parser;
}

struct Folder {
  Folder() { create_directories(path); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    remove_all(path, ignored);
  }

  fs::path path = fs::temp_directory_path() / fmt::format("tilewright-fuzz-{}", getpid());
};

}  // namespace

fs::path saved(const char* name, std::string_view bytes) {
  static const Folder folder;
  fs::path path = folder.path / name;
  std::ofstream file(path, std::ios::binary);
  expect((file << bytes << std::flush).good(), "the input can be saved");
  return path;
}

void expect(bool holds, const char* promise) {
  if (!holds) {
    fmt::print(stderr, "expected that {}\n", promise);
    std::abort();
  }
}

}  // namespace tw::fuzz

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer's
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using namespace tw::fuzz;
  const std::map<std::string_view, Parser> parsers = {
      {"--gguf", gguf},     {"--safetensors", safetensors}, {"--tokenizer", tokenizer},
      {"--config", config}, {"--log", tw::fuzz::log},       {"--picks", picks},
      {"--diloco", diloco}, {"--code_object", code_object}};
  const auto found = parsers.find(*count > 1 ? (*arguments)[1] : "");
  expect(found != parsers.end(), "the first argument names a parser, as in --gguf");
  chosen() = found->second;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t count) {
  tw::fuzz::unless_refused([&] { tw::fuzz::chosen()({bytes, count}); });
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
