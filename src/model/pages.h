// Advice to the system on how memory will be used.
#pragma once

#include <string_view>

namespace tw::model {

// For bytes of a MappedFile: maps their pages all at once, which is faster than a fault for each;
// and takes them out of the process's memory again. They can be read in either state.
void load_pages(std::string_view bytes);
void release_pages(std::string_view bytes);

void use_small_pages(std::string_view bytes);

}  // namespace tw::model
