// How the ranks of a group find each other in a store that earlier groups may have used.
#pragma once

#include "dist/meet/mesh.h"

namespace tw::dist {

// Fails if a rank is missing or there twice, or if they differ on `size`.
std::unique_ptr<Mesh> call_roll(const Meeting& meeting, int rank, int size);

}  // namespace tw::dist
