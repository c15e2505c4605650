#include "core/dtype.h"

#include <vector>

#include "core/error.h"
#include "core/text.h"

namespace tw {

DType parse_dtype(std::string_view name) {
  std::vector<std::string_view> names;
  for (const TypeInfo& type : type_table) {
    if (lower_case(name) == type.name) {
      return type.dtype;
    }
    names.emplace_back(type.name);
  }
  fail(TW_ERROR_TYPE, "unknown type '{}'; expected one of {}", name, fmt::join(names, ", "));
}

}  // namespace tw
