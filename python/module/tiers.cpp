// Memory tiers. Arrays are copied in and out, so that none can outlive the memory under it.
#include "tilewright/tiers.h"

#include <algorithm>

#include "bindings.h"
#include "call.h"
#include "meeting.h"

namespace tw::python {
namespace {

struct Tiers {
  Owner<tw_tiers> handle;
  tw_device device;
};

struct Stored {
  Owner<tw_tiered> handle;
  tw_tensor description;
  nb::object like;       // an empty array of the same library and device
  nb::handle recompute;  // the package keeps it alive, where the garbage collector can see it
};

Tiers create(const char* device_name, const std::optional<nb::bytes>& folder, uint64_t device_bytes,
             uint64_t host_bytes, uint64_t disk_bytes) {
  tw_device device = {};
  check(tw_device_parse(device_name, &device));
  const tw_tiers_args args = {sizeof(args),
                              device,
                              folder ? folder->c_str() : nullptr,
                              {device_bytes, host_bytes, disk_bytes},
                              0};
  tw_tiers* handle = nullptr;
  check(tw_tiers_create(&args, &handle));
  return {{handle, tw_tiers_destroy}, device};
}

nb::list usage(Tiers& self) {
  tw_tiers_usage usage = {};
  usage.struct_size = sizeof(usage);
  check(tw_tiers_describe(self.handle.get(), &usage));
  nb::list tiers;
  for (int tier = 0; tier <= TW_TIER_DISCARDED; ++tier) {
    const uint64_t capacity = tier == TW_TIER_DISCARDED ? 0 : usage.capacity[tier];
    tiers.append(nb::make_tuple(usage.bytes[tier], usage.buffers[tier], capacity));
  }
  return tiers;
}

size_t bytes_of(const tw_tensor& tensor) {
  return static_cast<size_t>(element_count(tensor)) * tw_dtype_size(tensor.dtype);
}

// `view` must be dense, and have the type, device and shape of `wanted`.
void require_like(const tw_tensor& view, const tw_tensor& wanted, const char* name) {
  const tw_tensor dense =
      tw_dense_tensor(nullptr, wanted.dtype, wanted.device, wanted.rank, wanted.shape);
  bool fits = view.dtype == dense.dtype && view.rank == dense.rank &&
              view.device.kind == dense.device.kind && view.device.index == dense.device.index;
  for (int axis = 0; fits && axis < view.rank; ++axis) {
    const bool is_dense = view.strides[axis] == dense.strides[axis] || view.shape[axis] == 1;
    fits = view.shape[axis] == dense.shape[axis] && (is_dense || bytes_of(view) == 0);
  }
  if (!fits) {
    fail(PyExc_ValueError, "%s is %s %S on %S; expected a contiguous %s %S on %S", name,
         tw_dtype_name(view.dtype), shape_tuple(view).ptr(),
         nb::cast(device_name(view.device)).ptr(), tw_dtype_name(dense.dtype),
         shape_tuple(dense).ptr(), nb::cast(device_name(dense.device)).ptr());
  }
}

void copy(Call& call, Stored& stored, void* array, Access access) {
  call.run(may_wait, [&](const tw_context* context) {
    void* data = nullptr;
    if (const tw_status status = tw_tiered_acquire(stored.handle.get(), &data); status != TW_OK) {
      return status;
    }
    const size_t bytes = bytes_of(stored.description);
    const tw_status copied = access == Access::write ? tw_copy(context, data, array, bytes)
                                                     : tw_copy(context, array, data, bytes);
    return std::max(copied, tw_tiered_release(context, stored.handle.get()));
  });
}

int32_t refill(void* user, void* data, size_t bytes) noexcept {
  const Stored& stored = *static_cast<Stored*>(user);
  const nb::gil_scoped_acquire locked;
  try {
    const nb::object array = stored.recompute();
    Call call(array, "the recomputed array", {});
    require_like(call.first().view, stored.description, "the recomputed array");
    call.run(may_wait, [&](const tw_context* context) {
      const tw_status status = tw_copy(context, data, call.first().view.data, bytes);
      return status != TW_OK ? status : tw_synchronize(context);
    });
    return 0;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return 1;
}

Stored put(Tiers& self, nb::handle array, int32_t hint) {
  Call call(array, "array", {});
  tw_tensor description = call.first().view;
  description.device = self.device;
  require_like(call.first().view, description, "array");
  tw_tensor empty = description;
  empty.rank = 1;
  empty.shape[0] = 0;
  const nb::object like = call.result(call.allocate(empty));

  tw_tiered* handle = nullptr;
  check(without_gil(tw_tiered_create, self.handle.get(), bytes_of(description), hint, &handle));
  Stored stored = {{handle, tw_tiered_destroy}, description, like, {}};
  copy(call, stored, description.data, Access::write);
  return stored;
}

nb::object get(Stored& self, nb::handle out) {
  Call call(self.like, "the stored array", {});
  const Array output = call.output(out, nb::none(), self.description);
  require_like(output.view, self.description, "out");
  copy(call, self, output.view.data, Access::read);
  return call.result(out, output);
}

void set_recompute(Stored& self, nb::handle recompute) {
  self.recompute = recompute;
  check(without_gil(tw_tiered_set_recompute, self.handle.get(), refill, &self));
}

int32_t tier_of(Stored& self) {
  int32_t tier = 0;
  check(tw_tiered_tier(self.handle.get(), &tier));
  return tier;
}

template <auto function, class... Options>
void run(Stored& self, Options... options) {
  check(without_gil(function, self.handle.get(), options...));
}

}  // namespace

void bind_tiers(nb::module_& module) {
  nb::class_<Stored>(module, "Stored")
      .def("get", get, nb::arg().none())
      .def("tier", tier_of)
      .def("set_recompute", set_recompute)
      .def("set_hint", run<tw_tiered_set_hint, int32_t>)
      .def("move", run<tw_tiered_move, int32_t>)
      .def("wait", run<tw_tiered_wait>)
      .def("discard", run<tw_tiered_discard>);
  nb::class_<Tiers>(module, "Tiers").def("usage", usage).def("put", put);
  module.def("create_tiers", create, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
}

}  // namespace tw::python
