// Joins the results of a decoding cluster's warps, with no trip through global memory.
//
// Each block first joins those of its own warps. It then sends each row to the block that owns it,
// which joins what it receives and stores the output. The order is fixed, and so are the bits.
#pragma once

#include "hopper/barrier.h"
#include "portable/attention/partial_result.h"

namespace tw::hopper {

template <class Out, AttentionConfig config>
class DecodeMerge {
 public:
  static constexpr DecodeLayout layout = DecodeLayout::of(config);
  static constexpr int threads = thread_count(config);

  // Every thread of the cluster calls it.
  TW_INLINE DecodeMerge() {
    if (thread_index() == 0) {
      received_.initialize(1);
    }
    publish_barriers(threads);
  }

  TW_INLINE uint32_t ring(int warp) const {
    return base_ + layout.rings + warp * config.stages * config.stage_bytes(2);
  }

  // Leaves a warp's results in its ring, which it has finished with.
  template <class Outputs, class Softmax>
  TW_INLINE void put(const Task<config>& task, Outputs& outputs, const Softmax& softmax) const {
#pragma unroll
    for (int slot = 0; slot < Outputs::slots; ++slot) {
      const float weight = softmax.weight(slot);
      const float level = softmax.natural_level(slot, task.problem().scale * log2_e);
      const uint32_t row = ring(warp_index()) + Outputs::row(slot) * layout.row_bytes;
      if (Outputs::row(slot) < row_count(task)) {
        outputs.for_each([&](float value, int its_slot, int offset) {
          if (its_slot == slot && offset % 2 == 0) {
            at<2>(row, Outputs::first_column() + offset) = {
                value, outputs.values[offset / 16][offset % 16 / 2 + 2 * slot + 1]};
          }
        });
        at<2>(row, config.value_size) = {level, weight};
      }
    }
  }

  TW_INLINE void finish(const Task<config>& task) const {
    const uint32_t owned = (row_count(task) + config.cluster - 1 - rank_) / config.cluster;
    if (thread_index() == 0) {
      received_.arrive_expecting(owned * config.cluster * (4 * config.value_size + 16));
    }
    sync_block();
    send(row_count(task));
#pragma unroll 1
    for (uint32_t index = thread_index(); index < owned * config.value_size; index += threads) {
      store(task, index / config.value_size, index % config.value_size);
    }
  }

 private:
  static constexpr int quads = config.value_size / 4;
  static_assert(config.rows * layout.row_bytes <= config.stages * config.stage_bytes(2));

  static TW_INLINE int row_count(const Task<config>& task) {
    return smaller(task.row_count() - task.first_row, config.rows);
  }

  template <int count>
  static TW_INLINE Vector<float, count>& at(uint32_t row, int column) {
    return *reinterpret_cast<Vector<float, count>*>(shared_pointer(row + 4 * column));
  }

  template <int count>
  static TW_INLINE PartialResult<count> read(uint32_t row, int column) {
    const Vector<float, 2> statistics = at<2>(row, config.value_size);
    const Vector<float, count> values = at<count>(row, column);
    PartialResult<count> part = {statistics[0], statistics[1]};
#pragma unroll
    for (int index = 0; index < count; ++index) {
      part.values[index] = values[index];
    }
    return part;
  }

  // Where a block keeps its `owned`th row as the block of rank `sender` has it.
  TW_INLINE uint32_t inbox(int owned, int sender) const {
    return base_ + layout.inbox + (owned * config.cluster + sender) * layout.row_bytes;
  }

  TW_INLINE void send(uint32_t rows) const {
#pragma unroll 1
    for (uint32_t index = thread_index(); index < rows * quads; index += threads) {
      const uint32_t row = index / quads;
      const int column = index % quads * 4;
      PartialResult<4> parts[config.warps];
#pragma unroll
      for (int warp = 0; warp < config.warps; ++warp) {
        parts[warp] = read<4>(ring(warp) + row * layout.row_bytes, column);
      }
      PartialResult<4> total;
      total.add(parts);
      const int owner = row % config.cluster;
      const uint32_t to = address_in_block(inbox(row / config.cluster, rank_), owner);
      const uint32_t barrier = address_in_block(received_.address, owner);
      send_to_block(to + 4 * column, bit_cast<Vector<float, 4>>(total.values), barrier);
      if (column == 0) {
        send_to_block(to + 4 * config.value_size, {total.level, total.weight}, barrier);
      }
    }
  }

  TW_INLINE void store(const Task<config>& task, int owned, int column) const {
    const Attention& problem = task.problem();
    const int row = task.first_row + owned * config.cluster + rank_;
    Out* out = task.template result<Out>(problem.out, row) + column * problem.out.column_stride;
    float* lse = task.template result<float>(problem.lse, row);
    asm volatile("" : "+l"(out), "+l"(lse));  // worked out while the parts are on their way
    received_.wait(0);
    PartialResult<1> parts[config.cluster];
#pragma unroll
    for (int sender = 0; sender < config.cluster; ++sender) {
      parts[sender] = read<1>(inbox(owned, sender), column);
    }
    PartialResult<1> total;
    total.add(parts);
    const float kept = config.general ? 1 - problem.dropout : 1;
    if (column < problem.value_size) {
      *out = narrow<Out>(total.values[0] * total.factor() / kept);
    }
    if (column == 0 && problem.lse.data != nullptr) {
      store_lse<Out>(task, lse, total.level, total.weight);
    }
  }

  const uint32_t rank_ = place_x();
  const uint32_t base_ = shared_address(shared_memory());
  const Barrier received_ = {base_ + layout.barrier};
};

}  // namespace tw::hopper
