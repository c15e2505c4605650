// The calls whose kernels `tilewright compile` makes, and the tests compile.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "tilewright/device.h"

namespace tw::tune {

struct UsualOp {
  std::string name;
  std::vector<std::string> types;
  // Calls the op with its common options and layouts, at sizes that reach each default pick.
  std::function<void(tw_device device, const std::string& type)> make_calls;
};

const std::vector<UsualOp>& usual_ops();

// Loads a GGUF file, and generates after prompts of many lengths, greedily and with sampling.
void make_model_calls(tw_device device, const std::filesystem::path& model);

}  // namespace tw::tune
