// The shared relayout, from a tensor whose rows are places.
#pragma once

#include "common/conv_arguments.h"
#include "portable/relayout.h"

namespace tw::portable {

template <class T, int height>
using RelayoutPlaces = Relayout<T, PlaceMatrix, height>;

}  // namespace tw::portable
