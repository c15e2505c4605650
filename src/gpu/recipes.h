// What is worked out once for each shape of an op: its pick, its name and its loaded kernels.
#pragma once

#include <map>
#include <string>
#include <tuple>

#include "gpu/gpu.h"

namespace tw::gpu {

// Each thread remembers its recent recipes, so a repeated call takes no lock and builds no text.
// The result of make() lasts until the thread's next call for this kind of shape.
template <class Shape, class Make>
const auto& remembered_recipe(const Gpu& gpu, const Shape& shape, std::string_view kernel,
                              Make make) {
  constexpr size_t capacity = 4096;
  using Key = std::tuple<const Gpu*, Shape, std::string>;
  thread_local std::map<Key, decltype(make()), std::less<>> recipes;

  if (const auto known = recipes.find(std::tuple(&gpu, shape, kernel)); known != recipes.end()) {
    return known->second;
  }
  Key key(&gpu, shape, kernel);  // `kernel` may be the name in a recipe that is about to go
  auto recipe = make();
  if (recipes.size() == capacity) {
    recipes.clear();
  }
  return recipes.emplace(std::move(key), std::move(recipe)).first->second;
}

}  // namespace tw::gpu
