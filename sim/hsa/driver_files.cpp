// rocminfo, which build scripts run to find the target, asks the runtime nothing until it has seen
// two of the kernel driver's files. These stand in front of the C library's calls to show it those.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <cstdarg>
#include <cstdio>
#include <string_view>

namespace {

bool is_path(const char* path, std::string_view wanted) {
  return path != nullptr && path == wanted;
}

}  // namespace

// Their own names would clash with the declarations in the C library's headers.
extern "C" {
[[gnu::visibility("default")]] FILE* open_stream(const char* path, const char* mode) asm("fopen");
[[gnu::visibility("default"), gnu::alias("fopen")]] FILE* open_large_stream(
    const char* path, const char* mode) asm("fopen64");
[[gnu::visibility("default")]] int open_file(const char* path, int flags, ...) asm("open");
}

FILE* open_stream(const char* path, const char* mode) {
  static const auto next = reinterpret_cast<decltype(&open_stream)>(dlsym(RTLD_NEXT, "fopen64"));
  if (!is_path(path, "/sys/module/amdgpu/initstate")) {
    return next(path, mode);
  }
  FILE* file = fdopen(memfd_create("initstate", MFD_CLOEXEC), "w+");
  if (file != nullptr) {
    std::fputs("live\n", file);
    std::fseek(file, 0, SEEK_SET);
  }
  return file;
}

// An allocator may open files as it starts, so this must not call dlsym, which allocates.
int open_file(const char* path, int flags, ...) {  // NOLINT(modernize-avoid-variadic-functions)
  std::va_list rest;
  va_start(rest, flags);
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return openat(AT_FDCWD, is_path(path, "/dev/kfd") ? "/dev/null" : path, flags, mode);
}
