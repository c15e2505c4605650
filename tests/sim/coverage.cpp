// Prints how much of each instruction set is simulated; with an argument, also what is not.
#include <cstdio>
#include <set>

#include "isa/decoder.h"

int main(int argc, char** /*argv*/) {
  using namespace tw::sim;  // NOLINT(google-build-using-namespace)
  for (const Target& target : targets) {
    std::set<std::string_view> all;
    std::set<std::string_view> missing;
    for (const Opcode& opcode : all_opcodes()) {
      if (opcode.numbers[static_cast<int>(target.chip)] >= 0 && opcode.encoding != Encoding::vopd) {
        all.insert(opcode.name);
        if (!is_simulated(target, opcode)) {
          missing.insert(opcode.name);
        }
      }
    }
    std::string text =
        formatted("{}: {} of {}\n", target.name, all.size() - missing.size(), all.size());
    for (const std::string_view name : argc > 1 ? missing : std::set<std::string_view>{}) {
      text += formatted("  {}\n", name);
    }
    std::fputs(text.c_str(), stdout);
  }
}
