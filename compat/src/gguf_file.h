// An open GGUF file, with the strings that the interface hands out.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tensorcore/gguf.h"
#include "tilewright/gguf.h"

struct tc_gguf_file {
  struct Entry {
    const tw_gguf_entry* stored;
    std::string text;  // of a lone string, so that it ends in a null
  };

  std::shared_ptr<const tw_gguf> stored;
  std::map<std::string_view, Entry> entries;
  std::deque<std::string> names;
  std::vector<tc_gguf_tensor_info> tensors;
};
