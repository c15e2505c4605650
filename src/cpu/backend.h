// The CPU back end, as the rest of the library sees it.
#pragma once

#include "core/backend.h"

namespace tw::cpu {

inline constexpr int max_thread_count = 1024;

Backend& backend();

// 0 restores the default.
void set_thread_count(int count);
int thread_count();

}  // namespace tw::cpu
