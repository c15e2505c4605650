#include "cpu/matmul/tuned.h"

#include "cpu/matmul/general.h"
#include "cpu/matmul/matmul.h"
#include "select/tuned_matmul.h"

namespace tw::cpu {

const char* tuned_matmul(const Context& context, std::string_view device,
                         const GeneralMatmul& problem, bool is_basic) {
  const auto pick = select::find_tuned(device, problem);
  if (!pick) {
    return nullptr;
  }
  // A loop is named for the orientation in which it was timed.
  const GeneralMatmul known = select::is_known_transposed(problem) ? problem.transposed() : problem;
  Context tuned = context;
  tuned.kernel = pick->kernel;
  try {
    return is_basic ? matmul(tuned, known) : general_matmul(tuned, known);
  } catch (const Error& error) {
    if (error.status() != TW_ERROR_ARGUMENT) {
      throw;
    }
    // A kernel is refused before anything is written.
    if (pick->is_exact) {
      select::warn_of_unused_pick(pick->kernel, error.what());
    }
    return nullptr;
  }
}

}  // namespace tw::cpu
