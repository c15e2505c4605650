#include "tune/result.h"

#include <nlohmann/json.hpp>

namespace tw::tune {

void Result::add_to(nlohmann::ordered_json& json, double operations, double bytes) const {
  json["kernel"] = name;
  json["passed"] = verdict.passed();
  json["checked_elements"] = verdict.checked;
  json["relative_error"] = verdict.relative_error;
  if (!verdict.passed()) {
    json["failure"] = verdict.failure;
    return;
  }
  json["seconds"] = seconds;
  json["operations_per_second"] = operations / seconds;
  json["bytes_per_second"] = bytes / seconds;
}

}  // namespace tw::tune
