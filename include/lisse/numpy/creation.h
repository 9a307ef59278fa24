// Making arrays. With no dtype, the result has the default float type, or the type of the values it is made from.
#pragma once

#include "lisse/numpy/arguments.h"

namespace lisse {
inline namespace numpy {

// From literals: `array({1, 2, 3})`, `array({{1.0, 2.0}, {3.0, 4.0}})`. For a std::vector, see Array::from_vector.
Array array(std::initializer_list<Scalar> values, OptionalDType dtype = {}, Caller = {});
Array array(std::initializer_list<std::initializer_list<Scalar>> rows, OptionalDType dtype = {}, Caller = {});
// Naming a dtype makes a weak array strong.
Array asarray(const ArrayLike& x, OptionalDType dtype = {});
// The same values in another dtype.
Array astype(const ArrayLike& x, DType dtype);
// The same bytes as another dtype. If the widths differ, so does the size of the last axis.
Array view(const ArrayLike& x, DType dtype);

// Arrays that hold one value throughout.
Array zeros(const Shape& shape, OptionalDType dtype = {}, Caller = {});
Array ones(const Shape& shape, OptionalDType dtype = {}, Caller = {});
Array empty(const Shape& shape, OptionalDType dtype = {}, Caller = {});  // holds zeros
Array full(const Shape& shape, const ArrayLike& fill_value, OptionalDType dtype = {});
// The same, with the shape and dtype of x unless others are given.
Array zeros_like(const ArrayLike& x, OptionalDType dtype = {}, const std::optional<Shape>& shape = {});
Array ones_like(const ArrayLike& x, OptionalDType dtype = {}, const std::optional<Shape>& shape = {});
Array empty_like(const ArrayLike& x, OptionalDType dtype = {}, const std::optional<Shape>& shape = {});
Array full_like(const ArrayLike& x, const ArrayLike& fill_value, OptionalDType dtype = {},
                const std::optional<Shape>& shape = {});

// From `start`, or 0, up to but not including `stop`.
Array arange(const Scalar& stop, OptionalDType dtype = {}, Caller = {});
Array arange(const Scalar& start, const Scalar& stop, const Scalar& step = 1, OptionalDType dtype = {}, Caller = {});

struct SpacingOptions {
  bool endpoint = true;
  OptionalDType dtype{};
  int64_t axis = 0;  // where the new axis goes, if the ends are arrays
};
// `num` values, evenly spaced.
Array linspace(const ArrayLike& start, const ArrayLike& stop, int64_t num = 50, const SpacingOptions& options = {});
// `base` to the power of each value of linspace.
Array logspace(const ArrayLike& start, const ArrayLike& stop, int64_t num = 50, const ArrayLike& base = {10.0, nullptr},
               const SpacingOptions& options = {});
// `num` values, each the same multiple of the one before.
Array geomspace(const ArrayLike& start, const ArrayLike& stop, int64_t num = 50, const SpacingOptions& options = {});

struct MeshgridOptions {
  bool cartesian = true;  // Python's indexing="xy": the first two axes change places
  bool sparse = false;
};
// For each vector, its coordinate at every point of the grid that they span.
Arrays meshgrid(Span<Array> vectors, const MeshgridOptions& options = {}, Caller = {});
// The index along each axis of every element of `shape`, stacked.
Array indices(const Shape& shape, OptionalDType dtype = {}, Caller = {});

// In these, `k` and `offset` count diagonals above the main one.
Array eye(Dim rows, std::optional<Dim> columns = {}, const ArrayLike& k = {0, nullptr}, OptionalDType dtype = {},
          Caller = {});
Array identity(Dim size, OptionalDType dtype = {}, Caller = {});
// Ones on and below a diagonal; and x with zeros above one, or below.
Array tri(Dim rows, std::optional<Dim> columns = {}, int64_t k = 0, OptionalDType dtype = {}, Caller = {});
Array tril(const ArrayLike& x, int64_t k = 0);
Array triu(const ArrayLike& x, int64_t k = 0);
// A vector as a diagonal matrix, or a matrix's diagonal.
Array diag(const ArrayLike& x, int64_t k = 0);
Array diagflat(const ArrayLike& x, int64_t k = 0);
Array diagonal(const ArrayLike& x, int64_t offset = 0, int64_t axis1 = 0, int64_t axis2 = 1);

}  // namespace numpy
}  // namespace lisse
