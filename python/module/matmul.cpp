// Matmul and packed matrices.
#include "tilewright/matmul.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <memory>
#include <set>

#include "bindings.h"
#include "matmul_list.h"
#include "matmul_options.h"

namespace tw::python {
namespace {

struct Packed {
  std::shared_ptr<tw_packed> matrix;
  tw_tensor description;
};

nb::object matmul(nb::handle a, nb::handle b, nb::handle bias, nb::handle c, nb::handle alpha,
                  nb::handle beta, nb::handle activation, nb::handle out_dtype,
                  const std::optional<std::string>& kernel, nb::handle out, nb::handle options) {
  Call call(a, "a", kernel);
  const bool is_packed = nb::isinstance<Packed>(b);
  const Array b_array = is_packed ? Array{} : call.input(b, "b");
  const Array bias_array = call.optional_input(bias, "bias");
  const Array c_array = call.optional_input(c, "c");

  tw_matmul_args args = tw_default_matmul_args(call.first().get(), b_array.get(), nullptr);
  args.packed_b = is_packed ? nb::cast<const Packed&>(b).matrix.get() : nullptr;
  args.bias = bias_array.get();
  args.c = c_array.get();
  read_factors(alpha, beta, args);
  read_activation(activation, args);
  std::optional<MatmulOptions> held;
  if (!options.is_none()) {
    held.emplace(call, nb::cast<nb::dict>(options), args);
  }

  tw_tensor description;
  check(tw_matmul_output(&args, &description));
  const Array output = call.output(out, out_dtype, description);
  args.out = output.get();

  const auto k = static_cast<double>(args.a->shape[args.a->rank - 1]);
  call.run(element_count(description) * std::max(k, 1.0),
           [&](const tw_context* context) { return tw_matmul(context, &args); });
  return call.result(out, output);
}

// The library cannot see the addresses, so the plainest overlaps are refused here.
void require_distinct_outputs(nb::handle a, nb::handle b, nb::handle out) {
  std::set<void*> seen;
  for (const nb::handle input : {a, b}) {
    if (nb::isinstance<MatrixList>(input)) {
      const std::vector<void*>& addresses = nb::cast<const MatrixList&>(input).addresses();
      seen.insert(addresses.begin(), addresses.end());
    }
  }
  for (void* address : nb::cast<const MatrixList&>(out).addresses()) {
    if (!seen.insert(address).second) {
      fail(PyExc_ValueError,
           "a matrix of out is listed twice, or in a or b; expected its own memory");
    }
  }
}

void matmul_listed(nb::handle a, nb::handle b, nb::handle out, nb::handle bias, nb::handle c,
                   nb::handle alpha, nb::handle beta, nb::handle activation,
                   const std::optional<std::string>& kernel, const nb::dict& options) {
  const nb::object first = nb::isinstance<MatrixList>(a)
                               ? nb::object(nb::cast<const MatrixList&>(a).matrices()[0])
                               : nb::borrow(a);
  Call call(first, "a", kernel);
  uint64_t indirect = 0;
  const auto view = [&](nb::handle given, const char* name, tw_indirect bit, Access access) {
    if (!nb::isinstance<MatrixList>(given)) {
      return access == Access::read ? call.optional_input(given, name) : call.writable(given, name);
    }
    indirect |= bit;
    return nb::cast<const MatrixList&>(given).view(call, name, access);
  };
  const Array a_array = view(a, "a", TW_INDIRECT_A, Access::read);
  const Array b_array = view(b, "b", TW_INDIRECT_B, Access::read);
  const Array c_array = view(c, "c", TW_INDIRECT_C, Access::read);
  const Array output = view(out, "out", TW_INDIRECT_OUT, Access::write);
  const Array bias_array = call.optional_input(bias, "bias");
  if ((indirect & TW_INDIRECT_OUT) != 0 && element_count(output.view) > 0) {
    require_distinct_outputs(a, b, out);
  }

  tw_matmul_args args = tw_default_matmul_args(a_array.get(), b_array.get(), output.get());
  args.bias = bias_array.get();
  args.c = c_array.get();
  read_factors(alpha, beta, args);
  args.indirect = indirect;
  read_activation(activation, args);
  const MatmulOptions held(call, options, args);
  call.run(element_count(output.view) * element_count(a_array.view),
           [&](const tw_context* context) { return tw_matmul(context, &args); });
}

Packed pack(nb::handle b, const std::optional<std::string>& kernel) {
  Call call(b, "b", kernel);
  const tw_tensor& view = call.first().view;
  Packed packed = {nullptr, view};
  call.run(element_count(view), [&](const tw_context* context) {
    tw_packed* matrix = nullptr;
    const tw_status status = tw_pack(context, &view, &matrix);
    packed.matrix.reset(matrix, tw_packed_free);
    return status;
  });
  return packed;
}

}  // namespace

void bind_matmul(nb::module_& module) {
  nb::class_<Packed>(module, "Packed", "A matrix in its device's fastest layout: see pack().")
      .def_prop_ro("shape", [](const Packed& self) { return shape_tuple(self.description); })
      .def_prop_ro("dtype",
                   [](const Packed& self) { return dtype_info(self.description.dtype).name; })
      .def_prop_ro("device",
                   [](const Packed& self) { return device_name(self.description.device); });

  nb::class_<MatrixList>(module, "MatrixList",
                         "Matrices that lie anywhere, as a batch for matmul_listed().")
      .def(nb::init<const nb::iterable&>(), nb::arg("matrices"))
      .def_prop_ro("matrices", &MatrixList::matrices);

  module.def("matmul_listed", matmul_listed, nb::arg("a"), nb::arg("b"), nb::arg("out"),
             nb::arg("bias").none(), nb::arg("c").none(), nb::arg("alpha"), nb::arg("beta").none(),
             nb::arg("activation").none(), nb::arg("kernel").none(), nb::arg("options"));
  module.def("pack", pack, nb::arg("b").none(), nb::arg("kernel").none());
  module.def("matmul", matmul, nb::arg("a").none(), nb::arg("b").none(), nb::arg("bias").none(),
             nb::arg("c").none(), nb::arg("alpha"), nb::arg("beta").none(),
             nb::arg("activation").none(), nb::arg("out_dtype").none(), nb::arg("kernel").none(),
             nb::arg("out") = nb::none(), nb::arg("options") = nb::none());
}

}  // namespace tw::python
