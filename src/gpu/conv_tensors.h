// A convolution's tensors as its kernels take them, and the copies that put their channels last.
#pragma once

#include <vector>

#include "common/conv_arguments.h"
#include "core/conv.h"
#include "gpu/operand.h"

namespace tw::gpu {

Place as_place(const ConvSizes& sizes);
PlaceGrid place_grid(const ConvSizes& sizes);
PlaceMatrix place_matrix(const ConvTensor& tensor, const ConvSizes& sizes);
Windows windows_of(const Conv& problem, const ConvTensor& x, int64_t pitch);
Matrix bias_matrix(const Conv& problem);

// A weight's filters and taps.
ConvSizes weight_sizes(const Conv& problem);

// A dense tensor of `pitch` elements for each place and group. It has no data yet.
struct DenseChannels {
  ConvSizes sizes;
  int64_t groups;
  int64_t channels;
  int64_t pitch;
  bool has_groups_first;  // as weights do; those of an image lie within each place

  bool operator==(const DenseChannels&) const = default;

  [[nodiscard]] ConvTensor view(DType dtype, void* data) const;
};

// An input, which may be yet to be copied.
struct ConvInput {
  ConvTensor tensor;
  std::optional<size_t> offset = {};  // of its data in the scratch memory

  [[nodiscard]] ConvTensor in(const Scratch& scratch) const;
};

// The copies of one call. A tensor that several of its problems read is copied once.
class ConvCopies {
 public:
  ConvCopies(Gpu& gpu, ScratchLayout& scratch) : gpu_(gpu), scratch_(scratch) {}

  // `from` in that form, with zeros after its channels. Reserves room unless it has it already.
  ConvInput dense(const ConvTensor& from, const DenseChannels& form);

  // An image of one group, from the copy that the call makes of it anyway, if there is one.
  [[nodiscard]] ConvInput best_form(const ConvTensor& image, const ConvSizes& sizes,
                                    int64_t channels) const;

  // Queues the copies.
  void run(tw_stream stream, const Scratch& scratch) const;

 private:
  struct Copy {
    ConvTensor from;
    DenseChannels form;
    ConvInput to;
    Function kernel;
    BasicRelayoutArguments<PlaceMatrix> arguments;
  };

  Gpu& gpu_;
  ScratchLayout& scratch_;
  std::vector<Copy> copies_;
};

KernelSource place_relayout_kernel(DType dtype, bool takes_squares);

}  // namespace tw::gpu
