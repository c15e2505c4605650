// A worker's trainable tensors, as one run of f32 values in the order of their names.
#pragma once

#include <map>
#include <string>

#include "api/boundary.h"
#include "dist/diloco/codec.h"
#include "dist/diloco/large_vector.h"

namespace tw::dist {

class Parameters {
 public:
  void set(const std::string& name, const tw_tensor& view);

  // Fixes the names and shapes, and returns the values that each had when it was first set.
  Floats seal();
  [[nodiscard]] bool is_sealed() const { return count_ > 0; }

  [[nodiscard]] size_t count() const { return count_; }
  [[nodiscard]] std::vector<MatrixShape> matrices() const;
  // A line for each: name [2, 3]. State files hold this text.
  [[nodiscard]] std::string layout() const;

  // A parameter's part of a run.
  [[nodiscard]] std::span<const float> part_of(std::span<const float> all,
                                               const std::string& name) const;

  [[nodiscard]] Floats read(const api::Call& call) const;
  void write(const api::Call& call, std::span<const float> values) const;

  // Takes from `values` what write(base) would have left in the parameters. So rounding the shared
  // weights to a parameter's type does not count as a change.
  void subtract_written(std::span<float> values, std::span<const float> base) const;

 private:
  struct Parameter {
    tw_tensor view = {};
    size_t first = 0;
    size_t count = 0;
    Floats first_values;
  };

  std::map<std::string, Parameter> parameters_;
  size_t count_ = 0;
};

}  // namespace tw::dist
