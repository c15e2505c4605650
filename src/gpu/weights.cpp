// Packs stored weights on a GPU, and copies rows out of them.
#include "gpu/weights.h"

#include <cstring>
#include <vector>

#include "gpu/linear_kernels.h"
#include "gpu/recipes.h"
#include "select/config_text.h"

namespace tw::gpu {
namespace {

// Rows go over in panels of about this size, so that packing needs little memory on either side.
constexpr int64_t panel_bytes = 16 << 20;

// The rows as one run of bytes: where they are, if they lie so, and else gathered in `room`.
const char* in_one_run(std::span<const char* const> rows, int64_t row_bytes,
                       std::vector<char>& room) {
  const auto is_apart = [&](const char* row, const char* next) { return next != row + row_bytes; };
  if (std::ranges::adjacent_find(rows, is_apart) == rows.end()) {
    return rows.front();
  }
  room.resize(rows.size() * row_bytes);
  for (size_t row = 0; row < rows.size(); ++row) {
    std::memcpy(room.data() + row * row_bytes, rows[row], row_bytes);
  }
  return room.data();
}

int64_t bytes_of_rows(const WeightType& type, const TiledWeights& weights, int64_t rows) {
  return is_tiled(type.block) ? divide_up(rows, WeightTile::rows) * weights.tile_columns() *
                                    WeightTile::of(type.block).bytes()
                              : rows * type.bytes_of(weights.k);
}

}  // namespace

std::unique_ptr<PackedWeights> Gpu::pack_weights(const Context& context,
                                                 const StoredWeights& stored) {
  const WeightType& type = *stored.type;
  const bool has_tiles = is_tiled(type.block);
  auto packed = std::make_unique<WeightsOnGpu>(stored);
  TiledWeights& whole = packed->tiled;
  whole = {.data = nullptr,
           .row_scales = nullptr,
           .n = static_cast<int>(packed->n),
           .k = static_cast<int>(packed->k)};
  Function kernel = has_tiles ? function(pack_weights_kernel(type)) : nullptr;
  const int64_t bytes = bytes_of_rows(type, whole, whole.n);
  const int64_t scale_bytes = has_tiles ? round_up(whole.n, WeightTile::rows) * sizeof(float) : 0;
  packed->memory = {allocate(bytes + scale_bytes), [this](void* memory) { discard(memory); }};
  whole.data = static_cast<char*>(packed->memory.get());
  whole.row_scales = has_tiles ? reinterpret_cast<float*>(whole.data + bytes) : nullptr;

  const int64_t row_bytes = type.bytes_of(whole.k);
  const int64_t panel_rows =
      std::min(round_up(divide_up(panel_bytes, row_bytes), WeightTile::rows), packed->n);
  const Scratch blocks(*this, context, has_tiles ? panel_rows * row_bytes : 0);
  std::vector<char> room;
  for (int64_t first = 0; first < whole.n; first += panel_rows) {
    const int64_t rows = std::min(panel_rows, whole.n - first);
    char* const to = whole.data + bytes_of_rows(type, whole, first);
    copy(context.stream, has_tiles ? blocks.data() : to,
         in_one_run(stored.rows.subspan(first, rows), row_bytes, room), rows * row_bytes);
    if (has_tiles) {
      const PackWeightsArguments arguments = {
          blocks.data(), {to, whole.row_scales + first, static_cast<int>(rows), whole.k}};
      launch(context.stream,
             {.function = kernel,
              .threads = PackWeightsArguments::threads,
              .shared_bytes = WeightTile::rows * sizeof(float),
              .clusters = divide_up(rows, WeightTile::rows)},
             &arguments);
    }
    synchronize(context.stream);
  }
  return packed;
}

void gather(Gpu& gpu, tw_stream stream, Function kernel, const GatherArguments& arguments) {
  const int64_t threads = int64_t{4} * arguments.weights.tile_columns() * arguments.m;
  const int64_t enough_blocks = int64_t{64} * gpu.target().processors;
  gpu.launch(stream,
             {.function = kernel,
              .threads = GatherArguments::threads,
              .clusters = std::min(divide_up(threads, GatherArguments::threads), enough_blocks)},
             &arguments);
}

const char* Gpu::embedding(const Context& context, const Embedding& problem) {
  report_fault();
  const auto& weights = static_cast<const WeightsOnGpu&>(*problem.weights);
  Function kernel = remembered_recipe(*this, &weights.type, context.kernel, [&] {
    select::parse_loop(context.kernel, target());  // only to refuse an unknown family
    return function(gather_kernel(weights.type));
  });
  gather(*this, context.stream, kernel,
         {.weights = weights.tiled,
          .ids = problem.ids,
          .first_id = 0,
          .m = static_cast<int>(problem.m),
          .out = problem.out,
          .fault = {fault_word()}});
  return "portable gather";
}

}  // namespace tw::gpu
