#include "select/linear_pick.h"

#include <array>
#include <sstream>

#include "select/config_fields.h"
#include "select/config_text.h"

namespace tw::select {
namespace {

constexpr std::array<std::string_view, 3> loop_names = {"stream", "tiled", "matmul"};

using Field = ConfigField<LinearConfig>;
constexpr std::array fields = {
    Field{"tile_m", &LinearConfig::tile_m, 1, 256},
    Field{"tile_n", &LinearConfig::tile_n, 16, 1024},
    Field{"warps", &LinearConfig::warps, 4, 16},
    Field{"stages", &LinearConfig::stages, 1, hopper::max_stages},
    Field{"cluster_k", &LinearConfig::cluster_k, 1, 8},
};

constexpr int kib = 1024;

int needed_bytes(const LinearConfig& config, const LinearShape& shape) {
  const int tile_bytes = WeightTile::of(shape.type->block).bytes();
  return config.loop == LinearLoop::stream
             ? StreamMemory::of(config, tile_bytes, round_up(shape.k, WeightTile::depth)).bytes
             : TiledMemory::of(config, tile_bytes).bytes;
}

// A streaming kernel wants one block on each processor, beside one of the next kernel. But the GPU
// gives a free place to whatever is waiting, and soon each kernel has both places on half of the
// processors. So a block takes over half of one resource: the registers if it has this many warps,
// and else the shared memory. Layers with and without a norm alternate, and take one kind each.
constexpr int many_warps = 16;

int over_half(const GpuTarget& target) {
  return target.shared_bytes / 2 + kib;
}

int under_half(const GpuTarget& target) {
  return target.shared_bytes / 2 - 2 * kib;
}

class Picker {
 public:
  Picker(const LinearShape& shape, const GpuTarget& target, MainLoop family)
      : shape_(shape), target_(target), family_(family) {}

  [[nodiscard]] LinearLoop best_loop() const {
    const bool is_hopper = family_ == MainLoop::hopper;
    // Off Hopper a few passes over the weights still beat writing them out unpacked.
    const int few_rows = is_hopper ? 1 : 4 * StreamMemory::max_rows;
    if (shape_.m <= few_rows && row_bytes() <= target_.shared_bytes - 48 * kib) {
      return LinearLoop::stream;
    }
    return is_hopper ? LinearLoop::tiled : LinearLoop::matmul;
  }

  [[nodiscard]] LinearConfig best(LinearLoop loop) const {
    if (loop == LinearLoop::matmul || !is_tiled(shape_.type->block)) {
      return {.family = family_, .loop = LinearLoop::matmul};
    }
    return loop == LinearLoop::stream ? best_stream() : best_tiled();
  }

  [[nodiscard]] const char* broken_rule(const LinearConfig& config) const {
    if (config.loop == LinearLoop::matmul) {
      return nullptr;
    }
    if (config.warps % 4 != 0 || config.tile_n % WeightTile::rows != 0) {
      return "warps is not a multiple of 4, or tile_n of 16";
    }
    if (needed_bytes(config, shape_) > target_.shared_bytes) {
      return "it needs too much shared memory";
    }
    if (tiles(config) > 0x7fffffff) {
      return "it would take over 2^31 - 1 blocks";
    }
    if (config.loop == LinearLoop::tiled) {
      return broken_tiled_rule(config);
    }
    const bool fits = config.tile_m <= StreamMemory::max_rows && config.tile_n <= 64 * config.warps;
    return fits && config.cluster_k == 1 ? nullptr
                                         : "the streaming loop takes at most 8 rows of x, 64 of "
                                           "the weights for each warp, and no cluster";
  }

 private:
  [[nodiscard]] const char* broken_tiled_rule(const LinearConfig& config) const {
    if (family_ != MainLoop::hopper) {
      return "only the hopper family has the tiled loop";
    }
    if (config.tile_m < 8 || !is_power_of_two(config.tile_m) ||
        !is_power_of_two(config.cluster_k)) {
      return "tile_m is not a power of two from 8 on, or cluster_k is none";
    }
    if ((config.cluster_k - 1) * steps(config) >= tile_columns()) {
      return "a block of the cluster would have none of K";
    }
    if (config.tile_n != 16 * config.warps && config.tile_n != 32 * config.warps) {
      return "tile_n is neither 16 nor 32 for each warp";
    }
    const bool has_registers = config.warps == 8 && config.tile_m * config.tile_n <= 128 * 256;
    return hopper::trades_registers(config) && !has_registers ? "its sums do not fit the registers"
                                                              : nullptr;
  }

