#include "tune/compile/compile.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "cpu/backend.h"
#include "cpu/threads.h"
#include "gpu/disk_cache.h"
#include "tune/compile/usual_calls.h"

namespace tw::tune {
namespace {

using Names = std::vector<std::string>;

void require_known(const char* what, const Names& given, const std::set<std::string>& known) {
  for (const std::string& name : given) {
    if (!known.contains(lower_case(name))) {
      fail(TW_ERROR_ARGUMENT, "the {} is {:?}; expected one of {}", what, name,
           fmt::join(known, ", "));
    }
  }
}

bool allows(const Names& given, const std::string& name) {
  return given.empty() || std::ranges::count(given, name, lower_case) > 0;
}

// Those that the options ask for, with only those types.
std::vector<UsualOp> chosen_ops(const CompileOptions& options) {
  std::vector<UsualOp> chosen;
  std::set<std::string> names;
  std::set<std::string> types;
  for (UsualOp op : usual_ops()) {
    names.insert(op.name);
    if (allows(options.ops, op.name) && (options.model.empty() || !options.ops.empty())) {
      types.insert(op.types.begin(), op.types.end());
      std::erase_if(op.types,
                    [&](const std::string& type) { return !allows(options.types, type); });
      chosen.push_back(op);
    }
  }
  require_known("op", options.ops, names);
  if (chosen.empty() && !options.types.empty()) {
    fail(TW_ERROR_ARGUMENT, "a type is given with no op; a model has its own types");
  }
  require_known("type", options.types, types);
  if (!options.model.empty()) {
    chosen.push_back({"model", {""}, [&](tw_device device, const std::string& /*type*/) {
                        make_model_calls(device, options.model);
                      }});
  }
  return chosen;
}

}  // namespace

std::vector<KernelReport> list_kernels(const CompileOptions& options) {
  CompileTarget target = parse_target(options.target);
  if (options.processors > 0) {
    target.gpu.processors = options.processors;
  }
  std::vector<KernelReport> reports;
  std::set<std::string> seen;
  for (const UsualOp& op : chosen_ops(options)) {
    const std::vector<LaunchedKernel> kernels = record_kernels(target.gpu, [&](tw_device device) {
      for (const std::string& type : op.types) {
        op.make_calls(device, type);
      }
    });
    const size_t count =
        options.sample > 0 ? std::min<size_t>(options.sample, kernels.size()) : kernels.size();
    for (size_t index = 0; index < count; ++index) {
      const LaunchedKernel& kernel = kernels[index * kernels.size() / count];
      const std::string hash = gpu::digest(kernel.source.type);
      if (seen.insert(hash).second) {
        reports.push_back(
            {op.name, kernel,
             fmt::format("{}/{}/{}_{:.8}", target.name(), op.name, kernel.source.name, hash)});
      }
    }
  }
  return reports;
}

std::vector<KernelReport> compile_kernels(const CompileOptions& options,
                                          const std::function<void(size_t, size_t)>& on_done) {
  std::vector<KernelReport> reports = list_kernels(options);
  const Compiler compiler(parse_target(options.target), options.out, options.clang);
  const auto stem = [&](const KernelReport& report) { return absolute(options.out / report.file); };
  for (const KernelReport& report : reports) {
    create_directories(stem(report).parent_path());
  }
  std::atomic<size_t> done = 0;
  std::atomic<bool> has_failed = false;
  cpu::parallel_for(std::ssize(reports), cpu::thread_count(), [&](int64_t index, int /*worker*/) {
    if (has_failed) {
      return;
    }
    KernelReport& report = reports[index];
    try {
      report.figures = compiler.compile(report.kernel.source, stem(report));
    } catch (const std::exception& error) {
      report.failure = error.what();
      has_failed = true;
    }
    if (on_done) {
      on_done(++done, reports.size());
    }
  });
  for (const KernelReport& report : reports) {
    if (!report.failure.empty()) {
      fail(TW_ERROR_COMPILER, "{}: {}", report.file, report.failure);
    }
  }
  return reports;
}

}  // namespace tw::tune
