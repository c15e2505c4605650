// GGUF files. Text crosses as bytes, and tilewright/_gguf.py gives values their types.
#include "tilewright/gguf.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "bindings.h"
#include "errors.h"
#include "tilewright/quantize.h"

namespace tw::python {
namespace {

using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Floats = nb::ndarray<float, nb::c_contig, nb::device::cpu>;
// Key, type, whether it is an array, count, and the numbers' bytes or a list of strings.
using Entry = std::tuple<nb::bytes, int32_t, bool, size_t, nb::object>;
// Name, type, shape and data.
using Tensor = std::tuple<nb::bytes, std::string, std::vector<int64_t>, Bytes>;

nb::bytes bytes_of(tw_text text) {
  return nb::bytes(text.data, text.size);
}

tw_text text_of(const nb::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

nb::object values_of(const tw_gguf_entry& entry) {
  if (entry.type != TW_GGUF_STRING) {
    constexpr std::array sizes = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    return nb::bytes(entry.values, entry.count * sizes.at(entry.type));
  }
  nb::list strings;
  for (size_t index = 0; index < entry.count; ++index) {
    strings.append(bytes_of(static_cast<const tw_text*>(entry.values)[index]));
  }
  return strings;
}

nb::tuple read_gguf(const nb::bytes& path) {
  const tw_gguf* gguf = nullptr;
  check(tw_gguf_open(path.c_str(), &gguf));
  // The file stays mapped while any array of it lives.
  const nb::capsule owner(
      gguf, [](void* open) noexcept { tw_gguf_close(static_cast<const tw_gguf*>(open)); });
  nb::list entries;
  for (size_t index = 0; index < gguf->entry_count; ++index) {
    const tw_gguf_entry& entry = gguf->entries[index];
    entries.append(
        nb::make_tuple(bytes_of(entry.key), entry.type, entry.is_array, values_of(entry)));
  }
  nb::list tensors;
  for (size_t index = 0; index < gguf->tensor_count; ++index) {
    const tw_gguf_tensor& tensor = gguf->tensors[index];
    const nb::ndarray<nb::numpy, const uint8_t> data(tensor.data, {tensor.bytes}, owner);
    tensors.append(nb::make_tuple(bytes_of(tensor.name), tensor.type,
                                  std::vector(tensor.shape, tensor.shape + tensor.rank), data));
  }
  return nb::make_tuple(gguf->version, entries, tensors);
}

tw_gguf_tensor view_of(const Tensor& tensor) {
  const auto& [name, type, shape, data] = tensor;
  const auto rank = static_cast<int32_t>(shape.size());
  tw_gguf_tensor view = {text_of(name), type.c_str(), rank, {}, data.data(), data.size()};
  std::copy_n(shape.begin(), std::min(rank, TW_GGUF_MAX_RANK), view.shape);
  return view;
}

void write_gguf(const nb::bytes& path, const std::vector<Entry>& entries,
                const std::vector<Tensor>& tensors) {
  std::vector<std::vector<tw_text>> texts;
  std::vector<tw_gguf_entry> entry_views;
  for (const auto& [key, type, is_array, count, values] : entries) {
    std::vector<tw_text>& strings = texts.emplace_back();
    if (type == TW_GGUF_STRING) {
      for (const nb::handle string : values) {
        strings.push_back(text_of(nb::cast<nb::bytes>(string)));
      }
    }
    const void* first =
        type == TW_GGUF_STRING ? strings.data() : nb::cast<nb::bytes>(values).data();
    entry_views.push_back({text_of(key), type, is_array ? 1 : 0, count, first});
  }
  std::vector<tw_gguf_tensor> tensor_views(tensors.size());
  std::ranges::transform(tensors, tensor_views.begin(), view_of);
  check(without_gil(tw_gguf_write, path.c_str(), entry_views.data(), entries.size(),
                    tensor_views.data(), tensors.size()));
}

void dequantize(const Tensor& tensor, const Floats& out) {
  const tw_gguf_tensor view = view_of(tensor);
  check(without_gil(tw_gguf_dequantize, &view, out.data(), out.size()));
}

nb::tuple block_sizes(const char* type) {
  int64_t weights = 0;
  int64_t bytes = 0;
  check(tw_block_sizes(type, &weights, &bytes));
  return nb::make_tuple(weights, bytes);
}

void quantize_weights(const char* type,
                      const nb::ndarray<const float, nb::c_contig, nb::device::cpu>& weights,
                      const nb::ndarray<uint8_t, nb::c_contig, nb::device::cpu>& blocks) {
  check(without_gil(tw_quantize_weights, type, weights.data(), weights.size(), blocks.data(),
                    blocks.size()));
}

}  // namespace

void bind_gguf(nb::module_& module) {
  module.def("read_gguf", read_gguf);
  module.def("write_gguf", write_gguf);
  module.def("dequantize", dequantize);
  module.def("block_sizes", block_sizes);
  module.def("quantize_weights", quantize_weights);
}

}  // namespace tw::python
