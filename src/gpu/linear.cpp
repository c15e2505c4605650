// A linear layer on a GPU: prepare x unless the main loop can do without, and run the loop. Kernels
// and scratch memory are in hand before an output is written.
#include "core/dtype.h"
#include "gpu/linear_kernels.h"
#include "gpu/operand.h"
#include "gpu/recipes.h"
#include "gpu/weights.h"
#include "select/config_text.h"
#include "select/linear_pick.h"

namespace tw::gpu {
namespace {

struct Recipe {
  LinearConfig config;
  std::string name;
  Launch launch;  // of the main loop, or of the kernel that finishes a matmul's sums
  Function prepare = nullptr;
  Function gather = nullptr;
};

bool is_aligned(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) % 16 == 0;
}

InputKind kind_of(const LinearInput& input, int64_t k) {
  const Matrix& x = input.x;
  const int chunk = 16 / info(x.dtype).size;
  const bool is_chunked = x.column_stride == 1 && k % chunk == 0 && x.row_stride % chunk == 0 &&
                          is_aligned(x.data) && is_aligned(input.norm_weight) &&
                          is_aligned(input.norm_bias);
  return {x.dtype, is_chunked ? chunk : 1, input.norm, input.norm_weight != nullptr,
          input.norm_bias != nullptr};
}

OutputFormat format_of(const LinearOutput& output, int64_t n) {
  const LinearRope& rope = output.rope;
  const bool has_rope = rope.positions != nullptr;
  const bool has_out = !has_rope || rope.query_columns > 0;
  const DType dtype = has_out                 ? output.out.dtype
                      : rope.keys.columns > 0 ? rope.keys.dtype
                                              : rope.values.dtype;
  const auto is_plain = [&](const Matrix& matrix, int64_t head_stride) {
    const bool has_pairs = reinterpret_cast<uintptr_t>(matrix.data) % (2 * info(dtype).size) == 0 &&
                           matrix.row_stride % 2 == 0 && head_stride % 2 == 0;
    return matrix.dtype == dtype && matrix.column_stride == 1 && (has_pairs || output.is_gated);
  };
  const auto is_plain_cache = [&](const HeadCache& cache) {
    return cache.columns == 0 ||
           is_plain({cache.data, cache.dtype, cache.place_stride, cache.column_stride},
                    cache.head_stride);
  };
  const bool has_residual = output.residual.data != nullptr;
  const bool plain = n % 2 == 0 && (!has_out || is_plain(output.out, 0)) &&
                     (!has_residual || is_plain(output.residual, 0)) && is_plain_cache(rope.keys) &&
                     is_plain_cache(rope.values);
  return {plain,   plain ? dtype : DType::f32, output.activation, output.is_gated, has_residual,
          has_rope};
}

DType product_type(const WeightType& type) {
  return is_tiled(type.block) ? DType::f16 : DType::f32;
}

// `is_ready`: x already is what preparing it would make.
Recipe make_recipe(Gpu& gpu, const select::LinearShape& shape, const InputKind& input,
                   bool is_ready, const OutputFormat& output, std::string_view kernel) {
  Recipe recipe;
  recipe.config = select::pick_linear(shape, gpu.target(), kernel);
  const LinearConfig& config = recipe.config;
  recipe.name = select::config_name(config);
  const bool is_fused = config.loop == LinearLoop::stream && shape.m == 1;
  if (!is_ready && !is_fused) {
    recipe.prepare = gpu.function(prepare_kernel(input, shape.k, product_type(*shape.type)));
  }
  if (config.loop == LinearLoop::matmul) {
    recipe.gather =
        is_tiled(shape.type->block) ? gpu.function(gather_kernel(*shape.type)) : nullptr;
    recipe.launch = {.function = gpu.function(finish_kernel(output)),
                     .threads = FinishArguments::threads,
                     .clusters = int64_t{divide_up(shape.m, FinishArguments::rows)} *
                                 divide_up(shape.n, 2 * FinishArguments::threads)};
    return recipe;
  }
  recipe.launch = {
      .function = gpu.function(
          linear_kernel(*shape.type, config, is_fused ? input : InputKind{}, shape.k, output)),
      .threads = thread_count(config),
      .shared_bytes = select::shared_bytes(config, shape, gpu.target()),
      .clusters = int64_t{divide_up(shape.m, config.tile_m)} * divide_up(shape.n, config.tile_n),
      .cluster = {1, 1, config.loop == LinearLoop::tiled ? config.cluster_k : 1}};
  return recipe;
}

class Run {
 public:
  Run(Gpu& gpu, const Context& context, const Recipe& recipe, const Linear& problem)
      : gpu_(gpu),
        context_(context),
        recipe_(recipe),
        config_(recipe.config),
        input_(problem.input),
        type_(problem.weights->type),
        weights_(static_cast<const WeightsOnGpu*>(problem.weights)->tiled),
        m_(static_cast<int>(problem.m)),
        finish_{.output = problem.output,
                .row_scales = nullptr,
                .column_scales = weights_.row_scales,
                .m = m_,
                .n = weights_.n,
                .head_size = Divisor::of(std::max(problem.output.rope.head_size, 1)),
                .fault = {gpu.fault_word()}},
        rows_{input_.x.data, nullptr, input_.x.row_stride, weights_.k} {}

