// What Linux and macOS do alike.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <system_error>

#include "os/files.h"
#include "os/machine.h"
#include "os/memory.h"
#include "os/process.h"

namespace tw::os {
namespace {

void require(bool has_worked) {
  if (!has_worked) {
    throw std::system_error(errno, std::generic_category());
  }
}

struct Descriptor {
  int number;
  ~Descriptor() { close(number); }
};

std::optional<int> number_of(Advice advice) {
  switch (advice) {
#ifdef MADV_HUGEPAGE
    case Advice::huge_pages:
      return MADV_HUGEPAGE;
    case Advice::small_pages:
      return MADV_NOHUGEPAGE;
#endif
    case Advice::load:
#ifdef MADV_POPULATE_READ
      return MADV_POPULATE_READ;
#else
      return MADV_WILLNEED;
#endif
    case Advice::unload:
    case Advice::discard:
      return MADV_DONTNEED;
    default:
      return std::nullopt;
  }
}

}  // namespace

void* allocate_aligned(size_t alignment, size_t bytes) {
  void* block = nullptr;
  return posix_memalign(&block, alignment, bytes) == 0 ? block : nullptr;
}

void free_aligned(void* block) {
  std::free(block);
}

size_t page_bytes() {
  return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

void advise(const void* start, size_t bytes, Advice advice) {
  const size_t page = page_bytes();
  const auto first = reinterpret_cast<uintptr_t>(start);
  const bool keeps_edges = advice == Advice::discard;
  const uintptr_t begin = (keeps_edges ? first + page - 1 : first) / page * page;
  const uintptr_t end = keeps_edges ? (first + bytes) / page * page : first + bytes;
  if (const std::optional number = number_of(advice); number && begin < end) {
    madvise(reinterpret_cast<void*>(begin), end - begin, *number);
  }
}

uint64_t memory_bytes() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * page_bytes();
}

std::filesystem::path path_of(std::string_view text) {
  return text;
}

std::string text_of(const std::filesystem::path& path) {
  return path.native();
}

const char path_list_separator = ':';

std::string_view map_file(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status = {};
  require(file.number >= 0 && fstat(file.number, &status) == 0);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) {
    return {};
  }
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  require(start != MAP_FAILED);
  return {static_cast<const char*>(start), size};
}

void unmap_file(std::string_view bytes) {
  munmap(const_cast<char*>(bytes.data()), bytes.size());
}

std::FILE* create_file(const std::filesystem::path& path) {
  std::FILE* file = std::fopen(path.c_str(), "wbxe");
  require(file != nullptr);
  return file;
}

void write_through(std::FILE* file) {
  require(std::fflush(file) == 0 && fsync(fileno(file)) == 0);
}

std::vector<std::string> start_program(int argc, char** argv) {
  return {argv + (argc > 0 ? 1 : 0), argv + argc};
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void set_environment(const char* name, const std::string& value) {
  require(setenv(name, value.c_str(), 1) == 0);
}

bool is_terminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0;
}

std::vector<int> stop_signals() {
  return {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
}

void become(const std::vector<std::string>& command) {
  std::vector<char*> words(command.size() + 1);
  for (size_t index = 0; index < command.size(); ++index) {
    words[index] = const_cast<char*>(command[index].c_str());
  }
  execvp(words[0], words.data());
  throw std::system_error(errno, std::generic_category());
}

bool on_fork(void (*handler)()) {
  return pthread_atfork(nullptr, nullptr, handler) == 0;
}

}  // namespace tw::os
