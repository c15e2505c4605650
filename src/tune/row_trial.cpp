#include "tune/row_trial.h"

#include <algorithm>

#include "core/error.h"

namespace tw::tune {

std::string RowCase::label() const {
  return fmt::format("{} {} {}", op, info(dtype).name, fmt::join(shape, "x"));
}

RowTensors::Entry& RowTensors::entry(const char* name, const Form& form, bool is_output) {
  if (copy_) {
    return *std::ranges::find(entries_, name, &Entry::name);
  }
  Operand operand(device_, form.dtype, form.shape, form.layout, copies_);
  const tw_tensor on_host = operand.on_host();
  return entries_.emplace_back(Entry{name, std::move(operand), on_host, is_output});
}

const tw_tensor* RowTensors::view_of(const Entry& entry) {
  return copy_ ? &views_.emplace_back(entry.operand.on_device(*copy_)) : &entry.on_host;
}

const tw_tensor* RowTensors::input(const char* name, const Form& form, const Value& value) {
  Entry& made = entry(name, form, false);
  if (!copy_) {
    made.operand.fill(Values::normal, entries_.size());
    for (int64_t ordinal = 0; value && ordinal < reference::element_count(made.on_host);
         ++ordinal) {
      const reference::Index index = reference::unravel(made.on_host, ordinal);
      reference::store(made.on_host, index, value(index));
    }
  }
  return view_of(made);
}

const tw_tensor* RowTensors::output(const char* name, const Form& form) {
  Form distinct = form;
  distinct.layout.repeated = 0;
  return view_of(entry(name, distinct, true));
}

std::pair<const tw_tensor*, const tw_tensor*> RowTensors::input_and_output(const char* input_name,
                                                                           const char* output_name,
                                                                           const RowCase& problem,
                                                                           const Value& value) {
  Form form = {problem.dtype, problem.shape, problem.layout};
  const tw_tensor* source = input(input_name, form, value);
  form.dtype = problem.out_dtype.value_or(problem.dtype);
  const tw_tensor* result = output(output_name, form);
  if (problem.in_place && !copy_) {
    entries_.back().start = &entries_[entries_.size() - 2];
  }
  return {problem.in_place && copy_ ? result : source, result};
}

void RowTensors::define(const tw_tensor* output, Definition definition) {
  const auto found =
      std::ranges::find(entries_, output, [](const Entry& entry) { return &entry.on_host; });
  if (found != entries_.end()) {
    found->definition = std::move(definition);
  }
}

RowTrial::RowTrial(tw_device device, const RowCase& problem, int copies)
    : tensors_(device, copies) {
  const RowTensors::Describe describe = row_op(problem.op);
  describe(problem, tensors_);
  for (int copy = 0; copy < copies; ++copy) {
    tensors_.copy_ = copy;
    calls_.push_back(describe(problem, tensors_));
  }
  for (const auto& entry : tensors_.entries_) {
    entry.operand.upload(entry.start != nullptr ? entry.start->operand : entry.operand);
  }
}

tw_tensor RowTrial::tensor(std::string_view name, int copy) const {
  return std::ranges::find(tensors_.entries_, name, &RowTensors::Entry::name)
      ->operand.on_device(copy);
}

double RowTrial::bytes() const {
  double total = 0;
  for (const auto& entry : tensors_.entries_) {
    total += static_cast<double>(reference::element_count(entry.on_host)) *
             info(DType{entry.on_host.dtype}).size;
  }
  return total;
}

Verdict RowTrial::check(int64_t samples) {
  Verdict all;
  for (auto& entry : tensors_.entries_) {
    if (!entry.is_output) {
      if (!entry.operand.matches_device()) {
        return {.failure = fmt::format("the input {} was changed", entry.name)};
      }
      continue;
    }
    entry.operand.download();
    const auto oracle = [&](const reference::Index& index) {
      const reference::Bounded expected = entry.definition(index);
      return Expected{expected.value, expected.error};
    };
    const Verdict verdict = check_output(entry.operand, oracle, samples);
    if (!verdict.passed()) {
      return {.failure = fmt::format("in {}: {}", entry.name, verdict.failure)};
    }
    all.checked += verdict.checked;
    all.relative_error = std::max(all.relative_error, verdict.relative_error);
  }
  return all;
}

bool RowTrial::repeats(const RowTrial& checked) const {
  return std::ranges::equal(tensors_.entries_, checked.tensors_.entries_,
                            [](const auto& ours, const auto& theirs) {
                              return ours.operand.device_holds(theirs.operand);
                            });
}

}  // namespace tw::tune
