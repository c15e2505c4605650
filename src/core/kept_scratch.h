// An allocator of scratch memory for the ops of one stream, which keeps its blocks as PyTorch's
// does. A graph of those ops then holds nothing but kernels, where the driver's pool would add
// nodes that stop the kernels around them from overlapping.
#pragma once

#include <vector>

#include "core/backend.h"

namespace tw {

class KeptScratch {
 public:
  explicit KeptScratch(Backend& backend);
  KeptScratch(const KeptScratch&) = delete;
  KeptScratch& operator=(const KeptScratch&) = delete;

  // The stream has to be idle by then.
  ~KeptScratch();

  // It allocates when it has no free block, so run an op once before capturing it.
  [[nodiscard]] const tw_allocator* allocator() const { return &allocator_; }

 private:
  struct Block {
    void* start;
    size_t bytes;
    bool is_taken;
  };

  void* take(size_t bytes) noexcept;
  void return_block(const void* start) noexcept;

  Backend& backend_;
  tw_allocator allocator_;
  std::vector<Block> blocks_;
};

}  // namespace tw
