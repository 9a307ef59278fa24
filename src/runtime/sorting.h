// A stable sort of rows of unsigned integers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lisse {

// Its arrays are the uint64 keys, of which the first counts most, and then for each row the int64 positions that sort
// it.
struct SortRoutine {
  size_t keys = 0;
  int64_t rows = 0, length = 0;

  void operator()(std::byte* const* data) const;
};

}  // namespace lisse
