#include "select/linear_pick.h"

#include <array>
#include <bit>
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
    Field{"cluster_k", &LinearConfig::cluster_k, 1, LinearConfig::max_cluster_k},
    Field{"prefetch", &LinearConfig::prefetch, 0, 1024},
};

class Picker {
 public:
  Picker(const LinearShape& shape, const GpuTarget& target, std::string_view kernel)
      : shape_(shape), target_(target), kernel_(kernel) {
    config_.family = parse_loop(kernel, target);
    for (const Field& field : fields) {
      config_.*field.member = unset;
    }
  }

  LinearConfig pick() {
    read_name();
    if (config_.loop == LinearLoop::matmul || !is_tiled(shape_.type->block)) {
      return {.family = config_.family, .loop = LinearLoop::matmul};
    }
    if (config_.loop == LinearLoop::stream) {
      fill_stream();
    } else {
      fill_tiled();
    }
    if (const char* rule = broken_rule()) {
      fail(TW_ERROR_ARGUMENT, "the kernel '{}' cannot run this call: {}", kernel_, rule);
    }
    return config_;
  }

 private:
  static constexpr int unset = -1;

  static void choose(int& field, int value) { field = field == unset ? value : field; }

  void read_name() {
    config_.loop = best_loop();
    std::istringstream words(lower_case(kernel_));
    std::string word;
    words >> word;
    while (words >> word) {
      if (const auto* loop = std::ranges::find(loop_names, word); loop != loop_names.end()) {
        config_.loop = static_cast<LinearLoop>(loop - loop_names.begin());
      } else {
        parse_field(fields, word, config_);
      }
    }
  }

  [[nodiscard]] LinearLoop best_loop() const {
    const bool is_hopper = config_.family == MainLoop::hopper;
    // Elsewhere a few passes over the weights still beat writing them out unpacked.
    const int few_rows = StreamMemory::max_rows * (is_hopper ? 1 : 4);
    const bool row_fits = 2 * padded_k() <= target_.shared_bytes - 48 * 1024;
    if (shape_.m <= few_rows && row_fits && (!is_hopper || shape_.m <= stream_rows())) {
      return LinearLoop::stream;
    }
    return is_hopper ? LinearLoop::tiled : LinearLoop::matmul;
  }

  // The most rows of x that leave room for the rings.
  [[nodiscard]] int stream_rows() const {
    return std::clamp(target_.shared_bytes / 3 / (2 * padded_k()), 1, StreamMemory::max_rows);
  }

  void fill_stream() {
    choose(config_.tile_m, std::min(shape_.m, stream_rows()));
    choose(config_.warps, 8);
    choose(config_.cluster_k, 1);
    choose(config_.prefetch, 0);
    // Each thread finishes a pair of columns, which limits a block's rows of tiles. Within that,
    // every processor gets as many as the next.
    const int most = thread_count(config_) * 2 / WeightTile::rows / config_.tile_m;
    const int rounds = divide_up(tile_rows(), most * target_.processors);
    choose(config_.tile_n, divide_up(tile_rows(), rounds * target_.processors) * WeightTile::rows);
    const int ring_bytes = std::min(64 * 1024, target_.shared_bytes / 2);
    if (config_.stages == unset) {
      config_.stages = std::clamp(ring_bytes / (config_.warps * tile_bytes()), 1, 16);
      while (config_.stages > 1 && shared_bytes(config_, shape_) > target_.shared_bytes) {
        config_.stages /= 2;
      }
    }
  }

  void fill_tiled() {
    const int rows = static_cast<int>(std::bit_ceil(static_cast<unsigned>(shape_.m)));
    choose(config_.tile_m, std::clamp(rows, 16, 128));
    const int64_t row_blocks = divide_up(shape_.m, config_.tile_m);
    const bool is_large = config_.tile_m == 128 && tile_bytes() <= 2304 &&
                          row_blocks * divide_up(shape_.n, 256) >= target_.processors * 3 / 4;
    choose(config_.tile_n, is_large ? 256 : 128);
    choose(config_.warps, 8);
    choose(config_.prefetch, 0);
    const int64_t blocks = row_blocks * divide_up(shape_.n, config_.tile_n);
    const int columns = padded_k() / WeightTile::depth;
    const auto room =
        static_cast<unsigned>(std::min<int64_t>(target_.processors / blocks, columns / 2));
    choose(config_.cluster_k,
           std::clamp<int>(std::bit_floor(room), 1, LinearConfig::max_cluster_k));
    // No block of a cluster may be left without a step.
    config_.cluster_k = divide_up(columns, divide_up(columns, config_.cluster_k));
    const int budget =
        target_.shared_bytes / hopper::resident_blocks(config_) - 2 * TiledMemory::ring;
    choose(config_.stages, std::clamp(budget / TiledMemory::of(config_, tile_bytes()).stage_bytes,
                                      2, hopper::max_stages));
  }

  [[nodiscard]] const char* broken_rule() const {
    const LinearConfig& config = config_;
    if (config.warps % 4 != 0 || config.tile_n % WeightTile::rows != 0) {
      return "warps is not a multiple of 4, or tile_n of 16";
    }
    if (config.loop == LinearLoop::stream) {
      if (config.tile_m > StreamMemory::max_rows || config.tile_n > 2 * thread_count(config)) {
        return "the streaming loop takes at most 8 rows of x, and 64 of the weights for each warp";
      }
    } else if (config.family != MainLoop::hopper) {
      return "only the hopper family has the tiled loop";
    } else if (config.tile_m < 8 || !std::has_single_bit(static_cast<unsigned>(config.tile_m))) {
      return "tile_m is not a power of two from 8 on";
    } else if (config.tile_n != 16 * config.warps && config.tile_n != 32 * config.warps) {
      return "tile_n is neither 16 nor 32 for each warp";
    } else if (hopper::trades_registers(config) &&
               (config.warps != 8 || config.tile_m * config.tile_n > 128 * 256)) {
      return "its sums do not fit the registers";
    }
    if (shared_bytes(config, shape_) > target_.shared_bytes) {
      return "it needs too much shared memory";
    }
    const int64_t blocks =
        int64_t{divide_up(shape_.m, config.tile_m)} * divide_up(shape_.n, config.tile_n);
    return blocks > 0x7fffffff ? "it would take over 2^31 - 1 blocks" : nullptr;
  }

  [[nodiscard]] int tile_bytes() const { return WeightTile::of(shape_.type->block).bytes(); }
  [[nodiscard]] int tile_rows() const { return divide_up(shape_.n, WeightTile::rows); }
  [[nodiscard]] int padded_k() const { return round_up(shape_.k, WeightTile::depth); }

  const LinearShape& shape_;
  const GpuTarget& target_;
  std::string_view kernel_;
  LinearConfig config_;
};

}  // namespace

LinearConfig pick_linear(const LinearShape& shape, const GpuTarget& target,
                         std::string_view kernel) {
  return Picker(shape, target, kernel).pick();
}

int shared_bytes(const LinearConfig& config, const LinearShape& shape) {
  const int tile_bytes = WeightTile::of(shape.type->block).bytes();
  return config.loop == LinearLoop::stream
             ? StreamMemory::of(config, tile_bytes, round_up(shape.k, WeightTile::depth)).bytes
             : TiledMemory::of(config, tile_bytes).bytes;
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
