// A TensileLite config as a whole. Each size of a group meets each of its bias types, activations
// and axes of the bias.
#include <algorithm>
#include <span>

#include "core/general_matmul.h"
#include "tune/tuner/tensile.h"

namespace tw::tune {
namespace {

// A size group's BenchmarkFinalParameters.
struct Finals {
  Finals(const Yaml& group, Job& job)
      : bias_types(group["BiasTypeArgs"]),
        activations(group["ActivationArgs"]),
        axes(group["FactorDimArgs"]) {
    const Yaml list = group["BenchmarkFinalParameters"];
    for (const Yaml& item : list.items()) {
      for (const Yaml& entry : item.entries()) {
        if (entry.has_key("ProblemSizes")) {
          sizes.push_back(entry);
        } else if (entry.has_key("BiasTypeArgs")) {
          bias_types = entry;
        } else if (entry.has_key("ActivationArgs")) {
          activations = entry;
        } else if (entry.has_key("FactorDimArgs") || entry.has_key("BiasDimArgs")) {
          axes = entry;
        } else if (entry.has_key("ICacheFlush")) {
          job.idle_keys.insert(entry.key());
        } else {
          entry.reject("the key ProblemSizes, BiasTypeArgs, ActivationArgs or FactorDimArgs");
        }
      }
    }
    if (sizes.empty()) {
      sizes.push_back(group["ProblemSizes"]);
    }
  }

  std::vector<Yaml> sizes;
  Yaml bias_types;
  Yaml activations;
  Yaml axes;
};

class ConfigReader {
 public:
  explicit ConfigReader(const std::filesystem::path& path) : config_(Yaml::read(path)) {}

  Job read() {
    const Yaml problems = config_["BenchmarkProblems"];
    if (problems.items().empty()) {
      problems.reject("a list of problems");
    }
    note_idle_keys(config_, {"BenchmarkProblems", "GlobalParameters"});
    for (const Yaml& problem : problems.items()) {
      if (problem.items().size() < 2) {
        problem.reject("a problem type, and then size groups");
      }
      job_.unless_refused([&] { read_problem(problem.items()); });
    }
    return std::move(job_);
  }

 private:
  void note_idle_keys(const Yaml& map, std::initializer_list<std::string_view> others) {
    for (const Yaml& entry : map.entries()) {
      const auto is_entry = [&](std::string_view key) { return entry.has_key(key); };
      const bool is_unset = entry.is_null() && !entry.has_key("LibraryClient");
      if (!is_unset && std::ranges::none_of(others, is_entry)) {
        job_.idle_keys.insert(entry.key());
      }
    }
  }

  void read_problem(const std::vector<Yaml>& parts) {
    const Yaml& type = parts[0];
    const BlasProblem base = read_problem_type(type, config_["GlobalParameters"], job_);
    for (const Yaml& group : std::span(parts).subspan(1)) {
      note_idle_keys(group,
                     {"BenchmarkCommonParameters", "ForkParameters", "BenchmarkFinalParameters"});
      const Finals finals(group, job_);
      const std::set<Fork> forks = read_forks(group, job_);
      for (const BlasProblem& variant : variants(base, type, finals)) {
        for (const Yaml& sizes : finals.sizes) {
          add_sizes(variant, type, sizes, forks);
        }
      }
    }
  }

  void add_sizes(const BlasProblem& variant, const Yaml& type, const Yaml& sizes,
                 const std::set<Fork>& forks) {
    const bool is_batched = !type["Batched"].is_null() && type["Batched"].flag();
    std::vector<BlasProblem> problems = read_sizes(sizes, variant, is_batched, job_);
    if (!type["GroupedGemm"].is_null() && type["GroupedGemm"].flag()) {
      problems = grouped(problems, job_);
    }
    for (const BlasProblem& problem : problems) {
      add_blas_problem(job_, problem, sizes.place(), forks);
    }
  }

  std::vector<BlasProblem> variants(BlasProblem problem, const Yaml& type, const Finals& finals) {
    const std::set<tw_activation> activations = read_activations(problem, type, finals);
    const std::set<DType> bias_types = read_bias_types(problem, type, finals);
    std::vector<BlasProblem> all;
    for (const Per axis : read_axes(finals.axes)) {
      problem.bias = read_axis(type["UseBias"], axis);
      problem.alpha_vector = read_axis(type["UseScaleAlphaVec"], axis);
      for (const DType bias_type : bias_types) {
        problem.bias_type = bias_type;
        for (const tw_activation activation : activations) {
          BlasProblem& variant = all.emplace_back(problem);
          variant.activation = activation;
          if (variant.is_gradient && activation != TW_ACTIVATION_NONE && !variant.e_type) {
            variant.e_type = variant.d.dtype;
          }
        }
      }
    }
    return all;
  }

  static std::set<Per> read_axes(const Yaml& list) {
    std::set<Per> axes;
    for (const Yaml& item : list.items()) {
      axes.insert(item.flag() ? Per::n : Per::m);
    }
    return axes.empty() ? std::set{Per::m} : axes;
  }

  // 1 is along M, 2 along N, and 3 whichever the size group says.
  static Per read_axis(const Yaml& use, Per chosen) {
    return std::array{Per::nothing, Per::m, Per::n, chosen}.at(use.is_null() ? 0
                                                                             : use.integer(0, 3));
  }

  static std::set<DType> read_bias_types(const BlasProblem& problem, const Yaml& type,
                                         const Finals& finals) {
    const Yaml list = finals.bias_types.is_off() ? type["BiasDataTypeList"] : finals.bias_types;
    std::set<DType> types;
    for (const Yaml& code : list.items()) {
      types.insert(read_type_code(code)[0]);
    }
    return types.empty() ? std::set{problem.d.dtype} : types;
  }

  std::set<tw_activation> read_activations(const BlasProblem& problem, const Yaml& type,
                                           const Finals& finals) {
    const Yaml family = type["ActivationType"];
    const bool is_on = !type["Activation"].is_null() && type["Activation"].flag();
    if (!is_on || family.is_null()) {
      if (is_on || !family.is_null() || !finals.activations.is_off()) {
        job_.notes.insert(
            "an activation takes both Activation: True and an ActivationType; as in TensileLite, "
            "it is off without them");
      }
      return {TW_ACTIVATION_NONE};
    }
    if (!family.word().ends_with("all")) {
      return {read_activation(family, problem)};
    }
    std::set<tw_activation> activations;
    for (const Yaml& arguments : finals.activations.items()) {
      for (const Yaml& argument : arguments.items()) {
        job_.unless_refused(
            [&] { activations.insert(read_activation(argument["Enum"], problem)); });
      }
    }
    return finals.activations.is_off() ? std::set{TW_ACTIVATION_NONE} : activations;
  }

  static tw_activation read_activation(const Yaml& name, const BlasProblem& problem) {
    const std::optional<tw_activation> activation = blas_activation(name.word());
    if (!activation) {
      name.refuse("the library has no such activation");
    }
    if (*activation != TW_ACTIVATION_NONE && name.word().starts_with('d') != problem.is_gradient) {
      name.refuse("dgelu and drelu go with Gradient, and no other activation does");
    }
    if (problem.d.dtype == DType::f64 && !curve_of(*activation).is_piecewise_linear()) {
      name.refuse("in f64 the library has only activations that are made of straight lines");
    }
    return *activation;
  }

  const Yaml config_;
  Job job_;
};

}  // namespace

Job read_tensile_config(const std::filesystem::path& path) {
  return ConfigReader(path).read();
}

}  // namespace tw::tune
