// The writing end of the log that config::explain_cache_misses turns on.
#pragma once

#include "lisse/jit_settings.h"

namespace lisse {

void log_cache_miss(const std::string& message);

}  // namespace lisse
