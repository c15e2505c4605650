#include "tune/compile/compilers.h"

#include <algorithm>
#include <array>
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

KernelFigures nvidia_figures(const gpu::KernelSource& kernel, const std::string& stem) {
  const std::string log = read_whole_file(stem + ".log");
  const auto products = lines_with(read_whole_file(stem + ".ptx"), "mma.sync", "wgmma.mma_async");
  // The second is what ptxas says when it serialises wgmma or ignores setmaxnreg.
  const auto warnings = lines_with(log, "warning", "Performance Loss");
  return {.registers = figure(log, "Used "),
          .spill_bytes = figure(log, fmt::format("properties for {}\n", kernel.name)),
          .matrix_instructions = static_cast<int>(products.size()),
          .warnings = fmt::to_string(fmt::join(warnings, "\n"))};
}

// LLVM leaves a frame that nothing uses when it finds room for scalar registers after all. Private
// memory is reached by scratch or buffer instructions, or by flat ones through its base address.
int amd_spill_bytes(const std::string& assembly) {
  const bool uses_frame = std::ranges::any_of(
      std::array{"\tscratch_", "\tbuffer_load", "\tbuffer_store", "src_private_base",
                 "src_flat_scratch_base"},
      [&](const char* sign) { return assembly.find(sign) != std::string::npos; });
  // CDNA may spill to its accumulators instead.
  return std::max(uses_frame ? figure(assembly, ".private_segment_fixed_size:") : 0,
                  4 * figure(assembly, ".vgpr_spill_count:"));
}

KernelFigures amd_figures(const std::string& stem) {
  const std::string assembly = read_whole_file(stem + ".s");
  return {.registers = figure(assembly, ".vgpr_count:"),
          .spill_bytes = amd_spill_bytes(assembly),
          .matrix_instructions =
              static_cast<int>(lines_with(assembly, "\tv_mfma_", "\tv_wmma_").size()),
          .warnings = {}};
}

// Its predefined macros name its version and its vendor's build.
std::string describe_clang(const std::string& clang, const fs::path& scratch_file) {
  run_program({clang, "-dM", "-E", "-xc", "/dev/null", "-o", scratch_file}, advice);
  const std::string macros = read_whole_file(scratch_file);
  fs::remove(scratch_file);
  return gpu::digest(macros);
}

}  // namespace

Compiler::Compiler(CompileTarget target, const fs::path& out, const std::string& clang)
    : target_(std::move(target)), out_(fs::absolute(out)) {
  if (target_.gpu.is_nvidia()) {
    const auto [major, minor] = gpu::nvrtc_version();
    binary_kind_ = gpu::cubin_kind(target_.gpu.name, major);
    version_ = fmt::format("{}.{}", major, minor);
  } else {
    clang_ = clang.empty() ? find_amd_clang() : clang;
    binary_kind_ = gpu::hip::code_object_kind(target_.name());
    create_directories(out_);
    version_ = describe_clang(clang_, out_ / (binary_kind_ + ".macros"));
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
  const std::string stamp_file = stem + ".stamp";
  if (!fs::exists(stamp_file) || read_whole_file(stamp_file) != stamp(kernel, stem)) {
    is_nvidia ? for_nvidia(kernel, stem) : for_amd(kernel, stem);
    write_whole_file(stamp_file, stamp(kernel, stem));
  }
  const std::string binary = read_whole_file(stem + (is_nvidia ? ".cubin" : ".hsaco"));
  if (const std::error_code error = gpu::store_binary(out_, kernel, binary_kind_, binary)) {
    fail(TW_ERROR_FILE, "cannot write to {}: {}", out_.string(), error.message());
  }
  return is_nvidia ? nvidia_figures(kernel, stem) : amd_figures(stem);
}

std::string Compiler::stamp(const gpu::KernelSource& kernel, const std::string& stem) const {
  std::string parts = version_ + binary_kind_ + gpu::source_digest(kernel);
  for (const char* extension : {".cu", ".ptx", ".cubin", ".log", ".hip", ".s", ".hsaco"}) {
    if (fs::exists(stem + extension)) {
      parts += gpu::digest(read_whole_file(stem + extension));
    }
  }
  return gpu::digest(parts);
}

void Compiler::for_nvidia(const gpu::KernelSource& kernel, const std::string& stem) const {
  write_whole_file(stem + ".cu", kernel.text());
  const gpu::Compiled compiled = gpu::compile_with_nvrtc(kernel, target_.gpu.name);
  write_whole_file(stem + ".ptx", compiled.ptx);
  write_whole_file(stem + ".cubin", compiled.binary);
  write_whole_file(stem + ".log", compiled.log);
}

void Compiler::for_amd(const gpu::KernelSource& kernel, const std::string& stem) const {
  write_whole_file(stem + ".hip", kernel.text());
  std::vector<std::string> command = {clang_,      "--offload-arch=" + target_.name(),
                                      "-nogpuinc", "--cuda-device-only",
                                      "-nogpulib", "-I" + (out_ / "include").string()};
  command.insert(command.end(), gpu::hip_options.begin(), gpu::hip_options.end());
  command.insert(command.end(), {"-S", stem + ".hip", "-o", stem + ".s"});
  run_program(command, advice);
  command = amd_assembler_command(clang_, target_.name());
  command.insert(command.end(), {stem + ".s", "-o", stem + ".hsaco"});
  run_program(command, advice);
}

}  // namespace tw::tune
