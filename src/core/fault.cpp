#include "core/fault.h"

#include "core/error.h"

namespace tw {

void fail_with_fault(Fault fault, int index) {
  const auto refuse = [&](const char* what, const char* unit, const char* expected) {
    return Error(TW_ERROR_ARGUMENT,
                 fmt::format("{} does not fit {} {}; expected {}", what, unit, index, expected));
  };
  switch (fault) {
    case Fault::query_starts:
      throw refuse("attention's query_starts", "sequence",
                   "rising rows of q, at most max_queries apart");
    case Fault::key_starts:
      throw refuse("attention's key_starts", "sequence",
                   "rising rows of k, at most max_keys apart");
    case Fault::key_lengths:
      throw refuse("attention's key_lengths", "sequence",
                   "a length that the cache holds, and that counts any new keys");
    case Fault::positions:
      throw refuse("RoPE's positions", "row", "a place that the cache holds");
    case Fault::table_positions:
      throw refuse("RoPE's positions", "row", "a row that cos and sin have");
    case Fault::targets:
      throw refuse("cross-entropy's targets", "row", "the number of a class, or ignore_index");
    case Fault::group_sizes:
      throw refuse("matmul's group_ends or group_rows", "group",
                   "rows that a has, and ends that do not fall");
    case Fault::ids:
      throw refuse("the embedding's ids", "row", "the number of a row of the weights");
    case Fault::logits:
      fail(TW_ERROR_ARGUMENT, "the logits of row {} are all NaN or -infinity; expected a number",
           index);
    default:
      throw refuse("attention's page_table", "sequence", "numbers of pages of k");
  }
}

}  // namespace tw
