#include "dist/group/group.h"

#include <algorithm>
#include <array>

#include "api/boundary.h"
#include "core/device.h"
#include "dist/group/roll_call.h"
#include "dist/staging.h"

namespace tw::dist {
namespace {

// What a rank tells the others before each call.
struct Intent {
  Collective call;
  int64_t suits_nccl;
};

std::string describe(const Collective& call) {
  constexpr std::array kinds = {"barrier", "all_reduce", "broadcast", "all_gather",
                                "reduce_scatter"};
  constexpr std::array reductions = {"sum", "mean", "max", "min"};
  std::string text = kinds.at(static_cast<size_t>(call.kind));
  if (call.kind == Kind::broadcast) {
    text += fmt::format(" from rank {}", call.root);
  } else if (call.kind == Kind::all_reduce || call.kind == Kind::reduce_scatter) {
    text += fmt::format(" ({})", reductions.at(call.reduction));
  }
  return call.kind == Kind::barrier
             ? text
             : fmt::format("{} of {} {} elements", text, call.count, info(call.dtype).name);
}

// A tensor's own memory if the host can use that as it is, else room for a copy.
class HostBytes {
 public:
  explicit HostBytes(const Tensor& tensor)
      : bytes_(static_cast<std::byte*>(tensor.data()), dense_bytes(tensor)) {
    if (tensor.device() != cpu_device || !is_dense(tensor)) {
      copy_ = std::make_unique_for_overwrite<std::byte[]>(bytes_.size());
      bytes_ = {copy_.get(), bytes_.size()};
    }
  }

  [[nodiscard]] Bytes bytes() const { return bytes_; }
  [[nodiscard]] bool is_copy() const { return copy_ != nullptr; }

 private:
  Bytes bytes_;
  std::unique_ptr<std::byte[]> copy_;
};

}  // namespace

Group::Group(const tw_group_args& args)
    : rank_(args.rank),
      size_(args.size),
      avoids_nccl_(args.avoids_nccl != 0),
      meeting_(args.meeting, args.rank),
      mesh_(call_roll(meeting_, rank_, size_)) {}

uint64_t Group::bytes_sent() {
  const std::lock_guard lock(mutex_);
  return bytes_sent_;
}

void Group::barrier() {
  in_step({}, false, [](bool /*uses_nccl*/) {});
}

const char* Group::run(const Collective& call, const Tensor& x, const Tensor& out,
                       tw_stream stream) {
  // NCCL would take the mean of integers from a sum that has wrapped.
  const bool is_integer_mean = call.reduction == TW_REDUCE_MEAN && !x.type().is_any_float();
  const bool suits_nccl = TW_HAS_NCCL && !avoids_nccl_ && x.device().kind == TW_CUDA &&
                          is_dense(x) && is_dense(out) && !is_integer_mean;
  const char* route = "gloo";
  in_step(call, suits_nccl, [&](bool uses_nccl) {
    if (call.count > 0 && uses_nccl) {
      route = "nccl";
      run_on_device(call, x, out, stream);
    } else if (call.count > 0) {
      run_through_host(call, x, out, stream);
    }
  });
  return route;
}

void Group::in_step(const Collective& call, bool suits_nccl,
                    const std::function<void(bool)>& work) {
  const std::lock_guard lock(mutex_);
  if (!mesh_) {
    fail(TW_ERROR_PEER, "the group has failed before: {}", failure_);
  }
  std::vector<Intent> intents(size_, {call, suits_nccl ? 1 : 0});
  auto other = intents.end();
  try {
    const Bytes all = std::as_writable_bytes(std::span(intents));
    run_on_host(*mesh_, {.kind = Kind::all_gather}, share_of(all, rank_, size_), all);
    other = std::ranges::find_if(intents, [&](const Intent& one) { return one.call != call; });
    if (other == intents.end()) {
      const uint64_t before = mesh_->bytes_sent();
      work(std::ranges::all_of(intents, [](const Intent& one) { return one.suits_nccl != 0; }));
      bytes_sent_ += mesh_->bytes_sent() - before;
      return;
    }
  } catch (const std::exception& error) {
    failure_ = error.what();
    mesh_.reset();
    nccl_.reset();
    throw;
  }
  fail(TW_ERROR_ARGUMENT, "rank {} calls {}, and rank {} calls {}; expected the same", rank_,
       describe(call), other - intents.begin(), describe(other->call));
}

void Group::run_through_host(const Collective& call, const Tensor& x, const Tensor& out,
                             tw_stream stream) {
  const HostBytes input(x);
  const auto apart = &out == &x ? std::nullopt : std::make_optional<HostBytes>(out);
  const HostBytes& output = apart ? *apart : input;
  if (input.is_copy()) {
    read_dense(x, stream, input.bytes().data());
  }
  run_on_host(*mesh_, call, input.bytes(), output.bytes());
  if (output.is_copy()) {
    write_dense(out, stream, output.bytes().data());
  }
}

void Group::run_on_device(const Collective& call, const Tensor& x, const Tensor& out,
                          tw_stream stream) {
#if TW_HAS_NCCL
  if (!nccl_) {
    nccl_ = open_nccl(meeting_, *mesh_, x.device());
    nccl_device_ = x.device();
  }
#endif
  x.require_device(nccl_device_);
  nccl_->run(call, x.data(), out.data(), stream);
}

}  // namespace tw::dist
