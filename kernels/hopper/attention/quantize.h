// Makes the EightBitOperands of 8-bit attention.
//
// Softmax ignores a vector added to every key, so K loses its mean, which in real models is most of
// its size. Q and K are then both rotated by a Hadamard matrix: that keeps their products, and
// spreads an outlier channel over all the others. Q has a scale for each row, K and V for each
// block.
#pragma once

#include "hopper/attention/rotated_row.h"
#include "portable/attention/rows.h"
#include "portable/attention/task.h"

namespace tw::hopper {

template <class T>
TW_INLINE Rows<T> key_rows(const AttentionCall& call, bool values, int batch, int head,
                           const Sequence& sequence) {
  const Attention& problem = call.problem;
  return Rows<T>::of_keys(call, values ? problem.v : problem.k,
                          values ? problem.value_size : problem.head_size, batch, head, sequence,
                          problem.page_table.exists());
}

// Two elements of a row, as read_chunk() reads eight.
template <class T>
TW_INLINE Vector<T, 2> read_pair(const T* row, int channel, int length) {
  uint32_t word = 0;
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.b32 %0, [%1]; }"
               : "+r"(word)
               : "l"(row + channel), "r"(row != nullptr && channel < length ? 1 : 0));
  return bit_cast<Vector<T, 2>>(word);
}

// A block for each key head of each sequence. Any vector near the mean will do, so it is that of a
// sample, which saves a pass over K.
template <class T>
struct KeyMeans {
  using Arguments = QuantizeArguments;
  static constexpr int threads = EightBitOperands::threads;
  static constexpr int width = EightBitOperands::block;

  static TW_INLINE void run(const Arguments& arguments) {
    const int key_heads = arguments.call.problem.key_heads;
    wait_for_earlier_kernels();
    allow_next_kernel();
    const int batch = block_index() / key_heads;
    const Sequence sequence = checked_sequence(arguments.call, batch);
    const Rows<T> keys =
        key_rows<T>(arguments.call, false, batch, block_index() % key_heads, sequence);
    const int samples = larger(smaller(sequence.keys, 128), 1);
    const int spacing = sequence.keys / samples;
    const int first_channel = thread_index() % 16 * 8;
    Vector<float, 8> shares = {};
#pragma unroll
    for (int sample = 0; sample < 128; sample += threads / 16) {
      const int index = sample + thread_index() / 16;
      const auto chunk = read_chunk(index < samples ? keys.at(index * spacing) : nullptr,
                                    first_channel, keys.length);
#pragma unroll
      for (int place = 0; place < 8; ++place) {
        shares[place] += widen<float>(bit_cast<Vector<T, 8>>(chunk)[place]);
      }
    }
    reinterpret_cast<Vector<float, 8>*>(shared_memory())[thread_index()] = shares;
    sync_block();
    if (thread_index() < width) {
      float sum = 0;
#pragma unroll
      for (int place = 0; place < 8 * threads; place += width) {
        sum += reinterpret_cast<float*>(shared_memory())[place + thread_index()];
      }
      static_cast<T*>(
          arguments.operands.key_means)[int64_t{block_index()} * width + thread_index()] =
          narrow<T>(sum / samples);
    }
  }
};

// A block of threads for each block of rows: those of V, then K, then Q.
template <class T, int value_size>
class Quantize {
 public:
  using Arguments = QuantizeArguments;
  static constexpr int threads = EightBitOperands::threads;
  static constexpr int resident_blocks = 3;

  static TW_INLINE void run(const Arguments& arguments) {
    allow_next_kernel();
    const uint32_t key_tasks = arguments.keys.count;
    const bool is_query = block_index() >= 2 * key_tasks;
    const bool is_value = block_index() < key_tasks;
    const Position place = is_query
                               ? arguments.queries.locate(block_index() - 2 * key_tasks)
                               : arguments.keys.locate(block_index() - (is_value ? 0 : key_tasks));
    wait_for_earlier_kernels();
    const Quantize work = {
        arguments.call, arguments.operands, checked_sequence(arguments.call, place.outer),
        place.outer,    place.inner,        place.column};
    if (work.index * block >= (is_query ? work.sequence.queries : work.sequence.keys)) {
      return;
    }
    if (is_query) {
      work.quantize_queries();
    } else if (is_value) {
      work.quantize_values();
    } else {
      work.quantize_keys();
    }
  }

  const AttentionCall& call;
  const EightBitOperands& operands;
  Sequence sequence;
  int batch;
  int head;
  int index;  // of the block in its sequence

 private:
  static constexpr int block = EightBitOperands::block;
  using Chunk = Vector<uint32_t, 4>;

  // Four lanes have two rows of Q or K.
  static TW_INLINE int line(int half) { return (thread_index() >> 2) + half * (block / 2); }

  // The block's place among the operands'.
  TW_INLINE int64_t query_block() const {
    return head * operands.query_blocks +
           EightBitOperands::first_query_block(call.problem, batch, sequence) + index;
  }
  TW_INLINE int64_t key_block() const {
    return head * operands.key_blocks +
           EightBitOperands::first_key_block(call.problem, batch, sequence) + index;
  }

  TW_INLINE const T* mean(int key_head) const {
    return static_cast<const T*>(operands.key_means) +
           (int64_t{batch} * call.problem.key_heads + key_head) * block;
  }

  static TW_INLINE float largest_in_block(float top) {
    auto* tops = reinterpret_cast<float*>(shared_memory());
    tops[warp_index()] = across_lanes<lane_count>(top, maximum_or_nan);
    sync_block();
    return across_lanes<threads / lane_count>(tops[lane_index() % (threads / lane_count)],
                                              maximum_or_nan);
  }

