// Makes the EightBitOperands of 8-bit attention.
//
// Softmax ignores a vector added to every key, so K loses its mean, which in real models is most of
// its size. Q and K are then both rotated by a Hadamard matrix: that keeps their products, and
// spreads an outlier channel over all the others. Q has a scale for each row, K and V for each
// block.
#pragma once

#include "hopper/e4m3.h"
#include "portable/attention/rows.h"
#include "portable/attention/task.h"
#include "portable/lanes.h"

namespace tw::hopper {

TW_INLINE float maximum_or_nan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

template <class T>
TW_INLINE Rows<T> key_rows(const AttentionCall& call, bool values, int batch, int head,
                           const Sequence& sequence) {
  const Attention& problem = call.problem;
  return Rows<T>::of_keys(call, values ? problem.v : problem.k,
                          values ? problem.value_size : problem.head_size, batch, head, sequence,
                          problem.page_table.exists());
}

// Eight elements of a row, or zeros if there are none. Written as a branch in C++, each load would
// be waited for before the next.
template <class T>
TW_INLINE Vector<uint32_t, 4> read_chunk(const T* row, int channel, int length) {
  Vector<uint32_t, 4> words = {};
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3])
               : "l"(row + channel), "r"(row != nullptr && channel < length ? 1 : 0));
  return words;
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
      arguments.operands.key_means[int64_t{block_index()} * width + thread_index()] = sum / samples;
    }
  }
};

// A block of threads for each block of rows: those of Q, then K, then V.
template <class T, int value_size>
class Quantize {
 public:
  using Arguments = QuantizeArguments;
  static constexpr int threads = EightBitOperands::threads;
  static constexpr int resident_blocks = 2;

