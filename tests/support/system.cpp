#include "support/system.h"

#ifdef _WIN32
#define NOMINMAX 1
#include <windows.h>
#else
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <random>

#include "common/arithmetic.h"
#include "os/files.h"
#include "os/memory.h"

namespace tw::test {
namespace {

std::string read_all(std::FILE* stream) {
  std::string text;
  for (int letter = std::fgetc(stream); letter != EOF; letter = std::fgetc(stream)) {
    text += static_cast<char>(letter);
  }
  return text;
}

}  // namespace

std::string scratch_path(const std::string& extension) {
  const std::string name = "tilewright-é模-" + std::to_string(std::random_device()()) + extension;
  return os::text_of(std::filesystem::temp_directory_path() / os::path_of(name));
}

#ifdef _WIN32

std::shared_ptr<std::byte> allocate_at_page_end(size_t bytes) {
  const size_t usable = round_up(bytes, os::page_bytes());
  void* start = VirtualAlloc(nullptr, usable + os::page_bytes(), MEM_RESERVE, PAGE_NOACCESS);
  if (usable > 0 && VirtualAlloc(start, usable, MEM_COMMIT, PAGE_READWRITE) == nullptr) {
    throw std::bad_alloc();
  }
  return {static_cast<std::byte*>(start) + usable - bytes,
          [start](std::byte* /*bytes*/) { VirtualFree(start, 0, MEM_RELEASE); }};
}

void* load_function(const char* library, const char* name) {
  const HMODULE loaded = LoadLibraryW(os::path_of(library).make_preferred().c_str());
  return loaded == nullptr ? nullptr : reinterpret_cast<void*>(GetProcAddress(loaded, name));
}

Outcome run_in_shell(const std::string& command) {
  // The shell takes off the first and the last quote.
  std::FILE* pipe = _wpopen(os::path_of('"' + command + '"').c_str(), L"rb");
  std::string output = read_all(pipe);
  return {_pclose(pipe), std::move(output)};
}

const char* const null_device = "NUL";

bool holds_in_a_forked_child(const std::function<bool()>& /*check*/) {
  return false;
}

const bool can_fork = false;
const bool is_emulated = false;

#else

std::shared_ptr<std::byte> allocate_at_page_end(size_t bytes) {
  const size_t usable = round_up(bytes, os::page_bytes());
  const size_t mapped = usable + os::page_bytes();
  void* start = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mprotect(start, usable, PROT_READ | PROT_WRITE) != 0) {
    throw std::bad_alloc();
  }
  return {static_cast<std::byte*>(start) + usable - bytes,
          [start, mapped](std::byte* /*bytes*/) { munmap(start, mapped); }};
}

void* load_function(const char* library, const char* name) {
  void* loaded = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  return loaded == nullptr ? nullptr : dlsym(loaded, name);
}

Outcome run_in_shell(const std::string& command) {
  FILE* pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor): our own text
  std::string output = read_all(pipe);
  const int status = pclose(pipe);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, std::move(output)};
}

const char* const null_device = "/dev/null";

bool holds_in_a_forked_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

const bool is_emulated = TW_IS_EMULATED != 0;

// qemu 7.2 aborts when a forked child starts a thread.
const bool can_fork = !is_emulated;

#endif

}  // namespace tw::test
