#include "watch/report.h"

#include <cxxabi.h>

#include <set>

#include "base/failure.h"
#include "machine/work_group.h"
#include "watch/source_line.h"

namespace tw::sim {
namespace {

struct Reported {
  std::mutex mutex;
  std::set<std::tuple<std::string, uint64_t, std::string_view>> places;
};

Reported& reported() {
  static Reported& all = *new Reported;
  return all;
}

auto place_of(const Wave& wave, std::string_view kind, const Instruction* earlier) {
  const Dispatch& dispatch = wave.group->dispatch;
  const Instruction* at_fault = earlier == nullptr ? wave.current : earlier;
  return std::tuple(dispatch.name, at_fault->address - dispatch.code.base(), kind);
}

std::string place_in_code(const CodeObject& code, const Instruction& instruction,
                          std::string_view title) {
  const uint64_t address = instruction.address - code.base();
  const std::string text =
      formatted("\n  {:<13}{:#x}: {}", title, address, instruction_text(instruction));
  const std::string line = source_line(code.file(), address);
  return line.empty() ? text : text + "\n  source       " + line;
}

std::string whereabouts(const Wave& wave, int lane, const Instruction* earlier = nullptr) {
  const WorkGroup& group = *wave.group;
  if (lane == first_active_lane) {
    lane = std::countr_zero(wave.exec()) % max_lanes;
  }
  const auto [x, y, z] = group.work_item(wave, lane);
  std::string text = formatted(
      "\n  kernel       {}\n  work-item    ({}, {}, {}) of work-group ({}, {}, {}), in wave {}",
      demangled(group.dispatch.name), x, y, z, group.id[0], group.id[1], group.id[2], wave.index);
  if (earlier != nullptr) {
    text += place_in_code(group.dispatch.code, *earlier, "instruction");
  }
  if (wave.current != earlier) {
    text += place_in_code(group.dispatch.code, *wave.current,
                          earlier == nullptr ? "instruction" : "used by");
  }
  return text;
}

}  // namespace

bool is_new_report(const Wave& wave, std::string_view kind, const Instruction* earlier) {
  const std::scoped_lock lock(reported().mutex);
  return !reported().places.contains(place_of(wave, kind, earlier));
}

void report(const Wave& wave, std::string_view kind, const std::string& detail, int lane,
            const Instruction* earlier) {
  const std::scoped_lock lock(reported().mutex);
  if (reported().places.insert(place_of(wave, kind, earlier)).second) {
    record_failure(formatted("{}: {}{}", kind, detail, whereabouts(wave, lane, earlier)));
  }
}

void stop_kernel(const Wave& wave, const std::string& reason, int lane) {
  reported().mutex.lock();
  end_process(reason + whereabouts(wave, lane));
}

std::string operand_text(const Operand& operand) {
  int index = operand.index;
  char file = operand.is_vector() ? 'v' : 's';
  if (operand.bank == Bank::constant) {
    return formatted("{:#x}", operand.value);
  }
  if (!operand.is_register()) {
    return std::array{
        "", "null", "", "scc", "vccz", "execz", "mode"}[static_cast<int>(operand.bank)];
  }
  if (!operand.is_vector()) {
    for (const auto& [number, name] :
         {std::pair{reg::vcc, "vcc"}, {reg::m0, "m0"}, {reg::exec, "exec"}}) {
      if (index == number) {
        return name;
      }
    }
  } else if (index >= reg::accumulators) {
    index -= reg::accumulators;
    file = 'a';
  }
  return operand.words == 1 ? formatted("{}{}", file, index)
                            : formatted("{}[{}:{}]", file, index, index + operand.words - 1);
}

std::string instruction_text(const Instruction& instruction) {
  std::string text(instruction.name);
  const char* separator = " ";
  for (const std::vector<Operand>* operands : {&instruction.writes, &instruction.reads}) {
    for (const Operand& operand : *operands) {
      text += separator + operand_text(operand);
      separator = ", ";
    }
    separator = instruction.writes.empty() ? " " : " <- ";
  }
  return text;
}

std::string demangled(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> text(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      std::free);
  return text ? text.get() : name;
}

}  // namespace tw::sim
