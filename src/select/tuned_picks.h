// The store of tuned picks: for a device and a matmul, the name of the kernel that won.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <tuple>

#include "select/matmul_key.h"

namespace tw::select {

// Ends the name of a GPU kernel whose binary is not the library's own, and comes before its path.
inline constexpr std::string_view edit_marker = " edit=";

class TunedPicks {
 public:
  static constexpr std::string_view file_name = "picks.txt";

  struct Found {
    std::string_view kernel;
    bool is_exact;  // else it was tuned for other sizes, and has no edit
  };

  // `device` is a model's name, as tw_device_info has it. A later pick replaces an earlier one.
  void add(std::string_view device, const MatmulKey& key, std::string_view kernel);

  // Adds those of a file, or of a folder that the tuner wrote.
  void read(const std::filesystem::path& path);

  // The contents of such a file.
  [[nodiscard]] std::string text() const;

  // The nearest pick of the same kind, with each size within a factor of 1.5.
  [[nodiscard]] std::optional<Found> find(std::string_view device, const MatmulKey& key) const;

 private:
  using Place = std::tuple<std::string, std::string, std::array<int64_t, 4>>;
  std::map<Place, std::string, std::less<>> kernels_;
};

}  // namespace tw::select
