// The settings, as a cache key.
#pragma once

#include "lisse/config.h"

namespace lisse::config {

// Differs between any two settings under which a function could trace differently.
uint32_t fingerprint();

}  // namespace lisse::config
