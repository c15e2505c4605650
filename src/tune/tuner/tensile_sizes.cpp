// A config's ProblemSizes. Indices are M, N, the batch if there is one, K, and then the leading
// dimensions of D, C, A and B.
#include <algorithm>

#include "tune/tuner/tensile.h"

namespace tw::tune {
namespace {

Sizes read_numbers(const Yaml& list, int64_t least = -1) {
  Sizes numbers;
  for (const Yaml& item : list.items()) {
    numbers.push_back(item.integer(least, TW_MAX_MATMUL_SIZE));
  }
  return numbers;
}

// [value], [low, high], [low, step, high] or [low, step, growth, high].
Sizes read_range(const Yaml& range) {
  Sizes numbers = read_numbers(range, 0);
  if (numbers.size() == 1) {
    return numbers;
  }
  if (numbers.empty() || numbers.size() > 4 || numbers.front() > numbers.back() ||
      numbers[numbers.size() == 2 ? 0 : 1] == 0) {
    range.reject("1 to 4 numbers, with a positive step, that run upwards");
  }
  Sizes values;
  int64_t step = numbers[numbers.size() == 2 ? 0 : 1];
  for (int64_t value = numbers[0]; value <= numbers.back() && values.size() <= Job::max_sizes;) {
    values.push_back(value);
    value += step;
    step += numbers.size() == 4 ? numbers[2] : 0;
  }
  return values;
}

class SizeReader {
 public:
  SizeReader(const BlasProblem& problem, bool is_batched, Job& job)
      : base_(problem), indices_(is_batched ? 4 : 3), job_(job) {}

  // It holds for the sizes before it too.
  void read_least_strides(const Yaml& entry) {
    least_leading_ = read_numbers(entry);
    least_leading_.resize(4);
  }

  void read(const Yaml& entry) {
    job_.count_sizes(1, entry.place());
    if (entry.has_key("Range")) {
      read_ranges(entry);
    } else if (entry.has_key("Exact") && entry.is_map()) {
      job_.unless_refused([&] { add(entry, read_numbers(entry["sizes"]), with_strides(entry)); });
    } else if (entry.has_key("Exact")) {
      add(entry, read_numbers(entry), base_);
    } else {
      entry.reject("the key Exact, Range or MinStride");
    }
  }

  std::vector<BlasProblem> problems;

 private:
  void add(const Yaml& entry, Sizes sizes, BlasProblem problem) {
    if (sizes.size() == 3 || (indices_ == 3 && sizes.size() == 7)) {
      sizes.insert(sizes.begin() + 2, 1);
    } else if (indices_ == 3 || (sizes.size() != 4 && sizes.size() != 8)) {
      entry.reject(indices_ == 4 ? "[M, N, batch, K], or those and 4 leading dimensions"
                                 : "[M, N, K], as Batched is False, or those and 4 more");
    }
    if (*std::min_element(sizes.begin(), sizes.begin() + 4) < 0) {
      entry.reject("no negative size");
    }
    sizes.resize(8);
    problem.m = sizes[0];
    problem.n = sizes[1];
    problem.batch = sizes[2];
    problem.k = sizes[3];
    size_t index = 0;
    for (BlasOperand* operand : {&problem.d, &problem.c, &problem.a, &problem.b}) {
      operand->leading = std::max({operand->leading, sizes[4 + index], least_leading_[index]});
      ++index;
    }
    job_.unless_refused([&] {
      for (const BlasOperand& operand : {problem.a, problem.b}) {
        if (problem.k % (operand.is_sparse ? 4 : (holds_pair(operand.dtype) ? 2 : 1)) != 0) {
          entry.refuse("K must be even for a 4-bit operand, and a multiple of 4 for a sparse one");
        }
      }
      problems.push_back(problem);
    });
  }

  // A bare number stands for the size at that index, and so does a missing entry for index 0.
  void read_ranges(const Yaml& entry) {
    const std::vector<Yaml>& items = entry.items();
    if (items.empty() || items.size() > 8 || !items[0].is_list()) {
      entry.reject("a range for each index");
    }
    std::vector<Sizes> ranges(std::max(items.size(), indices_));
    std::vector<size_t> sources(ranges.size());
    size_t count = 1;
    for (size_t index = 0; index < items.size(); ++index) {
      if (items[index].is_list()) {
        ranges[index] = read_range(items[index]);
        count *= ranges[index].size();
      } else {
        sources[index] = items[index].integer(0, static_cast<int64_t>(index) - 1);
      }
      if (count > Job::max_sizes) {
        entry.reject("at most 100,000 sizes");
      }
    }
    job_.count_sizes(count - 1, entry.place());
    for (size_t ordinal = 0; ordinal < count; ++ordinal) {
      Sizes sizes;
      size_t rest = ordinal;
      for (size_t index = 0; index < ranges.size(); ++index) {
        const Sizes& range = ranges[index];
        sizes.push_back(range.empty() ? sizes[sources[index]] : range[rest % range.size()]);
        rest /= std::max<size_t>(range.size(), 1);
      }
      add(entry, sizes, base_);
    }
  }

  BlasProblem with_strides(const Yaml& entry) {
    for (const Yaml& part : entry.entries()) {
      if (part.has_key("count")) {
        job_.idle_keys.insert(part.key());
      } else if (!part.is_among("sizes stridesA stridesB stridesC stridesD")) {
        part.reject("the key sizes, count, or stridesA to stridesD");
      }
    }
    BlasProblem problem = base_;
    for (const auto& [key, operand] :
         {std::pair("stridesA", &problem.a), std::pair("stridesB", &problem.b),
          std::pair("stridesC", &problem.c), std::pair("stridesD", &problem.d)}) {
      Sizes strides = read_numbers(entry[key]);
      strides.resize(3, -1);
      const bool is_input = operand == &problem.a || operand == &problem.b;
      if (std::abs(strides[0]) != 1 || strides[1] == 0 || (strides[2] == 0 && !is_input)) {
        entry[key].refuse("the tuner takes a first stride of 1, and 0 only for A's or B's batch");
      }
      operand->leading = std::max(operand->leading, strides[1]);
      operand->is_shared = operand->is_shared || strides[2] == 0;
      if (strides[2] > 0) {
        job_.notes.insert("a batch's stride is given: its matrices follow each other with no gap");
      }
    }
    return problem;
  }

  const BlasProblem& base_;
  const size_t indices_;
  Job& job_;
  Sizes least_leading_ = Sizes(4);
};

}  // namespace

std::vector<BlasProblem> read_sizes(const Yaml& sizes, const BlasProblem& problem, bool is_batched,
                                    Job& job) {
  SizeReader reader(problem, is_batched, job);
  std::vector<Yaml> entries;
  for (const Yaml& item : sizes.items()) {
    for (const Yaml& entry : item.entries()) {
      if (entry.has_key("MinStride")) {
        reader.read_least_strides(entry);
      } else {
        entries.push_back(entry);
      }
    }
  }
  if (entries.empty()) {
    sizes.reject("at least one size");
  }
  std::ranges::for_each(entries, [&](const Yaml& entry) { reader.read(entry); });
  return std::move(reader.problems);
}

}  // namespace tw::tune
