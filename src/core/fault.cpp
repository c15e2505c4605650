#include "core/fault.h"

#include "core/error.h"

namespace tw {

void fail_with_fault(Fault fault, int sequence) {
  const auto refuse = [&](const char* name, const char* expected) {
    return Error(TW_ERROR_ARGUMENT,
                 fmt::format("attention's {} does not fit sequence {}; expected {}", name, sequence,
                             expected));
  };
  switch (fault) {
    case Fault::query_starts:
      throw refuse("query_starts", "rising rows of q, at most max_queries apart");
    case Fault::key_starts:
      throw refuse("key_starts", "rising rows of k, at most max_keys apart");
    case Fault::key_lengths:
      throw refuse("key_lengths", "a length that the cache holds, and that counts any new keys");
    default:
      throw refuse("page_table", "numbers of pages of k");
  }
}

}  // namespace tw
