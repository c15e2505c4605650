// An AMDGPU ELF file, loaded and relocated.
#pragma once

#include <elf.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "machine/program.h"

namespace tw::sim {

// What the symbol KERNEL.kd points at.
struct KernelDescriptor {
  uint32_t shared_bytes;
  uint32_t private_bytes;
  uint32_t argument_bytes;
  uint32_t reserved;
  int64_t entry_offset;
  uint32_t more_reserved[5];
  uint32_t resources_3;
  uint32_t resources_1;
  uint32_t resources_2;
  uint16_t properties;
  uint16_t preload;
  uint32_t last_reserved;

  // It recurses or calls through pointers, so the runtime chooses the size of its stack.
  [[nodiscard]] bool has_dynamic_stack() const { return (properties >> 11 & 1) != 0; }
};
static_assert(sizeof(KernelDescriptor) == 64);

struct Symbol {
  std::string name;
  uint64_t address;
  uint64_t bytes;

  [[nodiscard]] bool is_kernel() const { return name.ends_with(".kd"); }
};

class CodeObject {
 public:
  using Externals = std::map<std::string, uint64_t>;

  // Throws Stop if the file is damaged or for another GPU.
  CodeObject(std::string_view file, const Externals& externals);

  [[nodiscard]] const std::vector<Symbol>& symbols() const { return symbols_; }
  [[nodiscard]] uint64_t base() const { return reinterpret_cast<uint64_t>(image_.get()); }
  [[nodiscard]] const std::string& file() const { return file_; }

  Program& program(int lanes) { return lanes == 32 ? *programs_[0] : *programs_[1]; }

 private:
  void count_read(uint64_t bytes);
  template <class T>
  std::vector<T> read(uint64_t offset, uint64_t count, const char* what);

  void load_segments(const Elf64_Ehdr& header);
  std::vector<uint64_t> read_symbols(const Elf64_Shdr& table, const Elf64_Shdr& names,
                                     const Externals& externals);
  void relocate(const Elf64_Shdr& table, const std::vector<uint64_t>& addresses);

  std::string file_;
  uint64_t bytes_read_ = 0;
  std::shared_ptr<char> image_;
  uint64_t image_bytes_ = 0;
  std::vector<Symbol> symbols_;
  std::unique_ptr<Program> programs_[2];
};

}  // namespace tw::sim
