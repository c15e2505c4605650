// tilewright._core: the C API for Python. The package above it holds the defaults and the docs.
#include "bindings.h"

NB_MODULE(_core, module) {
  // A daemon thread or a library's cache may rightly hold our objects until the process ends.
  nanobind::set_leak_warnings(false);
  tw::python::bind_attention(module);
  tw::python::bind_conv(module);
  tw::python::bind_devices(module);
  tw::python::bind_diloco(module);
  tw::python::bind_gguf(module);
  tw::python::bind_group(module);
  tw::python::bind_linear(module);
  tw::python::bind_matmul(module);
  tw::python::bind_model(module);
  tw::python::bind_quantize(module);
  tw::python::bind_quantize_rows(module);
  tw::python::bind_rows(module);
  tw::python::bind_tiers(module);
  tw::python::bind_tokenizer(module);
  tw::python::bind_training(module);
}
