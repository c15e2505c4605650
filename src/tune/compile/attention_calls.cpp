#include "tune/compile/attention_calls.h"

#include <array>

#include "tilewright/attention.h"
#include "tune/compile/blanks.h"

namespace tw::tune {
namespace {

constexpr std::array head_sizes = {64, 128, 256};

tw_attention_args attention_args(Blanks& blanks, const std::string& type, int batch, int queries,
                                 int keys, int head_size) {
  const auto heads = [&](int count, int length) {
    return blanks.dense(parse_dtype(type), {batch, count, length, head_size});
  };
  tw_attention_args args = tw_default_attention_args(heads(32, queries), heads(8, keys),
                                                     heads(8, keys), heads(32, queries));
  args.lse = blanks.dense(DType::f32, {batch, 32, queries});
  return args;
}

void backward(Blanks& blanks, const tw_attention_args& forward) {
  const tw_attention_backward_args args = {.struct_size = sizeof(args),
                                           .forward = &forward,
                                           .d_out = blanks.like(*forward.out),
                                           .d_lse = nullptr,
                                           .d_q = blanks.like(*forward.q),
                                           .d_k = blanks.like(*forward.k),
                                           .d_v = blanks.like(*forward.v)};
  require_ok(tw_attention_backward(nullptr, &args));
}

void append_to_pages(Blanks& blanks, const std::string& type) {
  constexpr int batch = 8;
  constexpr int pages = 16;  // of each sequence
  tw_attention_args args = attention_args(blanks, type, batch, 1, 1, 128);
  args.new_k = args.k;
  args.new_v = args.v;
  args.k = blanks.dense(parse_dtype(type), {int64_t{batch} * pages, 8, 256, 128});
  args.v = blanks.like(*args.k);
  args.key_lengths = blanks.dense(DType::i32, {batch});
  args.page_table = blanks.matrix(DType::i32, batch, pages);
  require_ok(tw_attention(nullptr, &args));
}

}  // namespace

void call_attention(tw_device device, const std::string& type) {
  for (const int head_size : head_sizes) {
    Blanks blanks(device);
    for (const auto& [batch, queries, keys] :
         {std::tuple{8, 4096, 4096}, {1, 32, 32768}, {8, 1, 32}, {1, 1, 32768}}) {
      tw_attention_args args = attention_args(blanks, type, batch, queries, keys, head_size);
      require_ok(tw_attention(nullptr, &args));
      if (queries == 1) {
        args.key_lengths = blanks.dense(DType::i32, {batch});
      } else {
        args.precision = TW_PRECISION_8BIT;
      }
      require_ok(tw_attention(nullptr, &args));
    }
  }
}

void call_attention_backward(tw_device device, const std::string& type) {
  for (const int head_size : head_sizes) {
    Blanks blanks(device);
    for (const auto& [batch, queries, keys] :
         {std::tuple{8, 4096, 4096}, {1, 32, 4096}, {1, 4096, 32}}) {
      backward(blanks, attention_args(blanks, type, batch, queries, keys, head_size));
    }
  }
}

void call_attention_options(tw_device device, const std::string& type) {
  constexpr int length = 4096;
  Blanks blanks(device);
  tw_attention_args masked = attention_args(blanks, type, 1, length, length, 128);
  masked.mask = blanks.matrix(DType::boolean, length, length);
  tw_attention_args packed = attention_args(blanks, type, 1, length, length, 128);
  packed.query_starts = packed.key_starts = blanks.dense(DType::i32, {9});
  for (const tw_attention_args& args : {masked, packed}) {
    require_ok(tw_attention(nullptr, &args));
    backward(blanks, args);
  }
  append_to_pages(blanks, type);
  const tw_attention_merge_args merge = {sizeof(merge), masked.out, masked.lse, packed.out,
                                         packed.lse,    masked.out, masked.lse};
  require_ok(tw_attention_merge(nullptr, &merge));
}

}  // namespace tw::tune
