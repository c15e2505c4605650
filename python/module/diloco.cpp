// DiLoCo workers.
#include "tilewright/diloco.h"

#include <nanobind/ndarray.h>

#include <map>

#include "bindings.h"
#include "call.h"
#include "meeting.h"

namespace tw::python {
namespace {

struct DiLoCo {
  Closable<tw_diloco> handle;
  std::map<std::string, Array> parameters;  // keeps their memory alive
  nb::object lead;                          // the one whose stream the calls follow
};

DiLoCo create(nb::handle meeting, int32_t rank, int32_t workers, int32_t least_workers,
              double patience, int64_t inner_steps, int64_t overlap_steps, int32_t outer_optimizer,
              double outer_lr, double outer_momentum, double outer_beta2, double outer_eps,
              int32_t exchange, double top_k_fraction, int32_t low_rank) {
  const auto check_signals = [](void* /*user*/) -> int32_t {
    const nb::gil_scoped_acquire locked;
    return PyErr_CheckSignals();
  };
  const tw_diloco_args args = {.struct_size = sizeof(args),
                               .meeting = nb::cast<Meeting&>(meeting).view(),
                               .rank = rank,
                               .workers = workers,
                               .least_workers = least_workers,
                               .patience_seconds = patience,
                               .inner_steps = inner_steps,
                               .overlap_steps = overlap_steps,
                               .outer_optimizer = outer_optimizer,
                               .outer_lr = outer_lr,
                               .outer_momentum = outer_momentum,
                               .outer_beta2 = outer_beta2,
                               .outer_eps = outer_eps,
                               .exchange = exchange,
                               .top_k_fraction = top_k_fraction,
                               .low_rank = low_rank,
                               .should_stop = check_signals,
                               .user = nullptr};
  tw_diloco* handle = nullptr;
  check(without_gil(tw_diloco_create, &args, &handle));
  return {{handle, tw_diloco_destroy, nb::borrow(meeting)}, {}, {}};
}

void set_parameter(DiLoCo& self, const std::string& name, nb::handle parameter) {
  const auto diloco = self.handle.get();
  Call call(parameter, name.c_str(), {});
  const Array array = call.writable(parameter, name.c_str());
  call.run(may_wait, [&](const tw_context* context) {
    const tw_status status = tw_synchronize(context);
    return status != TW_OK ? status
                           : tw_diloco_set_parameter(diloco.get(), name.c_str(), array.get());
  });
  self.parameters[name] = array;
  if (!self.lead.is_valid() || array.view.device.kind != TW_CPU) {
    self.lead = nb::borrow(parameter);
  }
}

template <auto function, class... Paths>
void run(DiLoCo& self, const Paths&... paths) {
  const auto diloco = self.handle.get();
  if (!self.lead.is_valid()) {
    fail(PyExc_ValueError, "there are no trainable parameters");
  }
  Call(self.lead, "a parameter", {}).run(may_wait, [&](const tw_context* context) {
    return function(context, diloco.get(), paths.c_str()...);
  });
}

nb::tuple describe(DiLoCo& self) {
  tw_diloco_status status = {};
  status.struct_size = sizeof(status);
  check(without_gil(tw_diloco_describe, self.handle.get().get(), &status));
  return nb::make_tuple(status.rounds, status.steps, status.is_exchanging != 0, status.workers,
                        status.contributors, status.contributed != 0, status.seconds,
                        status.bytes_sent, status.total_bytes_sent);
}

void read_shared(DiLoCo& self, const char* name,
                 const nb::ndarray<float, nb::c_contig, nb::device::cpu>& out) {
  check(without_gil(tw_diloco_read_shared, self.handle.get().get(), name, out.data(), out.size()));
}

}  // namespace

void bind_diloco(nb::module_& module) {
  nb::class_<DiLoCo>(module, "DiLoCo")
      .def("set_parameter", set_parameter)
      .def("join", run<tw_diloco_join>)
      .def("step", run<tw_diloco_step>)
      .def("sync", run<tw_diloco_sync>)
      .def("save", run<tw_diloco_save, nb::bytes>)
      .def("load", run<tw_diloco_load, nb::bytes>)
      .def("describe", describe)
      .def("read_shared", read_shared)
      .def("close", [](DiLoCo& self) { self.handle.close(); });
  module.def("create_diloco", create);
}

}  // namespace tw::python
