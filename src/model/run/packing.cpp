#include "model/run/packing.h"

#include <algorithm>

#include "os/memory.h"

namespace tw::model {
namespace {

void advise(const StoredTensor& tensor, os::Advice advice) {
  os::advise(tensor.data, tensor.bytes(), advice);
}

}  // namespace

std::vector<float> values_of(const StoredTensor& tensor, RowOrder order) {
  std::vector<float> stored(tensor.count());
  tensor.type->decode(tensor.data, tensor.count() / tensor.type->block_size, stored.data());
  std::vector<float> values(stored.size());
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] = stored[order.source_of(index)];
  }
  return values;
}

Projection pack(const Stream& stream, std::span<const StoredLinear> parts, Joining joining) {
  const WeightType& type = *parts[0].matrix->type;
  const int64_t k = parts[0].matrix->shape[1];
  Projection projection;
  for (const StoredLinear& part : parts) {
    projection.columns += part.matrix->shape[0];
  }
  std::vector<const void*> rows(projection.columns);
  std::vector<float> bias(projection.columns);
  const size_t step = joining == Joining::stacked ? 1 : parts.size();
  for (size_t first = 0; const StoredLinear& part : parts) {
    const int64_t count = part.matrix->shape[0];
    const std::vector own_bias =
        part.bias == nullptr ? std::vector<float>(count) : values_of(*part.bias, part.order);
    for (int64_t row = 0; row < count; ++row) {
      rows[first + row * step] = part.matrix->data + part.order.source_of(row) * type.bytes_of(k);
      bias[first + row * step] = own_bias[row];
    }
    first += joining == Joining::stacked ? count : 1;
    advise(*part.matrix, os::Advice::load);
  }

  const tw_pack_weights_args args = {
      sizeof(tw_pack_weights_args), type.name, projection.columns, k, nullptr, rows.data()};
  tw_weights* weights = nullptr;
  check(tw_pack_weights(stream.context(), &args, &weights));
  projection.weights = {weights, tw_weights_free};
  if (std::ranges::any_of(parts, &StoredLinear::bias)) {
    projection.bias = stream.upload(bias);
  }
  for (const StoredLinear& part : parts) {
    advise(*part.matrix, os::Advice::unload);
  }
  return projection;
}

std::vector<Projection> pack_runs(const Stream& stream, std::span<const StoredLinear> parts,
                                  Joining joining) {
  std::vector<Projection> runs;
  for (int64_t first = 0; !parts.empty(); first += runs.back().columns) {
    const auto end = std::ranges::find_if(parts, [&](const StoredLinear& part) {
      return part.matrix->type != parts[0].matrix->type;
    });
    runs.push_back(pack(stream, {parts.begin(), end}, joining));
    runs.back().first = first;
    parts = {end, parts.end()};
  }
  return runs;
}

}  // namespace tw::model
