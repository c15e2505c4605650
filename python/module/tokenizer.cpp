// Tokenizers, and the decoders of their streams.
#include "tilewright/tokenizer.h"

#include <nanobind/stl/vector.h>

#include <span>

#include "bindings.h"
#include "errors.h"

namespace tw::python {
namespace {

struct Tokenizer {
  Owner<tw_tokenizer> handle;
};

struct Decoder {
  Owner<tw_decoder> handle;
};

Tokenizer open_tokenizer(const nb::bytes& path) {
  tw_tokenizer* handle = nullptr;
  check(without_gil(tw_tokenizer_open, path.c_str(), &handle));
  return {{handle, tw_tokenizer_close}};
}

nb::list encode(const Tokenizer& tokenizer, const nb::bytes& text, uint32_t flags) {
  const tw_tokens* tokens = nullptr;
  check(without_gil(tw_tokenizer_encode, tokenizer.handle.get(), tw_text{text.c_str(), text.size()},
                    flags, &tokens));
  const Owner<const tw_tokens> owner(tokens, tw_tokens_free);
  nb::list ids;
  for (const int32_t id : std::span(tokens->ids, tokens->count)) {
    ids.append(id);
  }
  return ids;
}

Decoder make_decoder(const Tokenizer& tokenizer, uint32_t flags) {
  tw_decoder* handle = nullptr;
  check(tw_decoder_create(tokenizer.handle.get(), flags, &handle));
  return {{handle, tw_decoder_destroy}};
}

nb::str push(Decoder& decoder, const std::vector<int32_t>& ids, bool is_last) {
  tw_text text = {};
  check(tw_decoder_push(decoder.handle.get(), {ids.data(), ids.size()}, is_last ? 1 : 0, &text));
  return nb::str(text.data, text.size);
}

}  // namespace

void bind_tokenizer(nb::module_& module) {
  nb::class_<Decoder>(module, "Decoder").def("push", push);
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def("size", [](const Tokenizer& self) { return tw_tokenizer_size(self.handle.get()); })
      .def("encode", encode)
      .def("decoder", make_decoder, nb::keep_alive<0, 1>());
  module.def("open_tokenizer", open_tokenizer);
}

}  // namespace tw::python
