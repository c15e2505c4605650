#include "gpu/matmul_pass.h"

#include <algorithm>

#include "core/dtype.h"

namespace tw::gpu {
namespace {

// Has the loop store its plain sums as [slices, batch, m, n].
Epilogue to_slices(const GeneralMatmul& problem, void* sums) {
  Epilogue epilogue;
  epilogue.out = {.data = sums,
                  .dtype = info(problem.multiplied).sum,
                  .row_stride = problem.n,
                  .column_stride = 1,
                  .outer_stride = problem.batch.inner * problem.m * problem.n,
                  .inner_stride = problem.m * problem.n};
  return epilogue;
}

}  // namespace

void add_slices(Gpu& gpu, tw_stream stream, Function kernel, const GeneralMatmul& problem,
                const void* sums, int slices, const Condition& condition) {
  WithExtras<AddSlicesArguments> arguments = {
      {sums,
       slices,
       problem.batch,
       {problem.epilogue, static_cast<int>(problem.m), static_cast<int>(problem.n)}},
      {}};
  arguments.more.condition = condition;
  arguments.more.rare = problem.rare;
  const int64_t outputs = problem.batch.outer * problem.batch.inner * problem.m * problem.n;
  const int64_t enough_blocks = int64_t{16} * gpu.target().processors;
  gpu.launch(stream,
             {.function = kernel,
              .threads = AddSlicesArguments::threads,
              .clusters = std::min(divide_up(outputs, AddSlicesArguments::threads), enough_blocks)},
             &arguments);
}

void clear_words(Gpu& gpu, tw_stream stream, const Recipe& recipe, uint32_t* words, int64_t count) {
  GeneralMatmul zeros = GeneralMatmul::of(Matmul::clearing(words));
  zeros.n = count;
  zeros.epilogue.out.column_stride = 1;
  add_slices(gpu, stream, recipe.clear_words, zeros);
}

MatmulPass::MatmulPass(Gpu& gpu, ScratchLayout& scratch, const Recipe& recipe,
                       const GeneralMatmul& problem)
    : gpu_(gpu),
      recipe_(recipe),
      plan_(recipe.plan),
      problem_(problem),
      turned_(plan_.config.swap != 0 ? problem.transposed() : problem),
      a_(gpu, scratch, recipe, turned_, MatmulOperand::Side::a),
      b_(gpu, scratch, recipe, turned_, MatmulOperand::Side::b) {
  const GemmConfig& config = plan_.config;
  const int64_t sums =
      is_sliced() ? batch().outer * batch().inner * plan_.m * plan_.n
                  : stream_blocks() * StreamKParts::per_worker * config.tile_m * config.tile_n;
  own_offset_ =
      scratch.reserve(plan_.layout.is_grouped ? sizeof(TileGrid) + tile_rows() * sizeof(GroupTile)
                                              : sums * info(info(problem.multiplied).sum).size);
  arrivals_offset_ =
      scratch.reserve(stream_blocks() * config.multiplying_warps() * sizeof(uint32_t));
}

StreamKParts MatmulPass::clear_parts(tw_stream stream, const Scratch& scratch) const {
  auto* arrivals = reinterpret_cast<uint32_t*>(scratch.data() + arrivals_offset_);
  clear_words(gpu_, stream, recipe_, arrivals, stream_blocks() * plan_.config.multiplying_warps());
  return {scratch.data() + own_offset_, arrivals};
}

Batch MatmulPass::batch() const {
  return {is_sliced() ? plan_.config.slices : problem_.batch.outer, problem_.batch.inner};
}

GroupSchedule MatmulPass::schedule_groups(tw_stream stream, char* memory) const {
  const ScheduleGroupsArguments arguments = {
      .groups = problem_.groups,
      .count = static_cast<int>(problem_.batch.inner),
      .m = static_cast<int>(plan_.m),
      .tile_rows = plan_.config.tile_m * plan_.config.cluster_m,
      .columns = static_cast<int>(plan_.cluster_columns),
      .band = plan_.config.band,
      .schedule = {reinterpret_cast<TileGrid*>(memory),
                   reinterpret_cast<GroupTile*>(memory + sizeof(TileGrid))},
      .fault = {gpu_.fault_word()}};
  gpu_.launch(stream,
              {.function = recipe_.schedule_groups, .threads = gpu_.target().lanes, .clusters = 1},
              &arguments);
  return arguments.schedule;
}

HopperGemmArguments MatmulPass::hopper_arguments(const GemmArguments& gemm) const {
  const GemmConfig& config = plan_.config;
  HopperGemmArguments arguments = {};
  arguments.work = gemm.work;
  arguments.stages = config.stages;
  arguments.prefetch = config.prefetch;
  arguments.output = gemm.output;

  const auto describe = [&](const Matrix& matrix, bool k_major, int64_t rows, int tile,
                            int sharers) {
    const int share = (k_major ? tile : config.tile_k) / sharers;
    const TmaOperand operand = {.has_outer = matrix.outer_stride != 0,
                                .has_inner = matrix.inner_stride != 0,
                                .share = static_cast<uint16_t>(share)};
    const bool is_tf32 = matrix.dtype == DType::f32;
    return std::pair(operand,
                     k_major ? map_lines(gpu_, matrix, rows, a_.depth(), batch(), share, is_tf32)
                             : map_lines(gpu_, matrix.transposed(), gemm.k, rows, batch(), share));
  };
  std::tie(arguments.a, arguments.a_map) =
      describe(gemm.a, plan_.layout.a_k_major, plan_.m, config.tile_m, config.cluster_n);
  std::tie(arguments.b, arguments.b_map) =
      describe(gemm.b, plan_.layout.b_k_major, plan_.n, config.tile_n, config.cluster_m);
  if (plan_.layout.store == GemmStore::tma) {
    arguments.out_map =
        map_lines(gpu_, gemm.output.epilogue.out, plan_.m, plan_.n, batch(), hopper::warp_rows);
  }
  return arguments;
}

void MatmulPass::run(tw_stream stream, const Scratch& scratch, const Condition& condition) const {
  const GemmConfig& config = plan_.config;
  char* const own = scratch.data() + own_offset_;
  const bool is_grouped = plan_.layout.is_grouped;
  const Epilogue epilogue = is_sliced() ? to_slices(problem_, own) : problem_.epilogue;
  const GemmArguments gemm = {
      .work = {.grid = is_grouped ? TileGrid{}
                                  : tile_grid(plan_.cluster_rows, plan_.cluster_columns,
                                              config.band, batch()),
               .steps = static_cast<int>(plan_.steps),
               .sliced = is_sliced()},
      .k = static_cast<int>(problem_.k),
      .a = a_.readable(stream, scratch, condition),
      .b = b_.readable(stream, scratch, condition),
      .output = {config.swap != 0 ? epilogue.transposed() : epilogue, static_cast<int>(plan_.m),
                 static_cast<int>(plan_.n)}};
  const GemmExtras extras = {
      .a_scales = turned_.a_coding.scales,
      .b_scales = turned_.b_coding.scales,
      .last_step = static_cast<int>((problem_.k - 1) / config.tile_k),
      .condition = condition,
      .groups = problem_.groups,
      .schedule = is_grouped ? schedule_groups(stream, own) : GroupSchedule{},
      .stream = recipe_.stream,
      .parts = plan_.layout.is_streamed ? clear_parts(stream, scratch) : StreamKParts{},
      .rare = is_sliced() ? RareSteps{} : turned_.rare};
  if (config.loop == MainLoop::hopper) {
    const WithExtras<HopperGemmArguments> arguments = {hopper_arguments(gemm), extras};
    gpu_.launch(stream, recipe_.launch, &arguments);
  } else {
    const WithExtras<GemmArguments> arguments = {gemm, extras};
    gpu_.launch(stream, recipe_.launch, &arguments);
  }
  if (is_sliced()) {
    add_slices(gpu_, stream, recipe_.add_slices, problem_, own, config.slices, condition);
  }
}

}  // namespace tw::gpu
