// One collective call, checked.
#pragma once

#include <cstddef>
#include <span>

#include "core/dtype.h"
#include "tilewright/group.h"

namespace tw::dist {

enum class Kind : int32_t { barrier, all_reduce, broadcast, all_gather, reduce_scatter };

// What all ranks must agree on. It travels as it lies in memory.
struct Collective {
  Kind kind = Kind::barrier;
  DType dtype = DType::u8;
  int32_t reduction = TW_REDUCE_SUM;
  int32_t root = 0;
  int64_t count = 0;  // of the input's elements

  bool operator==(const Collective&) const = default;
};

class Mesh;

// On dense host memory. For an all-reduce or a broadcast, `out` is `x`.
void run_on_host(Mesh& mesh, const Collective& call, std::span<std::byte> x,
                 std::span<std::byte> out);

// Reduces equally long `inputs`, in their order, into `out`, which may be one of them. Sums of f16
// and bf16 are kept in f32, and those of integers in 64 bits, until the end.
void reduce(const Collective& call, std::span<const std::byte* const> inputs,
            std::span<std::byte> out);

}  // namespace tw::dist
