// A store in a shared folder. A list is a folder, and its records are files named 0, 1, 2...
//
// A record is written aside and then linked to the first free number. Linking is atomic, on NFS
// too, and holds no lock that a stalled process could keep.
#include <filesystem>

#include "core/error.h"
#include "core/whole_file.h"
#include "dist/meet/store.h"
#include "os/files.h"

namespace tw::dist {
namespace {

namespace fs = std::filesystem;

bool has_record(const fs::path& list, size_t index) {
  std::error_code error;
  const bool exists = fs::exists(list / std::to_string(index), error);
  if (error) {
    fail(TW_ERROR_FILE, "cannot read {:?}: {}", os::text_of(list), error.message());
  }
  return exists;
}

size_t length_of(const fs::path& list) {
  size_t step = 1;
  while (has_record(list, 2 * step - 1)) {
    step *= 2;
  }
  size_t length = 0;
  for (; step > 0; step /= 2) {
    length += has_record(list, length + step - 1) ? step : 0;
  }
  return length;
}

// A path that is cleared when it goes out of scope.
struct Aside {
  fs::path path;

  ~Aside() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
};

class FileStore final : public Store {
 public:
  explicit FileStore(const std::string& folder) : folder_(fs::absolute(os::path_of(folder))) {
    std::error_code error;
    fs::create_directories(folder_, error);
    check(error);
  }

  void append(const std::string& key, const std::string& record) override {
    const Aside draft = aside();
    write_whole_file(draft.path, record);
    const fs::path list = folder_ / key;
    for (;;) {
      std::error_code error;
      fs::create_directory(list, error);
      if (!error) {
        fs::create_hard_link(draft.path, list / std::to_string(length_of(list)), error);
      }
      const bool was_erased = error == std::errc::no_such_file_or_directory && exists(draft.path);
      if (error != std::errc::file_exists && !was_erased) {
        return check(error);
      }
      if (is_regular_file(list)) {
        return check(error);
      }
    }
  }

  Records read(const std::string& key, size_t first) override {
    const fs::path list = folder_ / key;
    Records records;
    for (size_t index = first; has_record(list, index); ++index) {
      try {
        records.push_back(read_whole_file(list / std::to_string(index)));
      } catch (const Error&) {
        if (has_record(list, index)) {
          throw;
        }
        break;  // It was erased meanwhile.
      }
    }
    return records;
  }

  void erase(const std::string& key) override {
    std::error_code missing;
    fs::rename(folder_ / key, aside().path, missing);
  }

 private:
  Aside aside() const { return {folder_ / fmt::format("aside.{:x}", unique_number())}; }

  void check(const std::error_code& error) const {
    if (error) {
      fail(TW_ERROR_FILE, "cannot write in {:?}: {}", os::text_of(folder_), error.message());
    }
  }

  fs::path folder_;
};

}  // namespace

std::unique_ptr<Store> open_file_store(const std::string& folder) {
  return std::make_unique<FileStore>(folder);
}

}  // namespace tw::dist
