// Each file of bindings adds its functions to the module.
#pragma once

#include <nanobind/nanobind.h>

namespace tw::python {

void bind_attention(nanobind::module_& module);
void bind_conv(nanobind::module_& module);
void bind_devices(nanobind::module_& module);
void bind_diloco(nanobind::module_& module);
void bind_gguf(nanobind::module_& module);
void bind_group(nanobind::module_& module);
void bind_linear(nanobind::module_& module);
void bind_matmul(nanobind::module_& module);
void bind_model(nanobind::module_& module);
void bind_quantize(nanobind::module_& module);
void bind_quantize_rows(nanobind::module_& module);
void bind_rows(nanobind::module_& module);
void bind_tiers(nanobind::module_& module);
void bind_tokenizer(nanobind::module_& module);
void bind_training(nanobind::module_& module);

}  // namespace tw::python
