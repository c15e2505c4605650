#include "machine/code_object.h"

#include <algorithm>
#include <cstring>

#include "base/failure.h"
#include "base/settings.h"
#include "machine/memory.h"

namespace tw::sim {
namespace {

constexpr uint16_t amdgpu_machine = 224;
constexpr uint64_t largest_image = uint64_t{1} << 40;
// Tables and names may overlap, so a file's size alone does not bound the time to read them.
constexpr uint64_t most_readings = 8;

enum Relocation : uint32_t { none = 0, low_half = 1, high_half = 2, absolute = 3, relative = 13 };

bool fits(uint64_t offset, uint64_t bytes, uint64_t room) {
  return offset <= room && bytes <= room - offset;
}

}  // namespace

void CodeObject::count_read(uint64_t bytes) {
  bytes_read_ += bytes;
  if (bytes_read_ > most_readings * file_.size()) {
    stop("its segments, tables and names add up to over {} times its size", most_readings);
  }
}

template <class T>
std::vector<T> CodeObject::read(uint64_t offset, uint64_t count, const char* what) {
  if (!fits(offset, count * sizeof(T), file_.size())) {
    stop("its {} at {:#x} would end past its {} bytes", what, offset, file_.size());
  }
  count_read(count * sizeof(T));
  std::vector<T> items(count);
  std::copy_n(file_.data() + offset, count * sizeof(T), reinterpret_cast<char*>(items.data()));
  return items;
}

CodeObject::CodeObject(std::string_view file, const Externals& externals) : file_(file) {
  const Target& target = settings().known_as;
  const Elf64_Ehdr header = read<Elf64_Ehdr>(0, 1, "header")[0];
  if (!file.starts_with(ELFMAG) || header.e_machine != amdgpu_machine || header.e_type != ET_DYN) {
    stop("it is not a linked AMDGPU ELF file");
  }
  if (std::ranges::count(target.elf_machines, header.e_flags & 0xff) == 0) {
    stop("it is for the GPU with ELF number {:#x}; expected {}", header.e_flags & 0xff,
         target.name);
  }
  load_segments(header);
  const auto sections = read<Elf64_Shdr>(header.e_shoff, header.e_shnum, "section headers");
  const auto table = std::ranges::find(sections, SHT_DYNSYM, &Elf64_Shdr::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size()) {
    stop("it has no symbol table");
  }
  const std::vector<uint64_t> addresses = read_symbols(*table, sections[table->sh_link], externals);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type == SHT_RELA && (section.sh_flags & SHF_ALLOC) != 0) {
      relocate(section, addresses);
    }
  }
  for (const int index : {0, 1}) {
    programs_[index] =
        std::make_unique<Program>(std::span(image_.get(), image_bytes_), 32 << index);
  }
  // Only reports need the file again, for its line table.
  if (file.find(".debug_line") == std::string_view::npos) {
    std::string().swap(file_);
  }
}

void CodeObject::load_segments(const Elf64_Ehdr& header) {
  auto segments = read<Elf64_Phdr>(header.e_phoff, header.e_phnum, "program headers");
  std::erase_if(segments, [](const Elf64_Phdr& segment) { return segment.p_type != PT_LOAD; });
  for (const Elf64_Phdr& segment : segments) {
    if (!fits(segment.p_offset, segment.p_filesz, file_.size()) ||
        !fits(segment.p_vaddr, segment.p_memsz, largest_image) ||
        segment.p_filesz > segment.p_memsz) {
      stop("its segment for address {:#x} does not fit", segment.p_vaddr);
    }
    count_read(segment.p_filesz);
    image_bytes_ = std::max(image_bytes_, segment.p_vaddr + segment.p_memsz);
  }
  image_.reset(static_cast<char*>(memory::allocate({.bytes = image_bytes_, .code = this})),
               memory::release);
  if (!image_) {
    stop("there is no memory for its {} bytes", image_bytes_);
  }
  for (const Elf64_Phdr& segment : segments) {
    std::memcpy(image_.get() + segment.p_vaddr, &file_[segment.p_offset], segment.p_filesz);
  }
}

// Gives the address of every entry of the table, and keeps the variables and kernels.
std::vector<uint64_t> CodeObject::read_symbols(const Elf64_Shdr& table, const Elf64_Shdr& names,
                                               const Externals& externals) {
  std::vector<char> text = read<char>(names.sh_offset, names.sh_size, "symbol names");
  text.push_back('\0');
  std::vector<uint64_t> addresses;
  for (const Elf64_Sym& entry :
       read<Elf64_Sym>(table.sh_offset, table.sh_size / sizeof(Elf64_Sym), "symbols")) {
    const Symbol symbol = {&text[std::min<size_t>(entry.st_name, text.size() - 1)],
                           base() + entry.st_value, entry.st_size};
    count_read(symbol.name.size());
    if (entry.st_shndx == SHN_UNDEF) {
      const auto external = externals.find(symbol.name);
      addresses.push_back(external == externals.end() ? 0 : external->second);
      continue;
    }
    addresses.push_back(symbol.address);
    if (ELF64_ST_TYPE(entry.st_info) == STT_OBJECT && entry.st_shndx != SHN_ABS) {
      if (!fits(entry.st_value, symbol.is_kernel() ? sizeof(KernelDescriptor) : symbol.bytes,
                image_bytes_)) {
        stop("its symbol {} at {:#x} lies outside it", symbol.name, entry.st_value);
      }
      symbols_.push_back(symbol);
    }
  }
  return addresses;
}

void CodeObject::relocate(const Elf64_Shdr& table, const std::vector<uint64_t>& addresses) {
  for (const Elf64_Rela& entry :
       read<Elf64_Rela>(table.sh_offset, table.sh_size / sizeof(Elf64_Rela), "relocations")) {
    const uint32_t kind = ELF64_R_TYPE(entry.r_info);
    const size_t bytes = kind == low_half || kind == high_half ? 4 : 8;
    if (kind == none) {
      continue;
    }
    if ((kind > absolute && kind != relative) || ELF64_R_SYM(entry.r_info) >= addresses.size() ||
        !fits(entry.r_offset, bytes, image_bytes_)) {
      stop("its relocation of type {} at {:#x} is not valid", kind, entry.r_offset);
    }
    uint64_t value =
        (kind == relative ? base() : addresses[ELF64_R_SYM(entry.r_info)]) + entry.r_addend;
    value >>= kind == high_half ? 32 : 0;
    std::memcpy(image_.get() + entry.r_offset, &value, bytes);
  }
}

}  // namespace tw::sim
