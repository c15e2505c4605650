#include "select/tuned_picks.h"

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "core/split.h"
#include "core/whole_file.h"
#include "os/files.h"

namespace tw::select {
namespace {

constexpr std::string_view first_line = "tilewright-picks 1";  // the number is the format's version
constexpr double nearby = 1.5;
constexpr double far = std::numeric_limits<double>::infinity();

// The product of the ratios of their sizes.
double distance(const std::array<int64_t, 4>& one, const std::array<int64_t, 4>& other) {
  double product = 1;
  for (size_t axis = 0; axis < one.size(); ++axis) {
    const auto [less, more] = std::minmax(one[axis], other[axis]);
    const double ratio = static_cast<double>(more) / static_cast<double>(less);
    product *= ratio <= nearby ? ratio : far;
  }
  return product;
}

}  // namespace

void TunedPicks::add(std::string_view device, const MatmulKey& key, std::string_view kernel) {
  kernels_[{std::string(device), key.kind, key.sizes}] = kernel;
}

void TunedPicks::read(const std::filesystem::path& path) {
  const auto file = absolute(is_directory(path) ? path / file_name : path);
  const std::string contents = read_whole_file(file);
  const std::vector<std::string_view> lines = lines_of(contents);
  if (lines[0] != first_line) {
    fail(TW_ERROR_FORMAT, "{}:1: found {:?}; expected {:?}", os::text_of(file),
         lines[0].substr(0, 40), first_line);
  }
  for (size_t line = 1; line < lines.size(); ++line) {
    const std::vector<std::string_view> fields = words_of(lines[line], "\t");
    if (fields.empty()) {
      continue;
    }
    try {
      if (fields.size() != 3) {
        fail(TW_ERROR_FORMAT, "expected a device, a problem and a kernel, with tabs between them");
      }
      std::string kernel(fields[2]);
      if (const size_t edit = kernel.find(edit_marker); edit != std::string::npos) {
        kernel.insert(edit + edit_marker.size(), os::text_of(file.parent_path() / ""));
      }
      add(fields[0], MatmulKey::parse(fields[1]), kernel);
    } catch (const Error& error) {
      fail(TW_ERROR_FORMAT, "{}:{}: {}", os::text_of(file), line + 1, error.what());
    }
  }
}

std::string TunedPicks::text() const {
  std::string contents = fmt::format("{}\n", first_line);
  for (const auto& [place, kernel] : kernels_) {
    const auto& [device, kind, sizes] = place;
    contents += fmt::format("{}\t{}\t{}\n", device, MatmulKey{kind, sizes}.text(), kernel);
  }
  return contents;
}

std::optional<TunedPicks::Found> TunedPicks::find(std::string_view device,
                                                  const MatmulKey& key) const {
  const auto first_with = [&](double m) {
    const std::array<int64_t, 4> sizes = {static_cast<int64_t>(m)};
    return kernels_.lower_bound(std::tuple(device, std::string_view(key.kind), sizes));
  };
  const auto m = static_cast<double>(key.sizes[0]);
  const auto end = first_with(m * nearby + 1);
  std::optional<Found> found;
  double least = far;
  for (auto pick = first_with(m / nearby); pick != end; ++pick) {
    const double away = distance(std::get<2>(pick->first), key.sizes);
    const std::string_view kernel = pick->second;
    if (away < least) {
      least = away;
      found = {away == 1 ? kernel : kernel.substr(0, kernel.find(edit_marker)), away == 1};
    }
  }
  return found;
}

}  // namespace tw::select
