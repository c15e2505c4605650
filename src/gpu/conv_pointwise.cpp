// The weight gradient of a 1x1 layer with its channels first. Each image is a matmul that reads x
// and y as they lie, and gives one slice of the sums.
#include "core/dtype.h"
#include "gpu/conv_passes.h"
#include "gpu/matmul_pass.h"

namespace tw::gpu {
namespace {

// With no place for its output yet.
GeneralMatmul by_images(const Conv& problem) {
  const auto lines = [](const ConvTensor& tensor) {
    return Matrix{tensor.data, tensor.dtype,      tensor.channel_stride,
                  1,           tensor.strides[0], tensor.group_stride};
  };
  const int64_t size = problem.filters * problem.channels;
  Matmul images = {.m = problem.filters,
                   .n = problem.channels,
                   .k = product(problem.output) / problem.output[0],
                   .batch = {problem.output[0], problem.groups},
                   .a = lines(problem.y),
                   .b = lines(problem.x).transposed(),
                   .epilogue = {}};
  images.epilogue.out = {nullptr, DType::f32, problem.channels, 1, problem.groups * size, size};
  return GeneralMatmul::of(images);
}

// A MatmulPass refers to its problem and recipe, so this stays where it is made.
class PointwisePass {
 public:
  PointwisePass(ConvPlanner& planner, const Conv& problem)
      : product_(by_images(problem)),
        recipe_(recipe_for(planner.gpu, select::shape_of(product_, planner.gpu.target()),
                           planner.kernel)),
        matmul_(planner.gpu, planner.scratch, recipe_, product_),
        slices_(planner, problem, problem.output[0], problem.channels) {}

  [[nodiscard]] const std::string& name() const { return recipe_.name; }

  void run(Gpu& gpu, tw_stream stream, const Scratch& scratch) {
    product_.epilogue.out.data = slices_.sums(scratch);
    matmul_.run(stream, scratch, {});
    slices_.add_up(gpu, stream, scratch);
  }

 private:
  GeneralMatmul product_;
  const Recipe recipe_;  // a copy, as the call may ask for another before this runs
  MatmulPass matmul_;
  ConvSlices slices_;
};

}  // namespace

// The slices have to be much smaller than the images, and have enough tiles for a GPU. f32 would
// need a second way, for Inf and NaN.
bool suits_pointwise_pass(const Conv& problem) {
  if (!problem.is_weight_gradient || !problem.is_pointwise() ||
      info(problem.multiplied()).size != 2) {
    return false;
  }
  const int64_t places = product(problem.output) / problem.output[0];
  const int64_t tiles = problem.output[0] * problem.groups * divide_up(problem.filters, 64) *
                        divide_up(problem.channels, 64);
  return tiles >= 32 && problem.x.joined_stride(problem.input, 1) == 1 &&
         problem.y.joined_stride(problem.output, 1) == 1 && places >= 128 &&
         4 * problem.filters * problem.channels <= (problem.filters + problem.channels) * places;
}

ConvPass pointwise_pass(ConvPlanner& planner, const Conv& problem) {
  const auto pass = std::make_shared<PointwisePass>(planner, problem);
  return {pass->name(), std::bind_front(&PointwisePass::run, pass)};
}

}  // namespace tw::gpu
