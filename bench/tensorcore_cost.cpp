// Times calls of libtensorcore beside our own calls on the same memory, each waited for. The device
// is that of TENSORCORE_DEVICE. An adapter may cost 5% or 3 us more, whichever is larger.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

#include "tensorcore/tensorcore.h"
#include "tilewright/tilewright.h"

namespace {

constexpr int most = 2048;
constexpr size_t buffer_bytes = sizeof(uint16_t) * most * most;

void require(bool holds, const char* what) {
  if (!holds) {
    std::fprintf(stderr, "%s\n", what);
    std::exit(1);
  }
}

double microseconds(const std::function<void()>& call, int calls) {
  const auto start = std::chrono::steady_clock::now();
  for (int index = 0; index < calls; ++index) {
    call();
  }
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  return time.count() / calls;
}

class Bench {
 public:
  Bench() {
    tc_device_info info = {};
    require(tc_init(&context_) == TC_OK && tc_device_info_get(context_, &info) == TC_OK,
            "no device");
    const char* name = std::getenv("TENSORCORE_DEVICE");
    tw_device_parse(name != nullptr ? name : info.name, &own_.device);  // else it stays the CPU
    for (size_t index = 0; index < buffers_.size(); ++index) {
      require(tc_buffer_alloc(context_, buffer_bytes, &buffers_[index]) == TC_OK, "no memory");
      tc_buffer_map(buffers_[index], &data_[index]);
      // Small and finite, as f16 or as blocks.
      std::generate_n(static_cast<uint16_t*>(data_[index]), most * most, [next = index]() mutable {
        return static_cast<uint16_t>(0x2000 + (next += 37) % 1024);
      });
    }
    std::printf("us on %-24s%9s%9s%9s\n", info.name, "adapter", "ours", "extra");
  }

  void gemm(int size) {
    const tc_gemm_desc desc = {size,
                               size,
                               size,
                               TC_DTYPE_F16,
                               TC_DTYPE_F16,
                               TC_DTYPE_F16,
                               TC_DTYPE_F32,
                               false,
                               false,
                               1,
                               0,
                               0,
                               0,
                               0};
    const std::array views = {view(a, {size, size}), view(b, {size, size}),
                              view(out, {size, size})};
    const tw_matmul_args args = tw_default_matmul_args(&views[a], &views[b], &views[out]);
    compare(
        "gemm", size,
        [&] { return tc_gemm(context_, &desc, buffers_[a], buffers_[b], buffers_[out]); },
        [&] { return tw_matmul(&own_, &args); });
  }

  void attention(int size) {
    const tc_attention_desc desc = {1,      2,    size,  size, 64, TC_DTYPE_F16, TC_DTYPE_F32,
                                    0.125F, true, false, 0,    0,  nullptr};
    const auto heads = [&](Slot slot) { return view(slot, {1, 2, size, 64}); };
    const std::array views = {heads(a), heads(b), heads(out)};
    tw_attention_args args =
        tw_default_attention_args(&views[a], &views[b], &views[b], &views[out]);
    args.causal = 1;
    compare(
        "attention", size,
        [&] {
          return tc_attention_forward(context_, &desc, buffers_[a], buffers_[b], buffers_[b],
                                      buffers_[out], nullptr);
        },
        [&] { return tw_attention(&own_, &args); });
  }

  void softmax(int size) {
    const tw_tensor x = view(a, {size, size});
    const tw_tensor y = view(out, {size, size});
    const tw_softmax_args args = {sizeof args, &x, &y};
    compare(
        "softmax", size,
        [&] { return tc_softmax_forward(context_, buffers_[a], buffers_[out], size, size); },
        [&] { return tw_softmax(&own_, &args); });
  }

  // Also beside packed weights, which the interface cannot have.
  void gemv(int size) {
    const tw_tensor x = view(a, {1, size});
    const tw_tensor blocks = view(b, {size, size / 32 * 18}, TW_U8);
    const tw_tensor y = view(out, {1, size});
    const tw_block_linear_args args = {sizeof args, &x, "q4_0", &blocks, &y};
    compare(
        "gemv_quantized", size,
        [&] {
          return tc_gemv_quantized(context_, buffers_[a], buffers_[b], buffers_[out], TC_QUANT_Q4_0,
                                   1, size, size);
        },
        [&] { return tw_block_linear(&own_, &args); });

    const tw_pack_weights_args stored = {sizeof stored, "q4_0", size, size, data_[b], nullptr};
    tw_weights* weights = nullptr;
    finish(tw_pack_weights(&own_, &stored, &weights));
    const tw_linear_args packed = tw_default_linear_args(&x, weights, &y);
    const auto call = [&] { finish(tw_linear(&own_, &packed)); };
    call();
    std::printf("%-39s%9.2f\n", "  tw_linear, packed", microseconds(call, 100));
    tw_weights_free(weights);
  }

 private:
  enum Slot { a, b, out };

  tw_tensor view(Slot slot, const std::vector<int64_t>& shape, tw_dtype dtype = TW_F16) const {
    return tw_dense_tensor(data_[slot], dtype, own_.device, static_cast<int32_t>(shape.size()),
                           shape.data());
  }

  void finish(tw_status status) const {
    require(status == TW_OK && tw_synchronize(&own_) == TW_OK, tw_last_error());
  }

  std::vector<char> result_of(const std::function<void()>& call) {
    auto* bytes = static_cast<char*>(data_[out]);
    std::memset(bytes, 0, buffer_bytes);
    call();
    return {bytes, bytes + buffer_bytes};
  }

  void compare(const char* name, int size, const std::function<tc_status_t()>& adapter,
               const std::function<tw_status()>& ours) {
    const std::array<std::function<void()>, 2> calls = {[&] { require(adapter() == TC_OK, name); },
                                                        [&] { finish(ours()); }};
    require(result_of(calls[0]) == result_of(calls[1]), "the two results differ");
    const int count = 1 + static_cast<int>(2000 / microseconds(calls[1], 3));
    std::array<double, 2> best = {1e9, 1e9};
    for (int turn = 0; turn < 18; ++turn) {
      best[turn % 2] = std::min(best[turn % 2], microseconds(calls[turn % 2], count));
    }
    const double extra = best[0] - best[1];
    std::printf("%-24s%6d%9.2f%9.2f%9.2f%s\n", name, size, best[0], best[1], extra,
                extra > std::max(3.0, best[1] / 20) ? "  over" : "");
  }

  tc_context* context_ = nullptr;
  tw_context own_ = tw_default_context({TW_CPU, 0});
  std::array<tc_buffer*, 3> buffers_ = {};
  std::array<void*, 3> data_ = {};
};

}  // namespace

int main() {
  Bench bench;
  for (const int size : {32, 512}) {
    bench.gemm(size);
    bench.attention(size);
    bench.softmax(size);
    bench.gemv(size == 32 ? size : most);
  }
}
