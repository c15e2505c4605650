// Usage: sim_scramble CODE_OBJECT
//
// Decodes random words, and loads damaged copies of a code object for gfx942. Each must be accepted
// or refused with a message. Prints how many went each way.
#include <algorithm>
#include <cstdio>
#include <fstream>
#include <random>
#include <sstream>

#include "isa/decoder.h"
#include "machine/code_object.h"

namespace tw::sim {
namespace {

using Counts = std::array<int, 2>;

bool stays_in_its_file(const Operand& operand) {
  const int room = operand.is_vector() ? reg::vector_room : reg::scalar_room;
  return !operand.is_register() || operand.index + operand.words <= room;
}

Counts decode_random_words(std::mt19937& random) {
  Counts counts = {};
  for (int round = 0; round < 200'000; ++round) {
    const Target& target = targets[round % targets.size()];
    CodeWords words = {};
    std::ranges::generate(words, std::ref(random));
    // Most encodings have the top two bits set.
    words[0] |= round % 2 == 0 ? 0xc0000000 : 0;
    const Decoded instruction = decode(target, round % 3 == 0 ? 64 : target.lanes, words);
    if (!std::ranges::all_of(instruction->reads, stays_in_its_file) ||
        !std::ranges::all_of(instruction->writes, stays_in_its_file)) {
      stop("{} has an operand past the last register", instruction->name);
    }
    ++counts[instruction->size == 0 ? 1 : 0];
  }
  return counts;
}

Counts load_damaged_copies(std::mt19937& random, const std::string& file) {
  Counts counts = {};
  for (int round = 0; round < 2000; ++round) {
    std::string copy = file;
    for (int change = 0; change < 20; ++change) {
      copy[random() % copy.size()] = static_cast<char>(random());
    }
    copy.resize(round % 10 == 0 ? random() % copy.size() : copy.size());
    try {
      const CodeObject loaded(copy, {});
      ++counts[0];
    } catch (const Stop&) {
      ++counts[1];
    }
  }
  return counts;
}

}  // namespace
}  // namespace tw::sim

int main(int argc, char** argv) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): the same cases on every run
  std::ostringstream file;
  file << std::ifstream(argv[argc - 1]).rdbuf();
  for (const auto [accepted, refused] :
       {tw::sim::decode_random_words(random), tw::sim::load_damaged_copies(random, file.str())}) {
    std::printf("%d %d\n", accepted, refused);
  }
}
