// Our own threads, for where OpenMP's cannot be used.
#pragma once

#include <functional>

namespace tw::cpu {

using TeamWork = std::function<void(int worker, int team_size)>;

// Runs `work` on up to `size` threads at once, the caller being worker 0. The team is smaller if
// the system refuses threads, and is the caller alone while another caller has it.
void run_on_team(int size, const TeamWork& work);

}  // namespace tw::cpu
