#include "dist/diloco/state_file.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "model/files.h"

namespace tw::dist {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<char, 8> magic = {'T', 'W', 'D', 'I', 'L', 'O', 'C', 'O'};
constexpr uint32_t version = 1;
constexpr int64_t max_steps = int64_t{1} << 60;

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  int32_t outer_optimizer;
  int64_t rounds;
  int64_t shared_steps;
  int64_t local_steps;
  uint64_t layout_bytes;
  uint64_t residual_count;
};

template <class T>
std::string_view bytes_of(const T* first, size_t count) {
  return {reinterpret_cast<const char*>(first), count * sizeof(T)};
}

std::string_view take(std::string_view& bytes, size_t count) {
  if (count > bytes.size()) {
    fail(TW_ERROR_FORMAT, "the file is cut short");
  }
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

Floats take_floats(std::string_view& bytes, size_t count) {
  const std::string_view taken = take(bytes, count * sizeof(float));
  Floats values(count);
  std::ranges::copy(taken, reinterpret_cast<char*>(values.data()));
  return values;
}

Header take_header(std::string_view& bytes) {
  if (!bytes.starts_with(bytes_of(magic.data(), magic.size()))) {
    model::refuse_failed_download(bytes);
    fail(TW_ERROR_FORMAT, "this is not a DiLoCo state");
  }
  Header header = {};
  std::memcpy(&header, take(bytes, sizeof(header)).data(), sizeof(header));
  if (header.version != version) {
    fail(TW_ERROR_FORMAT, "its version is {}; this library reads {}", header.version, version);
  }
  for (const int64_t count : {header.rounds, header.shared_steps, header.local_steps}) {
    if (count < 0 || count > max_steps) {
      fail(TW_ERROR_FORMAT, "it counts {} steps or rounds; expected 0 to 2^60", count);
    }
  }
  return header;
}

void require_checksum(std::string_view file, std::string_view last_bytes) {
  const uint64_t hash = XXH3_64bits(file.data(), file.size() - last_bytes.size());
  if (last_bytes != bytes_of(&hash, 1)) {
    fail(TW_ERROR_FORMAT, "the file is damaged or cut short: its checksum is wrong");
  }
}

void require_layout(std::string_view saved, std::string_view own) {
  if (saved == own) {
    return;
  }
  saved = saved.substr(0, own.size() + 256);  // the message quotes a line, which might be huge
  const std::string_view same(saved.begin(), std::ranges::mismatch(saved, own).in1);
  const auto line_of = [start = same.rfind('\n') + 1](std::string_view text) {
    return text.substr(start, text.find('\n', start) - start);
  };
  fail(TW_ERROR_FORMAT, "it has the parameter {:?} where this worker has {:?}, or is damaged",
       line_of(saved), line_of(own));
}

}  // namespace

void save_state(const std::string& path, const StateKind& kind, const SharedState& shared,
                const LocalState& local) {
  const Header header = {magic,        version,     kind.outer_optimizer, shared.rounds,
                         shared.steps, local.steps, kind.layout.size(),   local.residual.size()};
  model::OutputFile file(path);
  XXH3_state_t hasher;
  XXH3_64bits_reset(&hasher);
  for (const std::string_view part : {bytes_of(&header, 1), std::string_view(kind.layout),
                                      bytes_of(shared.values.data(), shared.values.size()),
                                      bytes_of(local.weights.data(), local.weights.size()),
                                      bytes_of(local.residual.data(), local.residual.size())}) {
    if (!part.empty()) {
      XXH3_64bits_update(&hasher, part.data(), part.size());
      file.write(part);
    }
  }
  const uint64_t hash = XXH3_64bits_digest(&hasher);
  file.write(bytes_of(&hash, 1));
  file.finish();
}

std::pair<SharedState, LocalState> load_state(const std::string& path, const StateKind& kind) {
  const model::MappedFile file(path);
  return model::reading(path, [&] {
    std::string_view bytes = file.bytes();
    const Header header = take_header(bytes);
    require_layout(take(bytes, header.layout_bytes), kind.layout);
    if (header.outer_optimizer != kind.outer_optimizer) {
      constexpr std::array names = {"Nesterov", "SGD", "Adam"};
      fail(TW_ERROR_FORMAT,
           "it was saved with another outer optimiser than this worker's {}, or is damaged",
           names.at(kind.outer_optimizer));
    }
    SharedState shared = {header.rounds, header.shared_steps,
                          take_floats(bytes, kind.shared_values)};
    LocalState local = {header.local_steps, take_floats(bytes, kind.weights),
                        take_floats(bytes, header.residual_count == 0 ? 0 : kind.weights)};
    // Last, so that a huge file for another model is refused unread.
    require_checksum(file.bytes(), bytes);
    return std::pair(std::move(shared), std::move(local));
  });
}

}  // namespace tw::dist
