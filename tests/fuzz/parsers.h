// What the fuzzers call. Each function gives its bytes to one kind of parser, which must accept
// them or refuse them with a message. What it accepts is then used as the library would use it.
#pragma once

#include <filesystem>
#include <string_view>

#include "core/error.h"

namespace tw::fuzz {

void gguf(std::string_view bytes);
void safetensors(std::string_view bytes);
void tokenizer(std::string_view bytes);  // a GGUF file, or two JSON files with a NUL between them
void config(std::string_view bytes);     // TensileLite's, or Hugging Face's
void log(std::string_view bytes);
void picks(std::string_view bytes);  // or the tuner's journal
void diloco(std::string_view bytes);
void code_object(std::string_view bytes);

// Writes a file in this process's own folder, and gives its path.
std::filesystem::path saved(const char* name, std::string_view bytes);

// Makes a finding of a promise that does not hold.
void expect(bool holds, const char* promise);

// Any other exception is a finding.
template <class Read>
void unless_refused(const Read& read) {
  try {
    read();
  } catch (const Error& error) {
    expect(*error.what() != '\0', "a refusal has a message");
  }
}

}  // namespace tw::fuzz
