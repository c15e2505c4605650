#include "model/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "core/text.h"

namespace tw::model {
namespace {

void require(bool succeeded, const char* action, std::string_view path) {
  if (!succeeded) {
    fail(TW_ERROR_FILE, "cannot {} {:?}: {}", action, path, std::generic_category().message(errno));
  }
}

void require_regular(const struct stat& status, const char* action, std::string_view path) {
  if (!S_ISREG(status.st_mode)) {
    fail(TW_ERROR_FILE, "cannot {} {:?}: it is {}", action, path,
         S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
}

struct Descriptor {
  int number;
  ~Descriptor() { close(number); }
};

}  // namespace

MappedFile::MappedFile(const std::string& path) : path_(path), start_(nullptr, {0}) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status = {};
  require(file.number >= 0 && fstat(file.number, &status) == 0, "read", path);
  require_regular(status, "read", path);
  if (const auto size = static_cast<size_t>(status.st_size); size > 0) {
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
    require(start != MAP_FAILED, "map", path);
    start_ = {static_cast<char*>(start), {size}};
  }
}

void MappedFile::Unmap::operator()(char* start) const {
  munmap(start, size);
}

OutputFile::OutputFile(const std::string& path)
    : path_(path), partial_path_(fmt::format("{}.partial-{:08x}", path, std::random_device()())) {
  if (struct stat status = {}; stat(path.c_str(), &status) == 0) {
    require_regular(status, "write", path);
  }
  file_ = std::fopen(partial_path_.c_str(), "wbxe");
  require(file_ != nullptr, "write", path);
}

OutputFile::~OutputFile() {
  std::fclose(file_);
  std::remove(partial_path_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  require(std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size(), "write", path_);
  size_ += bytes.size();
}

void OutputFile::pad_to(size_t alignment) {
  write(std::string((alignment - size_ % alignment) % alignment, '\0'));
}

void OutputFile::finish() {
  require(std::fflush(file_) == 0 && fsync(fileno(file_)) == 0, "write", path_);
  require(std::rename(partial_path_.c_str(), path_.c_str()) == 0, "write", path_);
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
