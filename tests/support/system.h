// What the tests need of the operating system, beyond src/os.
#pragma once

#include <functional>
#include <memory>
#include <string>

namespace tw::test {

// A new name in the folder for temporary files. It holds letters that no one code page has.
std::string scratch_path(const std::string& extension);

// The bytes end where a page with no access begins.
std::shared_ptr<std::byte> allocate_at_page_end(size_t bytes);

// Null if there is none. The library stays loaded.
void* load_function(const char* library, const char* name);

struct Outcome {
  int status;  // -1 after a signal
  std::string output;
};
Outcome run_in_shell(const std::string& command);
extern const char* const null_device;

// False too if the child hangs.
bool holds_in_a_forked_child(const std::function<bool()>& check);
extern const bool can_fork;

#define TW_SKIP_WITHOUT_FORK() \
  if (!tw::test::can_fork)     \
  GTEST_SKIP() << "this system or emulator cannot fork"

// Whether each instruction is emulated. Under qemu, the kernels take hundreds of times as long.
// Wine does not count.
extern const bool is_emulated;

// For a case that differs from its neighbours only in size.
#define TW_SKIP_LARGE_CASE_IF_EMULATED() \
  if (tw::test::is_emulated)             \
  GTEST_SKIP() << "this case is here for its size, which takes an emulator too long"

}  // namespace tw::test
