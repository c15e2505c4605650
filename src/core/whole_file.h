// Small files, read and written in one piece.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tw {

// Fails if it cannot be read, or has more than `most_bytes`. It may be a pipe.
std::string read_whole_file(const std::filesystem::path& path, size_t most_bytes = 1U << 30);

// A reader sees the old contents or the new, even if this process is killed. One writer at a time.
void write_whole_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace tw
