// Devices, threads and diagnostics.
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "dtypes.h"

namespace tw::python {
namespace {

// The fields of tilewright.Device.
nb::tuple describe(tw_device device) {
  tw_device_info info = {};
  info.struct_size = sizeof(info);
  check(tw_device_describe(device, &info));
  return nb::make_tuple(device_name(device), info.name, info.target,
                        nb::tuple(nb::str(info.kernel_families).attr("split")()), info.processors,
                        info.memory_bytes, info.cache_bytes);
}

nb::list devices() {
  nb::list all;
  for (const tw_device_kind kind : {TW_CPU, TW_CUDA, TW_HIP}) {
    const int32_t count = tw_device_count(kind);
    for (int32_t index = 0; index < count; ++index) {
      all.append(describe({kind, index}));
    }
  }
  return all;
}

}  // namespace

void bind_devices(nb::module_& module) {
  module.def("version", tw_version);
  module.def("devices", devices);
  module.def("last_kernel", tw_last_kernel, "The kernel that served this thread's last op.");
  module.def("thread_count", tw_thread_count, "The threads that a CPU op may use.");
  module.def(
      "set_thread_count", [](int32_t count) { check(tw_set_thread_count(count)); },
      nb::arg("count"), "Sets thread_count() for the whole process; 0 restores OpenMP's default.");
  module.def("add_compiler_folder",
             [](const nb::bytes& folder) { check(tw_add_compiler_folder(folder.c_str())); });
}

}  // namespace tw::python