  TW_INLINE void quantize_queries() const {
    const Attention& problem = call.problem;
    const auto rows =
        Rows<T>::of_queries(call, problem.q, problem.head_size, batch, head, sequence);
    const int64_t first_row = query_block() * block + line(0);
    EightBitOperands::QueryScale* scales =
        step_global(operands.query_scales, first_row * sizeof(*scales));
    int8_t* to = step_global(operands.q, first_row * block);
    const auto read = [&](int half) {
      return RawRow<T>(rows.at(index * block + line(half)), rows.length);
    };
    const RawRow<T> raw[2] = {read(0), read(1)};
    const RawRow<T> means(mean(call.group.quotient(head)), block);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      scales[half * block / 2].offset = raw[half].dot(means);  // the same in all four lanes
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const RotatedRow<T> rotated(raw[half]);
      const float top = across_lanes<4>(rotated.largest(), maximum_or_nan);
      rotated.store(to + half * block / 2 * block, top);
      scales[half * block / 2].scale = top * (1.0F / 127 / block);
    }
  }

  // Rows past the end read the mean, and so come out as zeros.
  TW_INLINE void quantize_keys() const {
    const Rows<T> rows = key_rows<T>(call, false, batch, head, sequence);
    const int64_t place = key_block();
    const auto read = [&](int half) {
      const T* row = rows.at(index * block + line(half));
      return RawRow<T>(row == nullptr ? mean(head) : row, rows.length);
    };
    const RawRow<T> raw[2] = {read(0), read(1)};
    const RawRow<T> means(mean(head), block);
    const RotatedRow<T> first(raw[0], means);
    const RotatedRow<T> second(raw[1], means);
    const float top = largest_in_block(maximum_or_nan(first.largest(), second.largest()));
    first.store(operands.k + (place * block + line(0)) * block, top);
    second.store(operands.k + (place * block + line(1)) * block, top);
    if (thread_index() == 0) {
      operands.key_scales[place].key = top * (1.0F / 127);
    }
  }

  // A thread has two columns of a run of keys, one of which each lane of its warp finds.
  TW_INLINE void quantize_values() const {
    const Rows<T> rows = key_rows<T>(call, true, batch, head, sequence);
    const int column = 2 * thread_index() % block;
    const int first = 2 * thread_index() / block * lane_count;
    const int64_t place = key_block();
    const T* found = rows.at(index * block + first + lane_index());
    Vector<T, 2> pairs[lane_count];
#pragma unroll
    for (int key = 0; key < lane_count; ++key) {
      pairs[key] = read_pair(read_lane_pointer(found, key), column, rows.length);
    }
    float tops[2] = {};
#pragma unroll
    for (const Vector<T, 2>& pair : pairs) {
      tops[0] = maximum_or_nan(tops[0], fabsf(widen<float>(pair[0])));
      tops[1] = maximum_or_nan(tops[1], fabsf(widen<float>(pair[1])));
    }
    const float top =
        largest_in_block(maximum_or_nan(tops[0], column + 1 < rows.length ? tops[1] : 0));
    const float scale = value_scale(top);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const auto chunks = round_column(pairs, side, reciprocal_fast(scale));
      staged(column + side, first) = chunks[0];
      staged(column + side, first + chunk_bytes) = chunks[1];
    }
    sync_block();
    auto* to = reinterpret_cast<Chunk*>(operands.v + place * value_size * block);
#pragma unroll
    for (int pass = 0; pass < value_size * block / chunk_bytes; pass += threads) {
      const int chunk = pass + thread_index();
      to[chunk] = staged(chunk * chunk_bytes / block, chunk * chunk_bytes % block);
    }
    if (thread_index() == 0) {
      operands.key_scales[place].value = top == 0 ? 0 : scale;
    }
  }

  // A thread's own columns would reach L2 as halves of sectors, so they go through shared memory.
  static TW_INLINE Chunk& staged(int column, int key) {
    const int place = column * block + (key ^ column / 2 % 8 * chunk_bytes);
    return *reinterpret_cast<Chunk*>(shared_memory() + block + place);
  }

  // A power of 16. Most blocks of a head then share it, and the main loop seldom has to change the
  // unit of its sums. That costs only range, of which e4m3 has plenty.
  static TW_INLINE float value_scale(float top) {
    const float least = maximum_or_nan(top, 0x1p-100F) * (1.0F / 448);
    return exp2_fast(4 * ceilf(log2_fast(least) / 4));
  }

  // An output is an average over keys, so rounding errors that add up along them hurt most. Each
  // value is therefore rounded against a share of the errors before it.
  static TW_INLINE Vector<Chunk, 2> round_column(const Vector<T, 2> (&pairs)[lane_count], int side,
                                                 float factor) {
    Vector<uint16_t, lane_count / 2> rounded;
    float error = 0;
#pragma unroll
    for (int two = 0; two < lane_count / 2; ++two) {
      const float low = widen<float>(pairs[2 * two][side]) * factor;
      const float high = widen<float>(pairs[2 * two + 1][side]) * factor;
      const uint16_t bits = f32_to_e4m3_pair(nudged(low, error), nudged(high, error));
      error += sum_of_e4m3_pair(bits) - (low + high);
      rounded[two / 8 * 8 + two % 4 * 2 + two / 4 % 2] = bits;  // see Softmax8Bit::weigh
    }
    return bit_cast<Vector<Chunk, 2>>(rounded);
  }

  // By at most a quarter of e4m3's step there, so that small values keep their own accuracy.
  static TW_INLINE float nudged(float value, float error) {
    const float most = fabsf(value) * (1.0F / 64);
    return value - fminf(fmaxf(error * 0.125F, -most), most);
  }
};

}  // namespace tw::hopper
