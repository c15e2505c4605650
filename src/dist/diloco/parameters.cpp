#include "dist/diloco/parameters.h"

#include <algorithm>

#include "core/device.h"
#include "core/overlap.h"
#include "dist/staging.h"

namespace tw::dist {
namespace {

tw_stream stream_for(const api::Call& call, const Tensor& tensor) {
  return tensor.device() == call.device ? call.context.stream : nullptr;
}

template <class Function>
void with_float(DType dtype, const Function& function) {
  if (dtype == DType::f32) {
    function(float{});
  } else {
    dtype == DType::f16 ? function(F16{}) : function(BF16{});
  }
}

void read_floats(const Tensor& tensor, tw_stream stream, float* to) {
  with_float(tensor.dtype(), [&]<class T>(T /*element*/) {
    std::vector<T> stored(same_type<T, float> ? 0 : element_count(tensor));
    void* room = stored.empty() ? static_cast<void*>(to) : stored.data();
    read_dense(tensor, stream, static_cast<std::byte*>(room));
    std::ranges::transform(stored, to, widen<float, T>);
  });
}

void write_floats(const Tensor& tensor, tw_stream stream, const float* from) {
  with_float(tensor.dtype(), [&]<class T>(T /*element*/) {
    std::vector<T> stored(same_type<T, float> ? 0 : element_count(tensor));
    std::transform(from, from + stored.size(), stored.begin(), narrow<T, float>);
    const void* values = stored.empty() ? static_cast<const void*>(from) : stored.data();
    write_dense(tensor, stream, static_cast<const std::byte*>(values));
  });
}

}  // namespace

void Parameters::set(const std::string& name, const tw_tensor& view) {
  const Tensor tensor(&view, name.c_str());
  tensor.require_float();
  require_distinct_elements(tensor);
  api::backend_for(tensor.device());
  if (const auto known = parameters_.find(name); known != parameters_.end() && is_sealed()) {
    tensor.require_shape(Tensor(&known->second.view, "").shape());
    known->second.view = view;
  } else if (known != parameters_.end()) {
    fail(TW_ERROR_ARGUMENT, "two parameters have the name {:?}", name);
  } else if (is_sealed()) {
    fail(TW_ERROR_ARGUMENT, "the parameter {:?} is new; expected all before the run begins", name);
  } else {
    Floats values(element_count(tensor));
    read_floats(tensor, nullptr, values.data());
    parameters_[name] = {view, 0, values.size(), std::move(values)};
  }
}

Floats Parameters::seal() {
  Floats all;
  for (auto& [name, parameter] : parameters_) {
    parameter.first = all.size();
    all.insert(all.end(), parameter.first_values.begin(), parameter.first_values.end());
    parameter.first_values = Floats();
  }
  if (all.empty()) {
    fail(TW_ERROR_ARGUMENT, "there are no trainable parameters");
  }
  count_ = all.size();
  return all;
}

std::vector<MatrixShape> Parameters::matrices() const {
  std::vector<MatrixShape> shapes;
  for (const auto& [name, parameter] : parameters_) {
    const int64_t rows = parameter.view.rank == 0 ? 1 : parameter.view.shape[0];
    if (parameter.count > 0) {
      shapes.push_back({rows, static_cast<int64_t>(parameter.count) / rows});
    }
  }
  return shapes;
}

std::string Parameters::layout() const {
  std::string text;
  for (const auto& [name, parameter] : parameters_) {
    text += fmt::format(
        "{} [{}]\n", name,
        fmt::join(parameter.view.shape, parameter.view.shape + parameter.view.rank, ", "));
  }
  return text;
}

std::span<const float> Parameters::part_of(std::span<const float> all,
                                           const std::string& name) const {
  const auto known = parameters_.find(name);
  if (known == parameters_.end()) {
    fail(TW_ERROR_ARGUMENT, "no parameter has the name {:?}", name);
  }
  return all.subspan(known->second.first, known->second.count);
}

Floats Parameters::read(const api::Call& call) const {
  Floats values(count_);
  for (const auto& [name, parameter] : parameters_) {
    const Tensor tensor(&parameter.view, name.c_str());
    read_floats(tensor, stream_for(call, tensor), values.data() + parameter.first);
  }
  return values;
}

void Parameters::write(const api::Call& call, std::span<const float> values) const {
  for (const auto& [name, parameter] : parameters_) {
    const Tensor tensor(&parameter.view, name.c_str());
    write_floats(tensor, stream_for(call, tensor), values.data() + parameter.first);
  }
}

void Parameters::subtract_written(std::span<float> values, std::span<const float> base) const {
  for (const auto& entry : parameters_) {
    const Parameter& parameter = entry.second;
    const std::span part = values.subspan(parameter.first, parameter.count);
    with_float(DType{parameter.view.dtype}, [&]<class T>(T /*element*/) {
      std::ranges::transform(part, base.subspan(parameter.first), part.begin(),
                             [](float x, float y) { return x - widen<float>(narrow<T>(y)); });
    });
  }
}

}  // namespace tw::dist
