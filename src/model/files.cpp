#include "model/files.h"

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "core/text.h"
#include "os/files.h"

namespace tw::model {
namespace {

namespace fs = std::filesystem;

// Runs `body`, and names the file in any failure of the system's.
template <class Body>
auto doing(const char* action, std::string_view path, const Body& body) {
  try {
    return body();
  } catch (const std::system_error& error) {
    // By way of the portable code, for the same words on every system.
    fail(TW_ERROR_FILE, "cannot {} {:?}: {}", action, path,
         error.code().default_error_condition().message());
  }
}

// A path that leads nowhere passes: opening it tells why.
void refuse_irregular(const char* action, std::string_view path) {
  std::error_code ignored;
  if (const auto status = fs::status(os::path_of(path), ignored);
      exists(status) && !is_regular_file(status)) {
    fail(TW_ERROR_FILE, "cannot {} {:?}: it is {}", action, path,
         is_directory(status) ? "a folder" : "not a regular file");
  }
}

void require_written(bool is_written, std::string_view path) {
  if (!is_written) {
    fail(TW_ERROR_FILE, "cannot write {:?}: {}", path, std::generic_category().message(errno));
  }
}

}  // namespace

MappedFile::MappedFile(const std::string& path) : path_(path), start_(nullptr, {0}) {
  refuse_irregular("read", path);
  const auto bytes = doing("read", path, [&] { return os::map_file(os::path_of(path)); });
  start_ = {bytes.data(), {bytes.size()}};
}

void MappedFile::Unmap::operator()(const char* start) const {
  os::unmap_file({start, size});
}

OutputFile::OutputFile(const std::string& path)
    : path_(path), partial_path_(fmt::format("{}.partial-{:08x}", path, std::random_device()())) {
  refuse_irregular("write", path);
  file_ = doing("write", path, [&] { return os::create_file(os::path_of(partial_path_)); });
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) {
    std::fclose(file_);
  }
  std::error_code ignored;
  fs::remove(os::path_of(partial_path_), ignored);
}

void OutputFile::write(std::string_view bytes) {
  require_written(std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size(), path_);
  size_ += bytes.size();
}

void OutputFile::pad_to(size_t alignment) {
  write(std::string((alignment - size_ % alignment) % alignment, '\0'));
}

void OutputFile::finish() {
  doing("write", path_, [&] {
    os::write_through(file_);
    // Windows renames no file that is open.
    require_written(std::fclose(std::exchange(file_, nullptr)) == 0, path_);
    fs::rename(os::path_of(partial_path_), os::path_of(path_));
  });
}

void refuse_failed_download(std::string_view bytes) {
  const std::string start = lower_case(bytes.substr(0, 256));
  const auto has = [&](const char* text) { return start.find(text) != std::string::npos; };
  if (bytes.empty()) {
    fail(TW_ERROR_FORMAT, "the file is empty");
  }
  if (has("version https://git-lfs")) {
    fail(TW_ERROR_FORMAT, "this is a Git LFS pointer; `git lfs pull` fetches the file itself");
  }
  if (has("<!doctype html") || has("<html")) {
    fail(TW_ERROR_FORMAT, "this is an HTML page; download the file itself, not a page about it");
  }
}

}  // namespace tw::model
