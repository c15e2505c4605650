// A fixed group of ranks: checks that they agree on each call, and picks its route.
#pragma once

#include "core/tensor.h"
#include "dist/group/nccl.h"

namespace tw::dist {

class Group {
 public:
  explicit Group(const tw_group_args& args);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  uint64_t bytes_sent();

  void barrier();

  // Returns the name of the library that served it. In place, `out` is the same object as `x`.
  const char* run(const Collective& call, const Tensor& x, const Tensor& out, tw_stream stream);

 private:
  // Runs `work`, and closes the group if it fails in a way that leaves the ranks out of step.
  void in_step(const Collective& call, bool suits_nccl, const std::function<void(bool)>& work);
  void run_through_host(const Collective& call, const Tensor& x, const Tensor& out,
                        tw_stream stream);
  void run_on_device(const Collective& call, const Tensor& x, const Tensor& out, tw_stream stream);

  int rank_;
  int size_;
  bool avoids_nccl_;
  Meeting meeting_;

  std::mutex mutex_;
  std::unique_ptr<Mesh> mesh_;  // null once the group has failed
  std::string failure_;
  uint64_t bytes_sent_ = 0;
  std::unique_ptr<DeviceGroup> nccl_;
  tw_device nccl_device_ = {};
};

}  // namespace tw::dist
