// Where the counts behind lisse::stats() are kept.
#pragma once

#include "lisse/stats.h"

namespace lisse {

// For example count(&Stats::traces).
void count(int64_t Stats::* counter, int64_t amount = 1);

}  // namespace lisse
