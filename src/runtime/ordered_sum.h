// The sum of an exchange, which has the same bits whatever carries its terms.
#pragma once

#include <cstddef>

#include "lisse/shape.h"

namespace lisse {

// Adds `bytes` of each term, from the first to the last, and writes the sum to each target. A target may be a term.
void sum_in_order(DType dtype, Span<const std::byte*> terms, size_t bytes, Span<std::byte*> targets);

// Where piece `rank` of `members` begins, in a block of `bytes` that is cut between its elements.
inline size_t piece_start(DType dtype, size_t bytes, size_t rank, size_t members) {
  return bytes / itemsize(dtype) * rank / members * itemsize(dtype);
}

}  // namespace lisse
