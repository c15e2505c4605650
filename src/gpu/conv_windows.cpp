// The launch of a GEMM main loop over the windows of x: see common/conv_arguments.h.
#include <algorithm>

#include "core/dtype.h"
#include "gpu/conv_passes.h"
#include "gpu/matmul_kernels.h"
#include "gpu/matmul_recipe.h"
#include "gpu/recipes.h"
#include "gpu/window_map.h"
#include "select/config_text.h"

namespace tw::gpu {
namespace {

struct ConvRecipe {
  select::ConvPlan plan;
  std::string name;
  Launch launch;
};

const ConvRecipe& conv_recipe(ConvPlanner& planner, const Conv& problem) {
  const select::ConvShape shape = select::shape_of(problem);
  return remembered_recipe(planner.gpu, shape, planner.kernel, [&] {
    const select::ConvPlan plan = select::pick_conv(shape, planner.gpu.target(), planner.kernel);
    return ConvRecipe{plan, select::config_name(plan.gemm.config),
                      main_launch(planner.gpu, plan.gemm, windows_kernel(plan.gemm))};
  });
}

// An image's channels, padded to whole chunks, with all groups side by side.
DenseChannels dense_form(const Conv& problem, const ConvSizes& sizes, int64_t channels) {
  return {sizes, problem.groups, channels, round_up(channels, 16 / info(problem.multiplied()).size),
          false};
}

// Either loop reads any strides that TMA can.
ConvInput readable_x(ConvPlanner& planner, const Conv& problem) {
  const ConvTensor& x = problem.x;
  bool is_readable = select::has_aligned_channels(x, problem.channels) &&
                     (problem.groups == 1 || x.group_stride == problem.channels);
  for (int axis = 0; axis < conv_axes; ++axis) {
    constexpr int64_t most = int64_t{1} << 38;
    is_readable &= problem.input[axis] == 1 || (x.strides[axis] > 0 && x.strides[axis] < most);
  }
  return is_readable
             ? ConvInput{x}
             : planner.copies.dense(x, dense_form(problem, problem.input, problem.channels));
}

class WindowsPass {
 public:
  WindowsPass(ConvPlanner& planner, const Conv& problem, const ConvRecipe& recipe)
      : problem_(problem),
        plan_(recipe.plan.gemm),
        pitch_(recipe.plan.pitch),
        launch_(recipe.launch),
        x_(readable_x(planner, problem)) {
    if (problem.is_weight_gradient) {
      b_ = planner.copies.dense(problem.y, dense_form(problem, problem.output, problem.filters));
      slices_.emplace(planner, problem, plan_.config.slices, pitch_);
    } else {
      b_ = planner.copies.dense(
          problem.weight, {weight_sizes(problem), problem.groups, problem.channels, pitch_, true});
      if (plan_.config.slices > 1) {
        slices_.emplace(planner, problem, plan_.config.slices, sum_pitch());
      }
    }
  }

  void operator()(Gpu& gpu, tw_stream stream, const Scratch& scratch) const {
    const ConvTensor x = x_.in(scratch);
    const WithWindows<GemmArguments> arguments = {
        gemm_arguments(b_.in(scratch)), windows_of(problem_, x, pitch_), out(scratch), false};
    if (plan_.config.loop == MainLoop::hopper) {
      const WithWindows<HopperGemmArguments> for_tma = hopper_arguments(gpu, arguments, x);
      gpu.launch(stream, launch_, &for_tma);
    } else {
      gpu.launch(stream, launch_, &arguments);
    }
    if (slices_) {
      slices_->add_up(gpu, stream, scratch);
    }
  }

 private:
  [[nodiscard]] Batch batch() const { return {plan_.config.slices, problem_.groups}; }

  // Of the slices of a forward pass, whose rows leave the loop in whole runs.
  [[nodiscard]] int64_t sum_pitch() const { return round_up(problem_.filters, 8); }

  [[nodiscard]] GemmArguments gemm_arguments(const ConvTensor& b) const {
    const ConvTensor& y = problem_.y;
    GemmArguments arguments = {};
    arguments.work = {
        tile_grid(plan_.cluster_rows, plan_.cluster_columns, plan_.config.band, batch()),
        static_cast<int>(plan_.steps), plan_.config.slices > 1};
    arguments.output.m = static_cast<int>(plan_.m);
    arguments.output.n = static_cast<int>(plan_.n);
    if (problem_.is_weight_gradient) {
      const int64_t stride = b.joined_stride(problem_.output).value_or(0);
      arguments.k = static_cast<int>(product(problem_.output));
      arguments.b = {b.data, b.dtype, 1, stride, 0, b.group_stride};
    } else {
      const int64_t stride = y.joined_stride(problem_.output).value_or(0);
      arguments.k = static_cast<int>(product(problem_.taps) * pitch_);
      arguments.b = {b.data, b.dtype, b.strides[0], 1, 0, b.group_stride};
      Epilogue& epilogue = arguments.output.epilogue;
      epilogue.out = {y.data, y.dtype, stride, 1, 0, y.group_stride};
      epilogue.bias = slices_ ? Matrix{} : bias_matrix(problem_);
    }
    return arguments;
  }

