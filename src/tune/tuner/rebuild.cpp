// The assembly loop: an edited kernel is served only for the problems on which it passed its check.
#include <algorithm>

#include "core/error.h"
#include "core/whole_file.h"
#include "gpu/disk_cache.h"
#include "gpu/edited_kernel.h"
#include "select/tuned_picks.h"
#include "tune/chosen_device.h"
#include "tune/compile/program.h"
#include "tune/text.h"
#include "tune/tuner/kernel_files.h"
#include "tune/tuner/outputs.h"
#include "tune/tuner/testbed.h"
#include "tune/tuner/tuner.h"

namespace tw::tune {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> assembler_command(tw_device device, const TunerOptions& options) {
  const std::string& target = gpu_of(device).target().name;
  std::vector<std::string> command = {"ptxas", "--gpu-name=" + target};
  if (device.kind == TW_HIP) {
    command = amd_assembler_command(options.assembler.empty() ? find_amd_clang() : "", target);
  }
  command[0] = options.assembler.empty() ? command[0] : options.assembler;
  std::ranges::copy(options.assembler_arguments, std::back_inserter(command));
  for (const std::string& argument : options.linker_arguments) {
    command.insert(command.end(), {"-Xlinker", argument});
  }
  return command;
}

std::string assemble(const KernelFiles& files, const TunerOptions& options) {
  if (files.device.kind == TW_CUDA && options.assembler.empty() &&
      options.assembler_arguments.empty()) {
    return read_whole_file(files.assembly);  // the driver assembles PTX as it loads it
  }
  const fs::path output = fs::path(files.assembly).replace_extension(".out");
  std::vector<std::string> command = assembler_command(files.device, options);
  command.insert(command.end(), {files.assembly, "-o", output});
  run_program(command, "name an assembler with --assembler");
  std::string binary = read_whole_file(output);
  remove(output);
  return binary;
}

class Rebuild {
 public:
  Rebuild(Worker& worker, const TunerOptions& options) : worker_(worker), options_(options) {}

  int run() {
    if (device_.kind == TW_CUDA && !options_.linker_arguments.empty()) {
      fail(TW_ERROR_ARGUMENT, "--linker-arg is given; PTX is not linked");
    }
    std::map<std::string, std::vector<Winner>> by_files;
    for (const auto& [place, winner] : worker_.journal.winners) {
      if (!winner.files.empty() && winner.device == describe(device_).name) {
        by_files[winner.files].push_back(winner);
      }
    }
    if (by_files.empty()) {
      fail(TW_ERROR_ARGUMENT, "{} has no GPU kernel that was tuned on {}", options_.out.string(),
           describe(device_).name);
    }
    label_simulated_times(describe(device_).name);
    for (const auto& [name, winners] : by_files) {
      try {
        rebuild_kernel(KernelFiles(worker_.folder, device_, name), winners);
      } catch (const Error& error) {
        report(fmt::format("{}: {}", name, error.what()));
      }
    }
    write_outputs(worker_.folder, worker_.journal, {});
    fmt::print("{} of {} kernels had changed\n", changed_, by_files.size());
    return status_;
  }

 private:
  void report(std::string_view failure) {
    fmt::print(stderr, "tilewright: {}\n", failure);
    status_ = EXIT_FAILURE;
  }

  void rebuild_kernel(const KernelFiles& files, std::vector<Winner> winners) {
    files.follow_source(worker_.journal);
    const std::string assembly = gpu::digest(read_whole_file(files.assembly));
    const bool is_original = assembly == worker_.journal.hashes[files.name].original &&
                             options_.assembler_arguments.empty() &&
                             options_.linker_arguments.empty();
    const std::string from =
        is_original
            ? ""
            : gpu::digest(fmt::format("{}{}{}", assembly, gpu::headers_digest(),
                                      fmt::join(assembler_command(device_, options_), "\n")));
    std::erase_if(winners, [&](const Winner& winner) {
      return winner.edited_from == from && (is_original || exists(worker_.folder / winner.edit));
    });
    if (winners.empty()) {
      return;
    }
    ++changed_;
    const std::string binary = is_original ? "" : assemble(files, options_);
    for (Winner& winner : winners) {
      winner.edited_from = from;
      winner.edit.clear();
      if (is_original || try_edit(winner, binary)) {
        worker_.journal.add(winner);
      }
    }
  }

  bool try_edit(Winner& winner, const std::string& binary) {
    const Problem problem = logged_problem(select::MatmulKey::parse(winner.key));
    Testbed testbed(device_, problem, true);
    const select::GemmShape shape = testbed.probe().shape.value();
    if (keep_source(worker_.folder, device_, shape, winner.kernel) != winner.files) {
      fail(TW_ERROR_FORMAT, "{} now needs another kernel; tune it again", winner.problem);
    }
    winner.edit =
        "kernels/" + gpu::edit_file_name(main_loop(device_, shape, winner.kernel), binary);
    write_whole_file(worker_.folder / winner.edit, binary);
    const std::string named = winner.kernel + std::string(select::edit_marker);
    const std::string edited = named + (worker_.folder / winner.edit).string();
    const double limit = testbed.time_limit(options_.timeout);
    const Attempt attempt =
        worker_.attempt({winner.device, winner.problem, named + winner.edit}, limit,
                        [&](Attempt& it) { testbed.try_out(it, edited, Testbed::Scrutiny::edit); });
    if (attempt.outcome != Outcome::passed) {
      report(fmt::format("{} is not served: {}", winner.files, failure_text(attempt)));
      return false;
    }
    const std::vector<double> seconds = testbed.time({winner.kernel, edited});
    winner.edit_seconds = seconds[1];
    fmt::print("{}: {}: ok, {}; unedited {}\n", winner.files, winner.problem,
               quantity_text(seconds[1], "s"), quantity_text(seconds[0], "s"));
    return true;
  }

  Worker& worker_;
  const TunerOptions& options_;
  const tw_device device_ = chosen_device(options_.device);
  int changed_ = 0;
  int status_ = EXIT_SUCCESS;
};

}  // namespace

int rebuild(const TunerOptions& options) {
  if (!exists(options.out / "journal.txt")) {
    fail(TW_ERROR_FILE, "{} is not a folder that tilewright tune wrote", options.out.string());
  }
  return Worker::supervise(options.out,
                           [&](Worker& worker) { return Rebuild(worker, options).run(); });
}

}  // namespace tw::tune
