// A buffer's bytes in one tier, and copies between tiers.
#pragma once

#include <filesystem>
#include <memory>

#include "core/backend.h"
#include "tilewright/tiers.h"

namespace tw::dist {

// Frees its memory, or removes its file, when the last copy goes.
struct Storage {
  tw_tier tier = TW_TIER_DISCARDED;
  std::shared_ptr<void> memory;
  std::shared_ptr<const std::filesystem::path> file;
};

// One thread at a time may move storage.
class Mover {
 public:
  explicit Mover(const tw_tiers_args& args);
  Mover(const Mover&) = delete;
  Mover& operator=(const Mover&) = delete;
  ~Mover();

  [[nodiscard]] Backend& backend() const { return backend_; }
  [[nodiscard]] uint64_t size_of(tw_tier tier) const;

  // The same bytes in another tier, or undefined ones if `from` is discarded. `from` stays whole.
  Storage copy(const Storage& from, size_t bytes, tw_tier tier);

 private:
  std::shared_ptr<void> allocate(size_t bytes, tw_tier tier);
  Storage write_file(const Storage& from, size_t bytes);
  void read_file(const std::filesystem::path& path, const Storage& to, size_t bytes);
  void copy_now(void* to, const void* from, size_t bytes);

  Backend& backend_;
  bool is_gpu_;
  bool is_managed_;
  std::filesystem::path parent_;
  std::filesystem::path folder_;  // our own, made on first use
  uint64_t files_ = 0;
  tw_stream stream_;
};

}  // namespace tw::dist