  [[nodiscard]] LinearConfig best_stream() const {
    const int tile_bytes = WeightTile::of(shape_.type->block).bytes();
    const bool takes_registers =
        family_ == MainLoop::hopper && shape_.has_norm && shape_.m == 1 &&
        2 * many_warps * tile_bytes + row_bytes() + 8 * kib <= under_half(target_);
    LinearConfig config = {.family = family_, .loop = LinearLoop::stream};
    config.warps = takes_registers ? many_warps : 8;
    config.tile_m = std::clamp(target_.shared_bytes / 3 / row_bytes(), 1,
                               std::min(shape_.m, StreamMemory::max_rows));
    // Each thread finishes a pair of columns, which limits a block's rows of tiles. Within that,
    // every processor gets as many as the next.
    const int tile_rows = divide_up(shape_.n, WeightTile::rows);
    const int most = 64 * config.warps / WeightTile::rows / config.tile_m;
    const int rounds = divide_up(tile_rows, most * target_.processors);
    config.tile_n = divide_up(tile_rows, rounds * target_.processors) * WeightTile::rows;

    // Longer rings gain nothing. With under 64 KiB memory would idle, which is worse than leaving
    // no room for the next kernel.
    const int round_bytes = config.warps * tile_bytes;
    const int stages = std::min(divide_up((takes_registers ? 90 : 80) * kib, round_bytes), 16);
    const LinearConfig beside =
        with_stages(config, stages, takes_registers ? under_half(target_) : over_half(target_));
    return beside.stages * round_bytes >= 64 * kib
               ? beside
               : with_stages(config, stages, target_.shared_bytes);
  }

  [[nodiscard]] LinearConfig best_tiled() const {
    constexpr std::array<std::pair<int, int>, 5> sizes = {
        {{16, 128}, {32, 128}, {64, 128}, {128, 128}, {128, 256}}};
    std::vector<LinearConfig> candidates;
    for (const auto& [tile_m, tile_n] : sizes) {
      for (const int blocks : {1, 2, 4}) {
        const LinearConfig config = {
            .loop = LinearLoop::tiled, .tile_m = tile_m, .tile_n = tile_n, .cluster_k = blocks};
        const int room =
            hopper::resident_blocks(config) > 1 ? under_half(target_) : target_.shared_bytes;
        const LinearConfig staged = with_stages(config, 12, room);
        if (staged.stages >= 2 && broken_tiled_rule(staged) == nullptr) {
          candidates.push_back(staged);
        }
      }
    }
    if (candidates.empty()) {
      return {.family = family_, .loop = LinearLoop::tiled};
    }
    return std::ranges::min(candidates, {},
                            [&](const LinearConfig& config) { return microseconds(config); });
  }

  // A rough fit to times on an H100, less what reading the weights costs every candidate.
  [[nodiscard]] double microseconds(const LinearConfig& config) const {
    // Clusters of 4 do not divide every group of processors.
    const int processors = config.cluster_k < 4 ? target_.processors : target_.processors * 7 / 8;
    // Where two blocks fit, some processors get two even while others have none.
    const int resident = hopper::resident_blocks(config);
    const int64_t rounds = divide_up(tiles(config) * config.cluster_k, processors * resident);
    const double sums = config.tile_m * config.tile_n;
    const double products = std::max(0.24 + 1.4e-5 * sums, 4.0e-5 * sums);
    const double step = products * (config.stages < 3 ? 1.3 : 1) + (resident == 1 ? 0.05 : 0);
    const double ends = 2 + (config.cluster_k > 1 ? 3.0e-4 : 0.8e-4) * sums;
    return static_cast<double>(rounds) * (resident * steps(config) * step + ends);
  }

  // With as many stages as fit in `room`, from 1 to `most`.
  [[nodiscard]] LinearConfig with_stages(LinearConfig config, int most, int room) const {
    config.stages = most;
    while (config.stages > 1 && needed_bytes(config, shape_) > room) {
      --config.stages;
    }
    return config;
  }

  [[nodiscard]] int64_t tiles(const LinearConfig& config) const {
    return int64_t{divide_up(shape_.m, config.tile_m)} * divide_up(shape_.n, config.tile_n);
  }
  [[nodiscard]] int steps(const LinearConfig& config) const {
    return divide_up(tile_columns(), config.cluster_k);
  }
  [[nodiscard]] int tile_columns() const { return divide_up(shape_.k, WeightTile::depth); }
  [[nodiscard]] int row_bytes() const { return 2 * WeightTile::depth * tile_columns(); }

  const LinearShape& shape_;
  const GpuTarget& target_;
  MainLoop family_;
};

}  // namespace

LinearConfig pick_linear(const LinearShape& shape, const GpuTarget& target,
                         std::string_view kernel) {
  const Picker picker(shape, target, parse_loop(kernel, target));
  LinearConfig config = picker.best(picker.best_loop());
  std::istringstream words(lower_case(kernel));
  std::string word;
  words >> word;
  while (words >> word) {
    if (const auto* loop = std::ranges::find(loop_names, word); loop != loop_names.end()) {
      config = picker.best(static_cast<LinearLoop>(loop - loop_names.begin()));
    } else {
      parse_field(fields, word, config);
    }
  }
  if (const char* rule = picker.broken_rule(config)) {
    fail(TW_ERROR_ARGUMENT, "the kernel '{}' cannot run this call: {}", config_name(config), rule);
  }
  return config;
}

int shared_bytes(const LinearConfig& config, const LinearShape& shape, const GpuTarget& target) {
  const bool takes_memory =
      config.loop == LinearLoop::stream && config.warps < many_warps && target.is_nvidia();
  return std::max(needed_bytes(config, shape), takes_memory ? over_half(target) : 0);
}

std::string config_name(const LinearConfig& config) {
  std::string name = fmt::format("{} {}", loop_name(config.family),
                                 loop_names.at(static_cast<size_t>(config.loop)));
  if (config.loop != LinearLoop::matmul) {
    for (const Field& field : fields) {
      name += fmt::format(" {}={}", field.name, config.*field.member);
    }
  }
  return name;
}

}  // namespace tw::select
