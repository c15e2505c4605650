// The operands of one call of a row op, and the check of its outputs.
#pragma once

#include <deque>

#include "reference/bounded.h"
#include "tune/check.h"
#include "tune/row_case.h"

namespace tw::tune {

using RowCall = std::function<tw_status(const tw_context* context)>;
using Definition = std::function<reference::Bounded(const reference::Index&)>;

// Hands out tensors by name. An op's description runs first on their twins in host memory, which
// makes them and gives each output its definition, and then on each copy on the device.
class RowTensors {
 public:
  using Describe = RowCall (*)(const RowCase& problem, RowTensors& tensors);

  RowTensors(tw_device device, int copies) : device_(device), copies_(copies) {}

  struct Form {
    DType dtype;
    Sizes shape;
    Layout layout = {};
  };

  using Value = std::function<double(const reference::Index&)>;

  // Its elements are normal, or else value(index).
  const tw_tensor* input(const char* name, const Form& form, const Value& value = {});
  const tw_tensor* output(const char* name, const Form& form);
  // An input and an output of this case's form, which are one view if it is in place.
  std::pair<const tw_tensor*, const tw_tensor*> input_and_output(const char* input_name,
                                                                 const char* output_name,
                                                                 const RowCase& problem,
                                                                 const Value& value = {});
  // Does nothing with a null output.
  void define(const tw_tensor* output, Definition definition);

 private:
  friend class RowTrial;

  struct Entry {
    std::string name;
    Operand operand;
    tw_tensor on_host;
    bool is_output;
    const Entry* start = nullptr;  // the input that it begins as
    Definition definition = {};
  };

  Entry& entry(const char* name, const Form& form, bool is_output);
  const tw_tensor* view_of(const Entry& entry);

  tw_device device_;
  int copies_;
  std::optional<int> copy_;  // none while the description runs on the host
  std::deque<Entry> entries_;
  std::deque<tw_tensor> views_;
};

std::vector<std::string> row_op_names();
// Fails if there is no such op.
RowTensors::Describe row_op(std::string_view name);

class RowTrial {
 public:
  RowTrial(tw_device device, const RowCase& problem, int copies = 1);

  [[nodiscard]] const RowCall& call(int copy = 0) const { return calls_.at(copy); }

  // For a peer to work on.
  [[nodiscard]] tw_tensor tensor(std::string_view name, int copy = 0) const;

  // Of all the tensors, each counted once for reading and once for writing.
  [[nodiscard]] double bytes() const;

  // After one call on the first copy has finished. It checks the inputs too.
  Verdict check(int64_t samples);

  // Whether the outputs have the very bits that another trial of this case had at its check.
  [[nodiscard]] bool repeats(const RowTrial& checked) const;

 private:
  RowTensors tensors_;
  std::vector<RowCall> calls_;
};

}  // namespace tw::tune
