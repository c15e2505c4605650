// Reading a file through memory, and writing one so that no reader sees a part of it.
#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "core/error.h"

namespace tw::model {

class MappedFile {
 public:
  explicit MappedFile(const std::string& path);

  const std::string& path() const { return path_; }
  // They stay where they are when the object moves.
  std::string_view bytes() const { return {start_.get(), start_.get_deleter().size}; }

 private:
  struct Unmap {
    size_t size;
    void operator()(const char* start) const;
  };
  std::string path_;
  std::unique_ptr<const char, Unmap> start_;
};

// Written under another name beside `path`, and removed unless it is finished.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  void pad_to(size_t alignment);
  void finish();

 private:
  std::string path_;
  std::string partial_path_;
  std::FILE* file_ = nullptr;
  size_t size_ = 0;
};

// Names what often stands in a download's place: nothing, a Git LFS pointer or a web page.
void refuse_failed_download(std::string_view bytes);

// Runs `body`, and puts `path` before the message of any fault that it finds in the contents.
template <class Body>
auto reading(std::string_view path, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    if (error.status() != TW_ERROR_FORMAT) {
      throw;
    }
    fail(TW_ERROR_FORMAT, "{:?}: {}", path, error.what());
  }
}

}  // namespace tw::model
