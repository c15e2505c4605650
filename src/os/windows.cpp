// All of it on Windows.
#include <windows.h>

#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <shellapi.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <memory>
#include <system_error>

#include "os/files.h"
#include "os/machine.h"
#include "os/memory.h"
#include "os/process.h"

namespace tw::os {
namespace {

// After a call of Windows, and after one of the C library.
void require(bool has_worked) {
  if (!has_worked) {
    throw std::system_error(static_cast<int>(GetLastError()), std::system_category());
  }
}

void require_of_c(bool has_worked) {
  if (!has_worked) {
    throw std::system_error(errno, std::generic_category());
  }
}

struct Handle {
  HANDLE value;
  ~Handle() { CloseHandle(value); }
};

std::wstring to_utf16(std::string_view text) {
  const auto size = static_cast<int>(text.size());
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string to_utf8(std::wstring_view wide) {
  const auto size = static_cast<int>(wide.size());
  std::string text(3 * wide.size(), '\0');
  text.resize(
      WideCharToMultiByte(CP_UTF8, 0, wide.data(), size, text.data(), 3 * size, nullptr, nullptr));
  return text;
}

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status = {};
  status.dwLength = sizeof(status);
  GlobalMemoryStatusEx(&status);
  return status;
}

// A program gets one line, and cuts it up itself. Backslashes are escapes only before a quote.
std::string in_quotes(std::string_view word) {
  std::string text = "\"";
  size_t backslashes = 0;
  for (const char letter : word) {
    text.append(letter == '"' ? backslashes + 1 : 0, '\\');
    text += letter;
    backslashes = letter == '\\' ? backslashes + 1 : 0;
  }
  return text.append(backslashes, '\\') + '"';
}

}  // namespace

void* allocate_aligned(size_t alignment, size_t bytes) {
  // Wine's adds the alignment to the size with no check.
  return bytes <= SIZE_MAX / 2 ? _aligned_malloc(bytes, alignment) : nullptr;
}

void free_aligned(void* block) {
  _aligned_free(block);
}

size_t page_bytes() {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwPageSize;
}

// Huge pages need a privilege here.
void advise(const void* start, size_t bytes, Advice advice) {
  if (advice == Advice::unload || advice == Advice::discard) {
    // Unlocking pages that are not locked takes them out of the working set.
    VirtualUnlock(const_cast<void*>(start), bytes);
  }
}

std::string processor_name() {
  std::array<wchar_t, 256> name = {};
  DWORD bytes = sizeof(name);
  RegGetValueW(HKEY_LOCAL_MACHINE, L"HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0",
               L"ProcessorNameString", RRF_RT_REG_SZ, nullptr, name.data(), &bytes);
  const std::string text = to_utf8(name.data());
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

uint64_t cache_bytes() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(
      bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  GetLogicalProcessorInformation(parts.data(), &bytes);
  uint64_t largest = 0;
  for (const auto& part : parts) {
    if (part.Relationship == RelationCache) {
      largest = std::max<uint64_t>(largest, part.Cache.Size);
    }
  }
  return largest;
}

uint64_t memory_bytes() {
  return memory_status().ullTotalPhys;
}

uint64_t available_memory() {
  return memory_status().ullAvailPhys;
}

ArmFeatures arm_features() {
  return {.dotprod = IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE) != 0};
}

std::filesystem::path path_of(std::string_view text) {
  return to_utf16(text);
}

std::string text_of(const std::filesystem::path& path) {
  return to_utf8(path.native());
}

const char path_list_separator = ';';

std::string_view map_file(const std::filesystem::path& path) {
  const Handle file{CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE,
                                nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr)};
  LARGE_INTEGER size = {};
  require(file.value != INVALID_HANDLE_VALUE && GetFileSizeEx(file.value, &size) != 0);
  if (size.QuadPart == 0) {
    return {};
  }
  const Handle mapping{CreateFileMappingW(file.value, nullptr, PAGE_READONLY, 0, 0, nullptr)};
  require(mapping.value != nullptr);
  const void* start = MapViewOfFile(mapping.value, FILE_MAP_READ, 0, 0, 0);
  require(start != nullptr);
  return {static_cast<const char*>(start), static_cast<size_t>(size.QuadPart)};
}

void unmap_file(std::string_view bytes) {
  UnmapViewOfFile(bytes.data());
}

std::FILE* create_file(const std::filesystem::path& path) {
  const int number = _wopen(path.c_str(), _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY | _O_NOINHERIT,
                            _S_IREAD | _S_IWRITE);
  require_of_c(number >= 0);
  std::FILE* file = _fdopen(number, "wb");
  require_of_c(file != nullptr);
  return file;
}

void write_through(std::FILE* file) {
  require_of_c(std::fflush(file) == 0 && _commit(_fileno(file)) == 0);
}

std::vector<std::string> start_program(int /*argc*/, char** /*argv*/) {
  for (std::FILE* stream : {stdout, stderr}) {
    _setmode(_fileno(stream), _O_BINARY);
  }
  // At a console, only text mode lets Ctrl-Z end the input.
  if (_isatty(_fileno(stdin)) == 0) {
    _setmode(_fileno(stdin), _O_BINARY);
  }
  // The console outlives us, and keeps its code page.
  static const UINT earlier_page = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  std::atexit([] {
    std::fflush(nullptr);
    SetConsoleOutputCP(earlier_page);
  });

  int count = 0;
  wchar_t** words = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> arguments;
  for (int index = 1; index < count; ++index) {
    arguments.push_back(to_utf8(words[index]));
  }
  LocalFree(static_cast<void*>(words));
  return arguments;
}

std::filesystem::path program_path() {
  constexpr DWORD longest = 32768;
  std::wstring path(longest, L'\0');
  path.resize(GetModuleFileNameW(nullptr, path.data(), longest));
  return path;
}

std::string environment(const char* name) {
  const wchar_t* value = _wgetenv(to_utf16(name).c_str());
  return value != nullptr ? to_utf8(value) : "";
}

void set_environment(const char* name, const std::string& value) {
  require_of_c(_wputenv_s(to_utf16(name).c_str(), to_utf16(value).c_str()) == 0);
}

bool is_terminal(std::FILE* stream) {
  return _isatty(_fileno(stream)) != 0;
}

std::vector<int> stop_signals() {
  return {SIGINT, SIGTERM, SIGBREAK};
}

// No program can take another's place here, so this one waits and passes the status on.
void become(const std::vector<std::string>& command) {
  std::wstring line;
  for (const std::string& word : command) {
    line += to_utf16(in_quotes(word) + ' ');
  }
  STARTUPINFOW startup = {};
  startup.cb = sizeof(startup);
  PROCESS_INFORMATION child = {};
  require(CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE, 0, nullptr, nullptr,
                         &startup, &child) != 0);
  SetConsoleCtrlHandler(nullptr, TRUE);  // Ctrl-C is the child's to handle
  WaitForSingleObject(child.hProcess, INFINITE);
  DWORD status = EXIT_FAILURE;
  GetExitCodeProcess(child.hProcess, &status);
  std::exit(static_cast<int>(status));
}

bool on_fork(void (* /*handler*/)()) {
  return true;
}

bool was_forked() {
  return false;
}

}  // namespace tw::os
