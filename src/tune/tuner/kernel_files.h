// The source and assembly of each GPU winner's main loop, in OUT/kernels, for users to edit.
#pragma once

#include "gpu/gpu.h"
#include "select/gemm_shape.h"
#include "tune/tuner/worker.h"

namespace tw::tune {

gpu::Gpu& gpu_of(tw_device device);

// The instance that a kernel's name means for a problem.
gpu::KernelSource main_loop(tw_device device, const select::GemmShape& shape,
                            const std::string& kernel);

// Writes its source, unless that is there already. Returns the name of its files.
std::string keep_source(const std::filesystem::path& out, tw_device device,
                        const select::GemmShape& shape, const std::string& kernel);

// Compiles the assembly of each of the device's winners that has none yet.
void keep_assemblies(Worker& worker, tw_device device);

struct KernelFiles {
  KernelFiles(const std::filesystem::path& out, tw_device device, const std::string& name);

  // Compiles the source over the assembly if it has been edited. Fails if that would lose an
  // edit of the assembly.
  void follow_source(Journal& journal) const;

  tw_device device;
  std::string name;
  std::filesystem::path source;
  std::filesystem::path assembly;
};

}  // namespace tw::tune
