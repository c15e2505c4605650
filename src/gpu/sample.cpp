#include "gpu/sample.h"

#include "common/sample.h"
#include "gpu/gpu.h"
#include "gpu/relayout.h"
#include "select/config_text.h"

namespace tw::gpu {

KernelSource scan_logits_kernel(bool adds_noise) {
  return {"tw_scan_logits", "portable/sample/scan.h",
          fmt::format("portable::ScanLogits<{}>", adds_noise)};
}

KernelSource pick_token_kernel(bool filters) {
  return {"tw_pick_token", "portable/sample/pick.h",
          fmt::format("portable::PickToken<{}>", filters)};
}

const char* Gpu::sample(const Context& context, const Sample& problem) {
  using Arguments = SampleArguments;
  report_fault();
  select::parse_loop(context.kernel, target());
  const bool filters = problem.filters();
  const int segments = divide_up(problem.size, sample_segment);
  const int row_blocks = divide_up(segments, Arguments::scan_threads / target().lanes);
  const Launch scan = {
      .function = function(scan_logits_kernel(problem.temperature > 0 && !filters)),
      .threads = Arguments::scan_threads,
      .clusters = tile_grid(problem.rows, row_blocks, 1, {}).count};
  const Launch pick = {.function = function(pick_token_kernel(filters)),
                       .threads = filters ? Arguments::filter_threads : Arguments::pick_threads,
                       .shared_bytes = Arguments::shared_bytes,
                       .clusters = problem.rows};
  const Scratch best(*this, context, sizeof(Candidate) * problem.rows * segments);
  const Arguments arguments = {
      problem, segments, reinterpret_cast<Candidate*>(best.data()), {fault_word()}};
  launch(context.stream, scan, &arguments);
  launch(context.stream, pick, &arguments);
  return "portable";
}

}  // namespace tw::gpu
