// tilewright quantize: a GGUF file with weights of another type.
#include "tilewright/quantize.h"

#include <fmt/format.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <map>

#include "commands.h"
#include "os/files.h"
#include "os/process.h"

namespace tw::cli {
namespace {

struct Arguments {
  std::string source;
  std::string out;
  std::string type;
};

struct Report {
  int64_t percent = 0;
  int64_t weights_done = 0;
  std::map<std::string, int64_t> weights_by_type;
};

// A signal only asks the work to stop, so that it can remove its partial file.
std::atomic<int> caught_signal = 0;

void catch_signals() {
  for (const int number : os::stop_signals()) {
    if (std::signal(number, [](int caught) { caught_signal = caught; }) == SIG_IGN) {
      std::signal(number, SIG_IGN);  // as under nohup
    }
  }
}

int32_t show_progress(void* user, const tw_quantize_progress* progress) {
  Report& report = *static_cast<Report*>(user);
  report.weights_by_type[progress->type] += progress->weights_done - report.weights_done;
  report.weights_done = progress->weights_done;
  // A terminal's one line is rewritten; a log gets a line for each tenth.
  const bool is_terminal = os::is_terminal(stderr);
  const int64_t step = is_terminal ? 1 : 10;
  const int64_t percent = 100 * progress->weights_done / progress->weights_in_all;
  if (percent / step > report.percent / step) {
    const char end = is_terminal && percent < 100 ? '\r' : '\n';
    std::fputs(fmt::format("quantising: {}%{}", percent, end).c_str(), stderr);
  }
  report.percent = percent;
  return caught_signal;
}

void quantize(const Arguments& arguments) {
  catch_signals();
  Report report;
  const tw_status status = tw_quantize(arguments.source.c_str(), arguments.out.c_str(),
                                       arguments.type.c_str(), show_progress, &report);
  if (status == TW_ERROR_STOPPED) {
    // Ending by the signal tells a shell to stop its script too.
    std::signal(caught_signal, SIG_DFL);
    std::raise(caught_signal);
  }
  if (status != TW_OK) {
    throw std::runtime_error(tw_last_error());
  }
  fmt::print(
      "{:?}: {:.1f} MiB\n", arguments.out,
      static_cast<double>(std::filesystem::file_size(os::path_of(arguments.out))) / (1 << 20));
  for (const auto& [type, weights] : report.weights_by_type) {
    fmt::print("{:<6} {:>12} weights\n", type, weights);
  }
}

}  // namespace

void add_quantize(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand("quantize", "Make a GGUF file with weights of a type");
  command->add_option("SOURCE", arguments->source, "A GGUF file or a Hugging Face folder")
      ->required();
  command->add_option("OUT", arguments->out, "The GGUF file to write")->required();
  command->add_option("--type", arguments->type, "q4_0, q5_0, q8_0, q4_k, q6_k, f16, bf16 or f32")
      ->required();
  command->callback([arguments] { quantize(*arguments); });
}

}  // namespace tw::cli
