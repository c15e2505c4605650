#include "dist/tiers/storage.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <vector>

#include "api/boundary.h"
#include "core/device.h"
#include "dist/meet/store.h"
#include "os/files.h"

namespace tw::dist {
namespace {

namespace fs = std::filesystem;

// Between a GPU and a file, bytes pass through this much host memory.
constexpr size_t chunk_bytes = 8 << 20;

void remove_quietly(const fs::path& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
}

void require(const std::ios& file, const char* action, const fs::path& path) {
  if (!file) {
    fail(TW_ERROR_FILE, "cannot {} {:?}: {}", action, os::text_of(path),
         file.eof() ? "it is cut short" : std::generic_category().message(errno));
  }
}

}  // namespace

Mover::Mover(const tw_tiers_args& args)
    : backend_(api::backend_for(args.device)),
      is_gpu_(args.device != cpu_device),
      is_managed_(args.is_managed != 0),
      parent_(args.folder == nullptr ? fs::temp_directory_path() : os::path_of(args.folder)) {
  if (std::error_code error; !fs::is_directory(parent_, error)) {
    fail(TW_ERROR_FILE, "folder is {:?}; expected one that exists", os::text_of(parent_));
  }
  parent_ = fs::absolute(parent_);
  stream_ = backend_.create_stream();
}

Mover::~Mover() {
  remove_quietly(folder_);
  try {
    backend_.destroy_stream(stream_);
  } catch (const Error&) {
    // Only a lost context makes that fail, and it takes the stream with it.
  }
}

uint64_t Mover::size_of(tw_tier tier) const {
  if (tier == TW_TIER_DISK) {
    return fs::space(parent_).capacity;
  }
  return (tier == TW_TIER_DEVICE ? backend_ : api::backend_for(cpu_device)).describe().memory_bytes;
}

Storage Mover::copy(const Storage& from, size_t bytes, tw_tier tier) {
  if (tier == TW_TIER_DISCARDED) {
    return {};
  }
  if (tier == TW_TIER_DISK) {
    return write_file(from, bytes);
  }
  if (from.memory && !is_gpu_) {
    return {tier, from.memory, nullptr};  // The CPU's memory is the host's.
  }
  Storage to = {tier, allocate(bytes, tier), nullptr};
  if (from.memory) {
    copy_now(to.memory.get(), from.memory.get(), bytes);
  } else if (from.file) {
    read_file(*from.file, to, bytes);
  }
  return to;
}

std::shared_ptr<void> Mover::allocate(size_t bytes, tw_tier tier) {
  bytes = std::max<size_t>(bytes, 1);
  if (tier == TW_TIER_HOST) {
    return backend_.allocate_mapped(bytes);
  }
  return {is_managed_ ? backend_.allocate_managed(bytes) : backend_.allocate(bytes),
          [&backend = backend_](void* memory) { api::guard([&] { backend.release(memory); }); }};
}

Storage Mover::write_file(const Storage& from, size_t bytes) {
  if (folder_.empty()) {
    // What is in it is the user's data, and the parent may be everyone's.
    const fs::path folder = parent_ / fmt::format("tilewright-{:x}", unique_number());
    std::error_code error;
    if (fs::create_directory(folder, error)) {
      fs::permissions(folder, fs::perms::owner_all, error);
    }
    if (error) {
      fail(TW_ERROR_FILE, "cannot write in {:?}: {}", os::text_of(parent_), error.message());
    }
    folder_ = folder;
  }
  const std::shared_ptr<const fs::path> path(new fs::path(folder_ / std::to_string(files_++)),
                                             [](const fs::path* name) {
                                               remove_quietly(*name);
                                               delete name;
                                             });
  std::ofstream file(*path, std::ios::binary);
  std::vector<char> chunk(is_gpu_ && from.tier == TW_TIER_DEVICE ? chunk_bytes : 0);
  for (size_t first = 0; first < bytes && file; first += chunk_bytes) {
    const size_t count = std::min(chunk_bytes, bytes - first);
    const char* source = static_cast<const char*>(from.memory.get()) + first;
    if (!chunk.empty()) {
      copy_now(chunk.data(), source, count);
    }
    file.write(chunk.empty() ? source : chunk.data(), static_cast<std::streamsize>(count));
  }
  file.close();
  require(file, "write", *path);
  return {TW_TIER_DISK, nullptr, path};
}

void Mover::read_file(const fs::path& path, const Storage& to, size_t bytes) {
  std::ifstream file(path, std::ios::binary);
  std::vector<char> chunk(is_gpu_ && to.tier == TW_TIER_DEVICE ? chunk_bytes : 0);
  for (size_t first = 0; first < bytes; first += chunk_bytes) {
    const size_t count = std::min(chunk_bytes, bytes - first);
    char* target = static_cast<char*>(to.memory.get()) + first;
    file.read(chunk.empty() ? target : chunk.data(), static_cast<std::streamsize>(count));
    require(file, "read", path);
    if (!chunk.empty()) {
      copy_now(target, chunk.data(), count);
    }
  }
}

void Mover::copy_now(void* to, const void* from, size_t bytes) {
  backend_.copy(stream_, to, from, bytes);
  backend_.synchronize(stream_);
}

}  // namespace tw::dist
