#pragma once

#include <cstdint>
#include <string>

namespace tw::sim {

// "FILE:LINE:COLUMN" for an address in an ELF file. Empty if it has no line table.
std::string source_line(const std::string& file, uint64_t address);

}  // namespace tw::sim
