// Few cases among which every two options meet.
#pragma once

#include <functional>
#include <vector>

namespace tw::test {

// The level of each factor.
using Levels = std::vector<int>;

// Valid rows in which each level of a factor meets each level of every other factor, wherever a
// valid row can have both. `counts` has the number of levels of each factor. Always the same rows.
std::vector<Levels> covering_array(const Levels& counts,
                                   const std::function<bool(const Levels&)>& is_valid);

}  // namespace tw::test
