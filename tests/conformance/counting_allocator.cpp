#include "conformance/counting_allocator.h"

namespace tw::test {

tw_status run_with(CountingAllocator& allocator, const Target& target, const OpCall& call) {
  const tune::Stream stream(target.device);
  const tw_allocator functions = allocator.functions();
  tw_context context = stream.context(target.kernel());
  context.allocator = &functions;
  const tw_status status = call(context);
  tune::require_ok(tw_synchronize(&context));
  EXPECT_TRUE(allocator.is_balanced());
  return status;
}

size_t expect_allocator_may_fail(const Target& target, const ScratchTrial& trial) {
  CountingAllocator generous(target.device);
  trial.reset();
  EXPECT_EQ(run_with(generous, target, trial.call), TW_OK) << tw_last_error();
  trial.expect_right_result();
  for (size_t limit = 0; limit < generous.given(); ++limit) {
    CountingAllocator failing(target.device, limit);
    trial.reset();
    EXPECT_EQ(run_with(failing, target, trial.call), TW_ERROR_MEMORY) << "request " << limit;
    trial.expect_outputs_untouched();
  }
  return generous.given();
}

}  // namespace tw::test
