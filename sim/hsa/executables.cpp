// Loading code objects, and their symbols.
#include <array>
#include <list>

#include "base/failure.h"
#include "base/numbers.h"
#include "hsa/hsa.h"
#include "machine/code_object.h"

namespace tw::sim::hsa {
namespace {

using Reader = std::string_view;

Status kernel_info(const Symbol& symbol, uint32_t attribute, void* to) {
  const auto& descriptor = *reinterpret_cast<const KernelDescriptor*>(symbol.address);
  switch (attribute) {
    case 11:
      return answer<uint32_t>(to, descriptor.argument_bytes);
    case 12:  // the arguments' alignment
      return answer<uint32_t>(to, 16);
    case 13:
      return answer<uint32_t>(to, descriptor.shared_bytes);
    case 14:
      return answer<uint32_t>(to, descriptor.private_bytes);
    case 15:  // its stack has no known limit
      return answer<bool>(to, has_bit(descriptor.properties, 11));
    default:
      return Status::invalid_argument;
  }
}

Status query_host_address(const void* device_address, const void** host_address) {
  *host_address = device_address;
  return Status::success;
}

Status refuse() {
  return Status::error;
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): the exported functions take it
struct Executable {
  CodeObject::Externals externals;
  std::list<CodeObject> code_objects;
  std::map<std::string_view, const Symbol*> symbols;
};

TW_HSA Status hsa_code_object_reader_create_from_memory(const char* file, size_t bytes,
                                                        Reader** reader) {
  *reader = new Reader(file, bytes);
  return Status::success;
}

TW_HSA Status hsa_code_object_reader_destroy(Reader* reader) {
  delete reader;
  return Status::success;
}

TW_HSA Status hsa_executable_create_alt(uint32_t /*profile*/, uint32_t /*rounding*/,
                                        const char* /*options*/, Executable** executable) {
  *executable = new Executable;
  return Status::success;
}

TW_HSA Status hsa_executable_destroy(Executable* executable) {
  delete executable;
  return Status::success;
}

TW_HSA Status hsa_executable_agent_global_variable_define(Executable* executable, Agent /*agent*/,
                                                          const char* name, uint64_t address) {
  executable->externals[name] = address;
  return Status::success;
}

TW_HSA Status hsa_executable_load_agent_code_object(Executable* executable, Agent /*agent*/,
                                                    Reader* reader, const char* /*options*/,
                                                    CodeObject** loaded) {
  try {
    CodeObject& code = executable->code_objects.emplace_back(*reader, executable->externals);
    for (const Symbol& symbol : code.symbols()) {
      executable->symbols[symbol.name] = &symbol;
    }
    if (loaded != nullptr) {
      *loaded = &code;
    }
  } catch (const Stop& reason) {
    end_process(formatted("a code object cannot be loaded: {}", reason.what()));
  }
  return Status::success;
}

TW_HSA Status hsa_executable_get_symbol_by_name(Executable* executable, const char* name,
                                                const Agent* /*agent*/, const Symbol** symbol) {
  const auto found = executable->symbols.find(name);
  if (found == executable->symbols.end()) {
    return Status::invalid_symbol_name;
  }
  *symbol = found->second;
  return Status::success;
}

TW_HSA Status hsa_executable_iterate_symbols(Executable* executable,
                                             Status (*visit)(Executable*, const Symbol*, void*),
                                             void* user) {
  for (const auto& [name, symbol] : executable->symbols) {
    if (const Status status = visit(executable, symbol, user); status != Status::success) {
      return status;
    }
  }
  return Status::success;
}

TW_HSA Status hsa_executable_symbol_get_info(const Symbol* symbol, uint32_t attribute, void* to) {
  switch (attribute) {
    case 0:  // kind
      return answer<uint32_t>(to, symbol->is_kernel() ? 1 : 0);
    case 1:
      return answer<uint32_t>(to, symbol->name.size());
    case 2:
      return answer_text(to, symbol->name, symbol->name.size());
    case 9:
      return answer<uint32_t>(to, symbol->bytes);
    case 21:  // of a variable, and of a kernel
    case 22:
      return answer<uint64_t>(to, symbol->address);
    default:
      return symbol->is_kernel() ? kernel_info(*symbol, attribute, to) : Status::invalid_argument;
  }
}

// The only table is that of AMD's loader, of which HIP needs the first function.
TW_HSA Status hsa_system_get_major_extension_table(uint16_t extension, uint16_t /*major*/,
                                                   size_t bytes, void** table) {
  constexpr uint16_t loader_extension = 0x201;
  if (extension != loader_extension || bytes < sizeof(void*)) {
    return Status::invalid_argument;
  }
  std::fill_n(table, bytes / sizeof(void*), reinterpret_cast<void*>(refuse));
  table[0] = reinterpret_cast<void*>(query_host_address);
  return Status::success;
}

}  // namespace tw::sim::hsa
