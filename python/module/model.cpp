// Language models and their conversations. The package lets one thread at a time into each of
// those.
#include "tilewright/model.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "errors.h"

namespace tw::python {
namespace {

struct Model {
  Owner<tw_model> handle;
};

struct Conversation {
  Owner<tw_conversation> handle;
};

Model open_model(const nb::bytes& path, const char* device_name) {
  tw_device device = {};
  check(tw_device_parse(device_name, &device));
  tw_model* handle = nullptr;
  check(without_gil(tw_model_open, path.c_str(), device, &handle));
  return {{handle, tw_model_close}};
}

nb::tuple describe(const Model& model) {
  tw_model_info info = {};
  info.struct_size = sizeof(info);
  check(tw_model_describe(model.handle.get(), &info));
  return nb::make_tuple(info.architecture, info.vocabulary_size, info.trained_context,
                        info.weight_bytes, info.cache_bytes_per_token);
}

Conversation make_conversation(const Model& model, int64_t context) {
  tw_conversation* handle = nullptr;
  check(without_gil(tw_conversation_create, model.handle.get(), context, &handle));
  return {{handle, tw_conversation_destroy}};
}

// Ctrl-C stops it between chunks.
tw_prompt prompt_of(const std::vector<int32_t>& ids) {
  const auto check_signals = [](void* /*user*/, int64_t /*tokens_done*/) -> int32_t {
    const nb::gil_scoped_acquire acquire;
    return PyErr_CheckSignals();
  };
  return {{ids.data(), ids.size()}, check_signals, nullptr};
}

void find_logits(Conversation& self, const std::vector<int32_t>& ids,
                 const nb::ndarray<float, nb::ndim<2>, nb::c_contig, nb::device::cpu>& out) {
  check(without_gil(tw_conversation_logits, self.handle.get(), prompt_of(ids), out.shape(0),
                    out.data()));
}

void start(Conversation& self, const std::vector<int32_t>& ids, int64_t max_tokens,
           bool ignores_end, double temperature, int64_t top_k, double top_p, uint64_t seed) {
  const tw_generate_args args = {.struct_size = sizeof(tw_generate_args),
                                 .prompt = prompt_of(ids),
                                 .sampling = {temperature, top_k, top_p, seed},
                                 .max_tokens = max_tokens,
                                 .ignores_end = ignores_end ? 1 : 0};
  check(without_gil(tw_generate_start, self.handle.get(), &args));
}

int32_t next(Conversation& self) {
  int32_t token = 0;
  check(without_gil(tw_generate_next, self.handle.get(), &token));
  return token;
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<Conversation>(module, "Conversation")
      .def("context", [](Conversation& self) { return tw_conversation_context(self.handle.get()); })
      .def("length", [](Conversation& self) { return tw_conversation_length(self.handle.get()); })
      .def("clear",
           [](Conversation& self) { check(without_gil(tw_conversation_clear, self.handle.get())); })
      .def("logits", find_logits)
      .def("start", start)
      .def("next", next);
  nb::class_<Model>(module, "Model")
      .def("describe", describe)
      .def("conversation", make_conversation);
  module.def("open_model", open_model);
}

}  // namespace tw::python
