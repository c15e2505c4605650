#include "tune/tuner/kernel_files.h"

#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/whole_file.h"
#include "cpu/backend.h"
#include "cpu/threads.h"
#include "gpu/backend.h"
#include "gpu/disk_cache.h"
#include "gpu/matmul_kernels.h"
#include "select/gemm_pick.h"
#include "tune/resources.h"

namespace tw::tune {
namespace {

namespace fs = std::filesystem;

// While it exists, the working directory is a new folder, which takes the compilers' litter.
class ScratchFolder {
 public:
  explicit ScratchFolder(const fs::path& path) : path_(path) {
    create_directories(path);
    current_path(path);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    current_path(previous_, ignored);
    remove_all(path_, ignored);
  }

 private:
  fs::path previous_ = fs::current_path();
  fs::path path_;
};

fs::path scratch_beside(const KernelFiles& files) {
  return files.source.parent_path() / ".scratch";
}

// The loop's own header is pasted in, so that it can be edited. It includes the library's others.
std::string editable_text(const gpu::KernelSource& kernel) {
  const auto headers = gpu::embedded_headers();
  std::string loop = std::ranges::find(headers, kernel.header, &gpu::SourceFile::name)->text;
  constexpr std::string_view pragma = "#pragma once\n";
  loop.erase(loop.find(pragma), pragma.size());
  const std::string instance = kernel.text();
  return loop + instance.substr(instance.find('\n') + 1);
}

KernelHashes compile_source(const KernelFiles& files) {
  const gpu::KernelSource kernel = {
      .name = files.name, .header = {}, .type = {}, .edited_text = read_whole_file(files.source)};
  const std::string assembly = gpu_of(files.device).assembly(kernel);
  write_whole_file(files.assembly, assembly);
  return {files.name, gpu::digest(kernel.edited_text), gpu::digest(assembly),
          gpu::digest(assembly)};
}

}  // namespace

gpu::Gpu& gpu_of(tw_device device) {
  return static_cast<gpu::Gpu&>(gpu::backend(device));
}

gpu::KernelSource main_loop(tw_device device, const select::GemmShape& shape,
                            const std::string& kernel) {
  return gpu::gemm_kernel(select::pick_gemm(shape, gpu_of(device).target(), kernel));
}

std::string keep_source(const fs::path& out, tw_device device, const select::GemmShape& shape,
                        const std::string& kernel) {
  const gpu::KernelSource loop = main_loop(device, shape, kernel);
  const std::string hash = gpu::digest(loop.type + gpu_of(device).target().name).substr(0, 8);
  const KernelFiles files(out, device, fmt::format("{}_{}", loop.name, hash));
  if (!exists(files.source)) {
    create_directories(files.source.parent_path());
    write_whole_file(files.source, editable_text(loop));
  }
  return files.name;
}

void keep_assemblies(Worker& worker, tw_device device) {
  std::vector<KernelFiles> missing;
  std::set<std::string> seen;
  for (const auto& [place, winner] : worker.journal.winners) {
    if (!winner.files.empty() && winner.device == describe(device).name &&
        !worker.journal.hashes.contains(winner.files) && seen.insert(winner.files).second) {
      missing.emplace_back(worker.folder, device, winner.files);
    }
  }
  if (missing.empty()) {
    return;
  }
  const ScratchFolder scratch(scratch_beside(missing[0]));
  std::vector<KernelHashes> hashes(missing.size());
  cpu::parallel_for(std::ssize(missing), cpu::thread_count(), [&](int64_t index, int /*worker*/) {
    try {
      hashes[index] = compile_source(missing[index]);
    } catch (const std::exception& error) {
      fmt::print(stderr, "tilewright: {} has no assembly: {}\n", missing[index].name, error.what());
    }
  });
  for (const KernelHashes& kernel : hashes) {
    if (!kernel.files.empty()) {
      worker.journal.add(kernel);
    }
  }
}

KernelFiles::KernelFiles(const fs::path& out, tw_device the_device, const std::string& the_name)
    : device(the_device),
      name(the_name),
      source(out / "kernels" / (name + (device.kind == TW_CUDA ? ".cu" : ".hip"))),
      assembly(out / "kernels" / (name + (device.kind == TW_CUDA ? ".ptx" : ".s"))) {}

void KernelFiles::follow_source(Journal& journal) const {
  const KernelHashes known = journal.hashes[name];
  if (exists(assembly)) {
    if (gpu::digest(read_whole_file(source)) == known.source) {
      return;
    }
    if (gpu::digest(read_whole_file(assembly)) != known.compiled) {
      fail(TW_ERROR_FORMAT,
           "both {} and its assembly are edited; move the assembly away, or undo the source's edit",
           source.string());
    }
  }
  const ScratchFolder scratch(scratch_beside(*this));
  KernelHashes hashes = compile_source(*this);
  hashes.original = known.original;
  journal.add(hashes);
}

}  // namespace tw::tune