  void queue() {
    const int size = info(product_type(type_)).size;
    const int length = round_up(weights_.k, 16 / size);
    const bool prepares = recipe_.prepare != nullptr;
    const bool is_matmul = config_.loop == LinearLoop::matmul;
    ScratchLayout layout;
    const size_t rows = layout.reserve(prepares ? int64_t{m_} * length * size : 0);
    const size_t scales = layout.reserve(prepares ? m_ * sizeof(float) : 0);
    const size_t sums = layout.reserve(is_matmul ? int64_t{m_} * weights_.n * sizeof(float) : 0);
    const size_t panel =
        layout.reserve(recipe_.gather != nullptr ? panel_rows() * length * size : 0);
    const Scratch scratch(gpu_, context_, layout.bytes());

    if (prepares) {
      prepare({scratch.data() + rows, reinterpret_cast<float*>(scratch.data() + scales), length,
               length});
    }
    if (is_matmul) {
      through_matmul(reinterpret_cast<float*>(scratch.data() + sums), scratch.data() + panel,
                     length);
    } else if (config_.loop == LinearLoop::stream) {
      stream();
    } else {
      tiled();
    }
  }

 private:
  void prepare(const PreparedRows& rows) {
    const PrepareArguments arguments = {input_, weights_.k, rows};
    gpu_.launch(context_.stream,
                {.function = recipe_.prepare,
                 .threads = PrepareArguments::threads,
                 .shared_bytes = StreamMemory::exchange_bytes,
                 .clusters = m_},
                &arguments);
    rows_ = rows;
    finish_.row_scales = rows.scales;
  }

  [[nodiscard]] Matrix x() const { return {rows_.data, product_type(type_), rows_.row_stride, 1}; }

  void stream() const {
    const int block_tiles = config_.tile_n / WeightTile::rows * weights_.tile_columns();
    const StreamArguments arguments = {
        .weights = weights_,
        .config = config_,
        .memory =
            StreamMemory::of(config_, WeightTile::of(type_.block).bytes(), weights_.padded_k()),
        .row_blocks = Divisor::of(divide_up(m_, config_.tile_m)),
        .tile_columns = Divisor::of(weights_.tile_columns()),
        .run = Divisor::of(divide_up(block_tiles, config_.warps)),
        .input = input_,
        .rows = rows_,
        .finish = finish_};
    gpu_.launch(context_.stream, recipe_.launch, &arguments);
  }

  void tiled() const {
    constexpr int band = 16;
    const TiledArguments arguments = {
        .weights = weights_,
        .grid = TileGrid::of(divide_up(m_, config_.tile_m), divide_up(weights_.n, config_.tile_n),
                             band, {}),
        .steps = divide_up(weights_.tile_columns(), config_.cluster_k),
        .x_map = map_lines(gpu_, x(), m_, rows_.length, {}, config_.tile_m),
        .finish = finish_};
    gpu_.launch(context_.stream, recipe_.launch, &arguments);
  }

  // Weights are unpacked this many rows at a time.
  [[nodiscard]] int64_t panel_rows() const {
    constexpr int64_t panel_weights = 32 << 20;
    return std::min<int64_t>(round_up(divide_up(panel_weights, weights_.k), 256), weights_.n);
  }

  void through_matmul(float* sums, char* panel, int length) const {
    const bool unpacks = recipe_.gather != nullptr;
    const Matrix lines = {unpacks ? panel : weights_.data, product_type(type_),
                          unpacks ? length : weights_.k, 1};
    const int step = unpacks ? static_cast<int>(panel_rows()) : weights_.n;
    const Context inner = {context_.stream, context_.allocator, select::loop_name(config_.family)};
    for (int first = 0; first < weights_.n; first += step) {
      const int n = std::min(step, weights_.n - first);
      if (unpacks) {
        const TiledWeights unscaled = {weights_.data, nullptr, weights_.n, weights_.k};
        gather(gpu_, context_.stream, recipe_.gather,
               {unscaled, nullptr, first, n, lines, finish_.fault});
      }
      Matmul product;
      product.m = m_;
      product.n = n;
      product.k = weights_.k;
      product.a = without_lone_strides(x(), m_, weights_.k);
      product.b = without_lone_strides(lines, n, weights_.k).transposed();
      product.epilogue.out = without_lone_strides({sums + first, DType::f32, weights_.n, 1}, m_, n);
      gpu_.matmul(inner, product);
    }
    const FinishArguments arguments = {sums, finish_};
    gpu_.launch(context_.stream, recipe_.launch, &arguments);
  }

  // A matmul wants the stride of an axis of size 1 to be 0.
  static Matrix without_lone_strides(Matrix matrix, int rows, int columns) {
    matrix.row_stride *= rows > 1 ? 1 : 0;
    matrix.column_stride *= columns > 1 ? 1 : 0;
    return matrix;
  }

  Gpu& gpu_;
  const Context& context_;
  const Recipe& recipe_;
  const LinearConfig& config_;
  const LinearInput& input_;
  const WeightType& type_;
  const TiledWeights& weights_;
  const int m_;
  LinearFinish finish_;
  PreparedRows rows_;
};

}  // namespace

const char* Gpu::linear(const Context& context, const Linear& problem) {
  report_fault();
  const PackedWeights& weights = *problem.weights;
  const select::LinearShape shape = {&weights.type, static_cast<int>(problem.m),
                                     static_cast<int>(weights.n), static_cast<int>(weights.k),
                                     problem.input.norm != Norm::none};
  const InputKind input = kind_of(problem.input, weights.k);
  const bool is_ready = input.dtype == product_type(weights.type) && input.chunk > 1 &&
                        input.norm == Norm::none && problem.input.x.row_stride > 0;
  const OutputFormat output = format_of(problem.output, weights.n);
  const std::tuple key(shape, input, is_ready, output.is_plain, output.dtype, output.activation,
                       output.is_gated, output.has_residual, output.has_rope);
  const Recipe& recipe = remembered_recipe(*this, key, context.kernel, [&] {
    return make_recipe(*this, shape, input, is_ready, output, context.kernel);
  });
  Run(*this, context, recipe, problem).queue();
  return recipe.name.c_str();
}

}  // namespace tw::gpu