  [[nodiscard]] PlaceMatrix out(const Scratch& scratch) const {
    if (!slices_) {
      return place_matrix(problem_.y, problem_.output);
    }
    const bool is_forward = !problem_.is_weight_gradient;
    const int64_t size = plan_.m * (is_forward ? sum_pitch() : plan_.n);
    return {.data = slices_->sums(scratch),
            .grid = place_grid({1, 1, 1, 1}),
            .strides = {is_forward ? sum_pitch() : 1, 0, 0, 0},
            .column_stride = is_forward ? 1 : plan_.m,
            .inner_stride = size,
            .outer_stride = size * problem_.groups};
  }

  [[nodiscard]] WindowedTensor windowed(const ConvTensor& x) const {
    const select::WindowBounds bounds(problem_);
    const int64_t channels = problem_.groups * problem_.channels;
    WindowedTensor tensor = {
        .data = x.data,
        .rank = 1,
        .sizes = {static_cast<uint64_t>(channels)},
        .box_lines = problem_.is_weight_gradient ? plan_.config.tile_k : plan_.config.tile_m};
    for (int axis = width_axis; axis >= 0; --axis) {
      if (axis == 1 && !bounds.has_depth) {
        continue;
      }
      const int index = tensor.rank++;
      tensor.sizes[index] = problem_.input[axis];
      // An axis of size 1 still needs a stride that TMA accepts.
      tensor.byte_strides[index - 1] = 2 * (x.strides[axis] > 0 ? x.strides[axis] : pitch_);
      tensor.steps[index] = problem_.stride[axis];
      if (axis > 0) {
        tensor.lower[index - 1] = static_cast<int>(bounds.lower[axis]);
        tensor.upper[index - 1] = static_cast<int>(bounds.upper[axis]);
      }
    }
    return tensor;
  }

  WithWindows<HopperGemmArguments> hopper_arguments(Gpu& gpu,
                                                    const WithWindows<GemmArguments>& gemm,
                                                    const ConvTensor& x) const {
    const GemmConfig& config = plan_.config;
    const WindowedTensor windows = windowed(x);
    const int b_share =
        (problem_.is_weight_gradient ? config.tile_k : config.tile_n) / config.cluster_m;
    const bool has_groups = problem_.groups > 1;
    WithWindows<HopperGemmArguments> arguments = {{}, gemm.windows, gemm.out, windows.rank == 5};
    arguments.work = gemm.work;
    arguments.stages = config.stages;
    arguments.a = {false, has_groups, static_cast<uint16_t>(windows.box_lines)};
    arguments.b = {false, has_groups, static_cast<uint16_t>(b_share)};
    arguments.a_map = gpu.window_map(windows);
    arguments.b_map = problem_.is_weight_gradient
                          ? map_lines(gpu, gemm.b.transposed(), gemm.k, plan_.n, batch(), b_share)
                          : map_lines(gpu, gemm.b, plan_.n, gemm.k, batch(), b_share);
    if (plan_.layout.store == GemmStore::tma) {
      arguments.out_map =
          map_lines(gpu, gemm.output.epilogue.out, plan_.m, plan_.n, batch(), hopper::warp_rows);
    }
    arguments.output = gemm.output;
    return arguments;
  }

  Conv problem_;
  select::GemmPlan plan_;
  int64_t pitch_;
  Launch launch_;
  ConvInput x_;
  ConvInput b_;
  std::optional<ConvSlices> slices_;  // a weight gradient has them even if there is one
};

}  // namespace

KernelSource windows_kernel(const select::GemmPlan& plan) {
  KernelSource kernel = gemm_kernel(plan);
  kernel.name.replace(0, std::string_view("tw_gemm").size(), "tw_conv");
  kernel.header =
      plan.config.loop == MainLoop::hopper ? "hopper/conv.h" : "portable/conv/windows.h";
  kernel.type.insert(kernel.type.size() - 1,
                     fmt::format(", {}::OverWindows", select::loop_name(plan.config.loop)));
  return kernel;
}

ConvPass windows_pass(ConvPlanner& planner, const Conv& problem) {
  const ConvRecipe& recipe = conv_recipe(planner, problem);
  return {recipe.name, WindowsPass(planner, problem, recipe)};
}

}  // namespace tw::gpu