  static TW_INLINE void run(const Arguments& arguments) {
    const Attention& problem = arguments.call.problem;
    const int query_tasks = problem.batch * problem.heads * divide_up(problem.queries, block);
    const int key_tasks = problem.batch * problem.key_heads * divide_up(problem.keys, block);
    const bool is_query = block_index() < query_tasks;
    const int task = is_query ? block_index() : (block_index() - query_tasks) % key_tasks;
    const int heads = is_query ? problem.heads : problem.key_heads;
    const int batch = task / heads % problem.batch;
    wait_for_earlier_kernels();
    allow_next_kernel();
    const Quantize work = {
        arguments.call, arguments.operands, checked_sequence(arguments.call, batch),
        batch,          task % heads,       task / heads / problem.batch};
    if (work.index * block >= (is_query ? work.sequence.queries : work.sequence.keys)) {
      return;
    }
    if (is_query) {
      work.quantize_queries();
    } else if (block_index() < query_tasks + key_tasks) {
      work.quantize_keys();
    } else {
      work.quantize_values();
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
  static constexpr int run_length = 32;  // of each thread: a quarter of a row, or of a column of V
  static constexpr float least_top = 0x1p-40F;  // so that a product of two scales is never 0
  using Run = float[run_length];

  static TW_INLINE int line() { return thread_index() / 4; }
  static TW_INLINE int channel(int place) {
    return place / 8 * 32 + thread_index() % 4 * 8 + place % 8;
  }

  TW_INLINE int64_t key_block() const {
    return int64_t{head} * operands.key_blocks +
           EightBitOperands::first_key_block(call.problem, batch, sequence) + index;
  }

  // Reads this thread's quarter of a row, as take(element, mean of its channel), or 0 where there
  // is no element.
  template <class Take>
  TW_INLINE void read(const Rows<T>& rows, int key_head, Run& values, Take take) const {
    const T* row = rows.at(index * block + line());
    const float* mean =
        operands.key_means + (int64_t{batch} * call.problem.key_heads + key_head) * block;
    const int length = row == nullptr ? 0 : rows.length;
    Vector<uint32_t, 4> chunks[run_length / 8];
#pragma unroll
    for (int first = 0; first < run_length; first += 8) {
      chunks[first / 8] = read_chunk(row, channel(first), length);
    }
#pragma unroll
    for (int first = 0; first < run_length; first += 8) {
      const auto elements = bit_cast<Vector<T, 8>>(chunks[first / 8]);
      const auto means = *reinterpret_cast<const Vector<float, 8>*>(mean + channel(first));
#pragma unroll
      for (int place = 0; place < 8; ++place) {
        values[first + place] =
            take(widen<float>(elements[place]), channel(first) < length ? means[place] : 0);
      }
    }
  }

  // The rotation, times sqrt(128), of a row that four lanes hold.
  static TW_INLINE void rotate(Run& values) {
#pragma unroll
    for (int distance = 1; distance < run_length; distance *= 2) {
#pragma unroll
      for (int low = 0; low < run_length; ++low) {
        if ((low & distance) == 0) {
          const float difference = values[low] - values[low + distance];
          values[low] += values[low + distance];
          values[low + distance] = difference;
        }
      }
    }
#pragma unroll
    for (int distance = 1; distance < 4; distance *= 2) {
      const float sign = (lane_index() & distance) == 0 ? 1 : -1;
#pragma unroll
      for (float& value : values) {
        value = sign * value + exchange_lanes(value, distance);
      }
    }
  }

  // The largest magnitude over `lanes` lanes, or over the whole block. It is NaN if any value is.
  template <int lanes>
  static TW_INLINE float largest(const Run& values) {
    float top = 0;
#pragma unroll
    for (const float value : values) {
      top = maximum_or_nan(top, fabsf(value));
    }
    top = across_lanes<smaller(lanes, lane_count)>(top, maximum_or_nan);
    if constexpr (lanes > lane_count) {
      auto* tops = reinterpret_cast<float*>(shared_memory());
      tops[warp_index()] = top;
      sync_block();
      top = across_lanes<threads / lane_count>(tops[lane_index() % (threads / lane_count)],
                                               maximum_or_nan);
    }
    return top;
  }

  // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits, at four times the
  // rate of a conversion. The order of channels is free, as long as Q and K agree.
  static TW_INLINE void store_int8(int8_t* rows, const Run& values, float top) {
    const float factor = 127 * reciprocal_fast(top);
    Vector<uint8_t, run_length> bytes;
#pragma unroll
    for (int place = 0; place < run_length; ++place) {
      bytes[place] = static_cast<uint8_t>(bit_cast<uint32_t>(values[place] * factor + 0x1.8p23F));
    }
    store(rows + thread_index() * run_length, bytes);
  }

  template <class Bytes>
  static TW_INLINE void store(void* to, const Bytes& bytes) {
    *static_cast<Vector<uint32_t, run_length / 4>*>(to) =
        bit_cast<Vector<uint32_t, run_length / 4>>(bytes);
  }

  TW_INLINE void quantize_queries() const {
    const Attention& problem = call.problem;
    Run values;
    float offset = 0;
    read(Rows<T>::of_queries(call, problem.q, problem.head_size, batch, head, sequence),
         call.group.quotient(head), values, [&](float element, float mean) {
           offset += element * mean;
           return element;
         });
    offset = across_lanes<4>(offset, plus);
    rotate(values);
    const float top = maximum_or_nan(largest<4>(values), least_top);
    const int64_t first_row =
        (int64_t{head} * operands.query_blocks +
         EightBitOperands::first_query_block(problem, batch, sequence) + index) *
        block;
    store_int8(operands.q + first_row * block, values, top);
    if (thread_index() % 4 == 0) {
      operands.query_scales[first_row + line()] = {top * (1.0F / 127 / block), offset};
    }
  }

  TW_INLINE void quantize_keys() const {
    Run values;
    read(key_rows<T>(call, false, batch, head, sequence), head, values,
         [](float element, float mean) { return element - mean; });
    rotate(values);
    const float top = maximum_or_nan(largest<threads>(values), least_top);
    store_int8(operands.k + key_block() * block * block, values, top);
    if (thread_index() == 0) {
      operands.key_scales[key_block()].key = top * (1.0F / 127);
    }
  }

  // An output is an average over keys, so rounding errors that add up along them hurt most. Each
  // value is therefore rounded against a share of the errors before it.
  TW_INLINE void quantize_values() const {
    const Rows<T> rows = key_rows<T>(call, true, batch, head, sequence);
    const int column = thread_index() % block;
    const int first = index * block + thread_index() / block * run_length;
    const bool is_whole = !rows.is_paged && first + run_length <= rows.count;
    Run values = {};
    if (column < rows.length && is_whole) {
      const T* from = rows.at(first) + column;
#pragma unroll
      for (float& value : values) {
        value = widen<float>(*from);
        from = step_global(from, rows.major * sizeof(T));
      }
    } else if (column < rows.length) {
#pragma unroll
      for (int key = 0; key < run_length; ++key) {
        const T* row = rows.at(first + key);
        values[key] = row == nullptr ? 0 : widen<float>(row[column]);
      }
    }
    const float largest_value = largest<threads>(values);
    const float top = maximum_or_nan(largest_value, 0x1p-100F);
    const float factor = 448 * reciprocal_fast(top);
    Vector<uint16_t, run_length / 2> pairs;
    float error = 0;
#pragma unroll
    for (int pair = 0; pair < run_length / 2; ++pair) {
      const float low = values[2 * pair] * factor;
      const float high = values[2 * pair + 1] * factor;
      const uint16_t bits = f32_to_e4m3_pair(nudged(low, error), nudged(high, error));
      error += sum_of_e4m3_pair(bits) - (low + high);
      pairs[pair / 8 * 8 + pair % 4 * 2 + pair / 4 % 2] = bits;  // see Weights::set
    }
    if (column < value_size) {
      store(operands.v + (key_block() * value_size + column) * block + first % block, pairs);
    }
    if (thread_index() == 0) {
      operands.key_scales[key_block()].value = largest_value == 0 ? 0 : top * (1.0F / 448);
    }
  }

  // By at most a quarter of e4m3's step there, so that small values keep their own accuracy.
  static TW_INLINE float nudged(float value, float error) {
    const float most = fabsf(value) * (1.0F / 64);
    return value - fminf(fmaxf(error * 0.125F, -most), most);
  }
};

}  // namespace tw::hopper
