// The check of sampling settings, which a model makes before it reads a prompt.
#pragma once

#include "tilewright/sample.h"

namespace tw::api {

void check_sampling(const tw_sampling& sampling);

}  // namespace tw::api
