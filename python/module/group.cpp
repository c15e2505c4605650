// Groups and their collectives.
#include "bindings.h"
#include "call.h"
#include "meeting.h"

namespace tw::python {
namespace {

struct Group {
  Closable<tw_group> handle;
  int32_t size;
};

Group create(nb::handle meeting, int32_t rank, int32_t size, bool uses_nccl) {
  const tw_group_args args = {sizeof(args), nb::cast<Meeting&>(meeting).view(), rank, size,
                              uses_nccl ? 0 : 1};
  tw_group* handle = nullptr;
  check(without_gil(tw_group_create, &args, &handle));
  return {{handle, tw_group_destroy, nb::borrow(meeting)}, size};
}

// `option` is the reduction or the root.
template <auto collective>
void in_place(Group& self, nb::handle x, int32_t option) {
  const auto group = self.handle.get();
  Call call(x, "x", {});
  const Array array = call.writable(x, "x");
  call.run(may_wait, [&](const tw_context* context) {
    return collective(context, group.get(), array.get(), option);
  });
}

// Along the first axis, which a scalar gains.
tw_tensor resized(tw_tensor tensor, int32_t times, int32_t over) {
  const int64_t rows = tensor.rank == 0 ? 1 : tensor.shape[0];
  tensor.rank = std::max(tensor.rank, 1);
  tensor.shape[0] = rows * times / over;
  return tensor;
}

nb::object all_gather(Group& self, nb::handle x, nb::handle out) {
  const auto group = self.handle.get();
  Call call(x, "x", {});
  const Array output = call.output(out, nb::none(), resized(call.first().view, self.size, 1));
  call.run(may_wait, [&](const tw_context* context) {
    return tw_all_gather(context, group.get(), call.first().get(), output.get());
  });
  return call.result(out, output);
}

nb::object reduce_scatter(Group& self, nb::handle x, int32_t reduction, nb::handle out) {
  const auto group = self.handle.get();
  Call call(x, "x", {});
  const Array output = call.output(out, nb::none(), resized(call.first().view, 1, self.size));
  call.run(may_wait, [&](const tw_context* context) {
    return tw_reduce_scatter(context, group.get(), call.first().get(), output.get(), reduction);
  });
  return call.result(out, output);
}

uint64_t bytes_sent(Group& self) {
  const auto group = self.handle.get();
  const nb::gil_scoped_release unlocked;
  return tw_group_bytes_sent(group.get());
}

}  // namespace

void bind_group(nb::module_& module) {
  nb::class_<Meeting>(module, "Meeting")
      .def(nb::init<std::optional<nb::bytes>, nb::object, std::optional<std::string>, double>(),
           nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg());
  nb::class_<Group>(module, "Group")
      .def("all_reduce", in_place<tw_all_reduce>)
      .def("broadcast", in_place<tw_broadcast>)
      .def("all_gather", all_gather, nb::arg(), nb::arg().none())
      .def("reduce_scatter", reduce_scatter, nb::arg(), nb::arg(), nb::arg().none())
      .def("barrier", [](Group& self) { check(without_gil(tw_barrier, self.handle.get().get())); })
      .def("bytes_sent", bytes_sent)
      .def("close", [](Group& self) { self.handle.close(); });
  module.def("create_group", create);
}

}  // namespace tw::python
