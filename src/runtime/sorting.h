// A stable sort of rows of unsigned integers.
#pragma once

#include <cstdint>

#include "lisse/containers.h"

namespace lisse {

// Writes, for each row, the positions that sort it. The first of the keys counts most.
void sort_rows(Span<const uint64_t*> keys, int64_t rows, int64_t length, int64_t* order);

}  // namespace lisse
