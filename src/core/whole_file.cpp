#include "core/whole_file.h"

#include <array>
#include <cstring>
#include <fstream>

#include "core/error.h"
#include "os/files.h"

namespace tw {

std::string read_whole_file(const std::filesystem::path& path, size_t most_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string contents;
  std::array<char, 1U << 16> block = {};
  while (file && contents.size() <= most_bytes) {
    file.read(block.data(), block.size());
    contents.append(block.data(), file.gcount());
  }
  if (contents.size() > most_bytes) {
    fail(TW_ERROR_FORMAT, "{} is over the limit of {} MiB", os::text_of(path), most_bytes >> 20);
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
