#include "dist/group/nccl.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <future>
#include <thread>

#include "api/boundary.h"
#include "dist/meet/sockets.h"
#include "gpu/cuda_api.h"

namespace tw::dist {
namespace {

using Handle = void*;
using UniqueId = std::array<std::byte, 128>;

// Declared here, with nccl.h's numbers for types and reductions, so that building needs no toolkit.
constexpr int nccl_bytes = 1;

int nccl_type(DType dtype) {
  constexpr std::array types = {std::pair{DType::i8, 0},  std::pair{DType::u8, 1},
                                std::pair{DType::i32, 2}, std::pair{DType::i64, 4},
                                std::pair{DType::f16, 6}, std::pair{DType::f32, 7},
                                std::pair{DType::f64, 8}, std::pair{DType::bf16, 9}};
  for (const auto& [ours, theirs] : types) {
    if (ours == dtype) {
      return theirs;
    }
  }
  return nccl_bytes;
}

constexpr std::array nccl_reductions = {0, 4, 2, 3};  // by tw_reduction

struct Nccl {
  gpu::SharedLibrary library{
      {"libnccl.so.2"},
      TW_ERROR_NO_DEVICE,
      "collectives on NVIDIA GPUs need NCCL; install it, or have the group avoid it"};

  const char* (*describe)(int) = library["ncclGetErrorString"];
  int (*create_id)(UniqueId*) = library["ncclGetUniqueId"];
  int (*create)(Handle*, int size, UniqueId, int rank) = library["ncclCommInitRank"];
  int (*abort)(Handle) = library["ncclCommAbort"];

  using Reduce = int (*)(const void*, void*, size_t, int type, int reduction, Handle, tw_stream);
  Reduce all_reduce = library["ncclAllReduce"];
  Reduce reduce_scatter = library["ncclReduceScatter"];
  int (*broadcast)(const void*, void*, size_t, int type, int root, Handle,
                   tw_stream) = library["ncclBroadcast"];
  int (*all_gather)(const void*, void*, size_t, int type, Handle,
                    tw_stream) = library["ncclAllGather"];

  void check(int result, const char* action) const {
    if (result != 0) {
      fail(TW_ERROR_DEVICE, "NCCL could not {}: {} (NCCL_DEBUG=WARN says more)", action,
           describe(result));
    }
  }
};

const Nccl& nccl() {
  static const Nccl loaded;
  return loaded;
}

// NCCL works on the device of the thread's context.
void make_current(tw_device device) {
  const auto& cuda = gpu::cuda::api();
  int number = 0;
  Handle context = nullptr;
  cuda.check(cuda.device(&number, device.index), "find the device");
  cuda.check(cuda.retain_context(&context, number), "open the device");
  cuda.check(cuda.push_context(context), "use the device");
}

void enqueue(const Collective& call, int size, const void* x, void* out, Handle group,
             tw_stream stream) {
  const size_t bytes = call.count * info(call.dtype).size;
  const int type = nccl_type(call.dtype);
  const int reduction = nccl_reductions[call.reduction];
  int result = 0;
  if (call.kind == Kind::all_reduce) {
    result = nccl().all_reduce(x, out, call.count, type, reduction, group, stream);
  } else if (call.kind == Kind::reduce_scatter) {
    result = nccl().reduce_scatter(x, out, call.count / size, type, reduction, group, stream);
  } else if (call.kind == Kind::broadcast) {
    result = nccl().broadcast(x, out, bytes, nccl_bytes, call.root, group, stream);
  } else {
    result = nccl().all_gather(x, out, bytes, nccl_bytes, group, stream);
  }
  nccl().check(result, "start a collective");
}

class NcclGroup final : public DeviceGroup {
 public:
  NcclGroup(const Meeting& meeting, Mesh& mesh, tw_device device)
      : device_(device), size_(mesh.size()), timeout_(meeting.timeout()) {
    // NCCL has no other way to be told where to listen.
    setenv("NCCL_SOCKET_IFNAME", ("=" + interface_of(meeting.address())).c_str(), 0);
    UniqueId id = {};
    if (mesh.rank() == 0) {
      nccl().check(nccl().create_id(&id), "name the group");
    }
    run_on_host(mesh, {.kind = Kind::broadcast}, id, id);
    in_time([id, rank = mesh.rank(), size = size_, group = group_] {
      Handle handle = nullptr;
      nccl().check(nccl().create(&handle, size, id, rank), "form the group");
      *group = handle;
    });
  }
  NcclGroup(const NcclGroup&) = delete;
  NcclGroup& operator=(const NcclGroup&) = delete;

  // Unlike destroying, aborting waits for no peer, and ends a kernel that does.
  ~NcclGroup() override {
    if (Handle handle = *group_) {
      nccl().abort(handle);
    }
  }

  void run(const Collective& call, const void* x, void* out, tw_stream stream) override {
    in_time([=, device = device_, size = size_, group = group_->load()] {
      enqueue(call, size, x, out, group, stream);
      api::backend_for(device).synchronize(stream);
    });
  }

 private:
  // NCCL waits for a dead peer for ever, so it gets a thread that can be left behind.
  void in_time(std::function<void()> work) const {
    std::packaged_task<void()> task([device = device_, work = std::move(work)] {
      make_current(device);
      work();
    });
    std::future<void> done = task.get_future();
    std::thread(std::move(task)).detach();
    if (done.wait_for(timeout_) == std::future_status::timeout) {
      fail(TW_ERROR_PEER, "NCCL did not finish within {} s", timeout_.count());
    }
    done.get();
  }

  tw_device device_;
  int size_;
  Seconds timeout_;
  std::shared_ptr<std::atomic<Handle>> group_ = std::make_shared<std::atomic<Handle>>(nullptr);
};

}  // namespace

std::unique_ptr<DeviceGroup> open_nccl(const Meeting& meeting, Mesh& mesh, tw_device device) {
  return std::make_unique<NcclGroup>(meeting, mesh, device);
}

}  // namespace tw::dist
