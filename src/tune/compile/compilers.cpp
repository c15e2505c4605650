#include "tune/compile/compilers.h"

#include <sstream>

#include "core/error.h"
#include "core/whole_file.h"
#include "gpu/disk_cache.h"
#include "gpu/hip_gpu.h"
#include "gpu/nvrtc.h"
#include "tune/compile/program.h"

namespace tw::tune {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view advice = "install clang-22 and lld-22, or name a clang with --compiler";

// The first number after the last `label`.
int figure(const std::string& text, std::string_view label) {
  const size_t place = text.rfind(label);
  if (place == std::string::npos) {
    fail(TW_ERROR_COMPILER, "the compiler's report has no {:?}", label);
  }
  return std::stoi(text.substr(text.find_first_of("0123456789", place + label.size()), 16));
}

std::vector<std::string> lines_with(const std::string& text, std::string_view one,
                                    std::string_view other) {
  std::vector<std::string> found;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(one) != std::string::npos || line.find(other) != std::string::npos) {
      found.push_back(line);
    }
  }
  return found;
}

}  // namespace

Compiler::Compiler(CompileTarget target, const fs::path& out, const std::string& clang)
    : target_(std::move(target)), out_(fs::absolute(out)) {
  if (target_.gpu.is_nvidia()) {
    binary_kind_ = gpu::cubin_kind(target_.gpu.name, gpu::nvrtc_major_version());
  } else {
    clang_ = clang.empty() ? find_amd_clang() : clang;
    binary_kind_ = gpu::hip::code_object_kind(target_.name());
  }
  for (const gpu::SourceFile& header : gpu::embedded_headers()) {
    const fs::path path = out_ / "include" / header.name;
    create_directories(path.parent_path());
    if (!exists(path) || read_whole_file(path) != header.text) {
      write_whole_file(path, header.text);
    }
  }
}

KernelFigures Compiler::compile(const gpu::KernelSource& kernel, const std::string& stem) const {
  const bool is_nvidia = target_.gpu.is_nvidia();
  const KernelFigures figures = is_nvidia ? for_nvidia(kernel, stem) : for_amd(kernel, stem);
  const std::string binary = read_whole_file(stem + (is_nvidia ? ".cubin" : ".hsaco"));
  if (const std::error_code error = gpu::store_binary(out_, kernel, binary_kind_, binary)) {
    fail(TW_ERROR_FILE, "cannot write to {}: {}", out_.string(), error.message());
  }
  return figures;
}

KernelFigures Compiler::for_nvidia(const gpu::KernelSource& kernel, const std::string& stem) const {
  write_whole_file(stem + ".cu", kernel.text());
  const gpu::Compiled compiled = gpu::compile_with_nvrtc(kernel, target_.gpu.name);
  write_whole_file(stem + ".ptx", compiled.ptx);
  write_whole_file(stem + ".cubin", compiled.binary);
  // The second is what ptxas says when it serialises wgmma or ignores setmaxnreg.
  const auto warnings = lines_with(compiled.log, "warning", "Performance Loss");
  return {.registers = figure(compiled.log, "Used "),
          .spill_bytes = figure(compiled.log, fmt::format("properties for {}\n", kernel.name)),
          .matrix_instructions =
              static_cast<int>(lines_with(compiled.ptx, "mma.sync", "wgmma.mma_async").size()),
          .warnings = fmt::to_string(fmt::join(warnings, "\n"))};
}

KernelFigures Compiler::for_amd(const gpu::KernelSource& kernel, const std::string& stem) const {
  write_whole_file(stem + ".hip", kernel.text());
  std::vector<std::string> command = {clang_,      "--offload-arch=" + target_.name(),
                                      "-nogpuinc", "--cuda-device-only",
                                      "-nogpulib", "-I" + (out_ / "include").string()};
  command.insert(command.end(), gpu::hip::compiler_options.begin(),
                 gpu::hip::compiler_options.end());
  command.insert(command.end(), {"-S", stem + ".hip", "-o", stem + ".s"});
  run_program(command, advice);
  command = amd_assembler_command(clang_, target_.name());
  command.insert(command.end(), {stem + ".s", "-o", stem + ".hsaco"});
  run_program(command, advice);

  const std::string assembly = read_whole_file(stem + ".s");
  return {.registers = figure(assembly, ".vgpr_count:"),
          .spill_bytes = figure(assembly, ".private_segment_fixed_size:"),
          .matrix_instructions =
              static_cast<int>(lines_with(assembly, "\tv_mfma_", "\tv_wmma_").size()),
          .warnings = {}};
}

}  // namespace tw::tune
