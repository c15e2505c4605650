// Files and their names. A failure throws std::system_error.
#pragma once

#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>

namespace tw::os {

// A name in a string is UTF-8 on Windows, whose own conversions would take it for the local code
// page. Elsewhere it is any bytes.
std::filesystem::path path_of(std::string_view text);
std::string text_of(const std::filesystem::path& path);

// Between the paths of a list such as PATH.
extern const char path_list_separator;

// A regular file's bytes, until they are unmapped. An empty file has no address.
std::string_view map_file(const std::filesystem::path& path);
void unmap_file(std::string_view bytes);

// Opens a file that must not exist yet, for writing bytes. Child processes do not inherit it.
std::FILE* create_file(const std::filesystem::path& path);

// Returns when all that was written is on the disk.
void write_through(std::FILE* file);

}  // namespace tw::os
