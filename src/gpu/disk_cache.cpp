#include "gpu/disk_cache.h"

#include <xxhash.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <random>
#include <sstream>

#include "core/error.h"
#include "gpu/backend.h"

namespace tw::gpu {
namespace {

namespace fs = std::filesystem;

// An entry is this line, then the binary. The number is the format's version.
std::string first_line(std::string_view binary) {
  return fmt::format("tilewright-kernel 1 {}", digest(binary));
}

std::string entry_name(const KernelSource& kernel, const std::string& kind) {
  const std::string key = digest(source_digest(kernel) + kind);
  return fmt::format("{}-{}-{}.kernel", kernel.name, kind, key);
}

std::optional<std::string> read_entry(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string line;
  std::getline(file, line);
  std::ostringstream binary;
  binary << file.rdbuf();
  if (line != first_line(binary.view())) {
    return std::nullopt;
  }
  return std::move(binary).str();
}

std::error_code write_entry(const fs::path& path, const std::string& binary) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) {
    return error;
  }
  std::random_device random;
  const fs::path draft = fmt::format("{}.{:08x}{:08x}.part", path.string(), random(), random());
  std::ofstream file(draft, std::ios::binary);
  file << first_line(binary) << '\n' << binary;
  file.close();
  if (file) {
    fs::rename(draft, path, error);
  } else {
    error = {errno, std::generic_category()};
  }
  std::error_code ignored;
  fs::remove(draft, ignored);
  return error;
}

// A variable that is set but empty counts as unset.
std::optional<fs::path> folder_from(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' ? std::optional<fs::path>(value) : std::nullopt;
}

// Never a shared folder such as /tmp: whoever can write here chooses the code that the GPU runs.
fs::path default_folder() {
  if (const auto chosen = folder_from("TILEWRIGHT_CACHE")) {
    return fs::absolute(*chosen);
  }
  if (const auto caches = folder_from("XDG_CACHE_HOME")) {
    return *caches / "tilewright";
  }
  if (const auto home = folder_from("HOME")) {
    return *home / ".cache" / "tilewright";
  }
  return {};
}

}  // namespace

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

const std::string& headers_digest() {
  static const std::string all = [] {
    std::string digests;
    for (const SourceFile& header : embedded_headers()) {
      digests += digest(header.text);
    }
    return digest(digests);
  }();
  return all;
}

std::string source_digest(const KernelSource& kernel) {
  std::string digests = fmt::format("{} {} {}", digest(kernel.text()),
                                    fmt::join(nvrtc_options, " "), fmt::join(hip_options, " "));
  for (const SourceFile* header : included_headers(kernel)) {
    digests += digest(header->text);
  }
  return digest(digests);
}

const std::string& cache_folder() {
  static const std::string folder = default_folder();
  return folder;
}

std::error_code store_binary(const fs::path& folder, const KernelSource& kernel,
                             const std::string& kind, const std::string& binary) {
  return folder.empty() ? std::make_error_code(std::errc::no_such_file_or_directory)
                        : write_entry(folder / entry_name(kernel, kind), binary);
}

std::string cached_binary(const fs::path& folder, const KernelSource& kernel,
                          const std::vector<std::string>& kinds,
                          const std::function<std::string()>& compile) {
  for (const std::string& kind : kinds) {
    if (auto binary =
            folder.empty() ? std::nullopt : read_entry(folder / entry_name(kernel, kind))) {
      return std::move(*binary);
    }
  }
  std::string binary = compile();
  const std::error_code error = store_binary(folder, kernel, kinds.front(), binary);
  static std::atomic_flag warned;
  if (error && !warned.test_and_set()) {
    fmt::print(stderr,
               "tilewright: cannot write to the kernel cache '{}' ({}), so each process compiles "
               "again; set TILEWRIGHT_CACHE to another folder\n",
               folder.string(), error.message());
  }
  return binary;
}

}  // namespace tw::gpu
