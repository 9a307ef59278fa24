// Fourier transforms of the rows of an array in memory.
#pragma once

#include "lisse/fft.h"

namespace lisse {

struct RowTransform {
  lax::FftType type;
  int64_t length;  // of the signal; at least 1
  double scale;    // multiplies the plain sums
  bool is_double;  // else the parts of each number are floats
};

// Runs on the thread pool. The sums are taken in float64, whatever the dtype.
void transform_rows(const RowTransform& transform, int64_t rows, const void* in, void* out);

}  // namespace lisse
