// The collectives on NVIDIA GPUs, through NCCL, which loads on first use.
#pragma once

#include "dist/group/collective.h"
#include "dist/meet/mesh.h"

namespace tw::dist {

class DeviceGroup {
 public:
  virtual ~DeviceGroup() = default;

  // On dense device memory. Returns when it is done, and fails if that takes the time-out.
  virtual void run(const Collective& call, const void* x, void* out, tw_stream stream) = 0;
};

// All ranks of the mesh call this together, each with a GPU of its own.
std::unique_ptr<DeviceGroup> open_nccl(const Meeting& meeting, Mesh& mesh, tw_device device);

}  // namespace tw::dist
