#include "gpu/runtime_compiler.h"

#include <memory>

#include "core/error.h"

namespace tw::gpu {
namespace {

using Program = RuntimeCompiler::Program;

std::string read(Program program, int (*size)(Program, size_t*), int (*get)(Program, char*)) {
  size_t bytes = 0;
  size(program, &bytes);
  std::string text(bytes, '\0');
  get(program, text.data());
  return text;
}

}  // namespace

Compiled RuntimeCompiler::compile(const KernelSource& kernel, const std::string& target,
                                  const std::vector<const char*>& options) const {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  // It gets no others, so a binary cannot depend on a header that its name in the cache leaves out.
  for (const SourceFile* header : included_headers(kernel)) {
    names.push_back(header->name);
    texts.push_back(header->text);
  }
  Program program = nullptr;
  int result = create(&program, kernel.text().c_str(), kernel.name.c_str(),
                      static_cast<int>(names.size()), texts.data(), names.data());
  const std::unique_ptr<Program, int (*)(Program*)> owner(&program, destroy);
  if (result == 0) {
    result = run(program, static_cast<int>(options.size()), options.data());
  }
  std::string messages = read(program, log_size, log);
  std::erase(messages, '\0');
  if (result != 0) {
    fail(TW_ERROR_COMPILER, "{} could not compile {} for {}: {}\n{}",
         kind == TW_CUDA ? "NVRTC" : "hipRTC", kernel.name, target, error_text(result), messages);
  }
  std::string ptx =
      kind == TW_CUDA ? read(program, library["nvrtcGetPTXSize"], library["nvrtcGetPTX"]) : "";
  std::erase(ptx, '\0');
  return {read(program, binary_size, binary), std::move(messages), std::move(ptx)};
}

}  // namespace tw::gpu
