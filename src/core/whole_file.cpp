#include "core/whole_file.h"

#include <array>
#include <cstring>
#include <fstream>

#include "core/error.h"
#include "os/files.h"

namespace tw {

std::string read_whole_file(const std::filesystem::path& path, size_t most_bytes) {
  const auto require_within_limit = [&](uintmax_t bytes) {
    if (bytes > most_bytes) {
      fail(TW_ERROR_FORMAT, "{} is over the limit of {} MiB", os::text_of(path), most_bytes >> 20);
    }
  };
  std::error_code has_no_size;
  if (const uintmax_t size = file_size(path, has_no_size); !has_no_size) {
    require_within_limit(size);
  }
  std::ifstream file(path, std::ios::binary);
  std::string contents;
  std::array<char, 1U << 16> block = {};
  while (file) {
    file.read(block.data(), block.size());
    require_within_limit(contents.size() + file.gcount());
    contents.append(block.data(), file.gcount());
  }
  if (!file.eof()) {
    fail(TW_ERROR_FILE, "cannot read {}: {}", os::text_of(path), std::strerror(errno));
  }
  return contents;
}

void write_whole_file(const std::filesystem::path& path, std::string_view contents) {
  const std::filesystem::path draft = std::filesystem::path(path).concat(".part");
  std::ofstream file(draft, std::ios::binary);
  file << contents;
  file.close();
  if (!file) {
    fail(TW_ERROR_FILE, "cannot write {}: {}", os::text_of(path), std::strerror(errno));
  }
  std::filesystem::rename(draft, path);
}

}  // namespace tw
