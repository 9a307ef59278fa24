// The C++ spellings of the arguments that Python leaves as None.
#pragma once

#include <initializer_list>
#include <optional>

#include "lisse/array.h"

namespace lisse {
inline namespace numpy {

// An array argument that isn't given: `clip(x, none, 1)`.
inline const ArrayLike none{Array(), nullptr};

using OptionalDType = std::optional<DType>;
using OptionalAxis = std::optional<int64_t>;

// One axis, a list of them, or every axis: `-1`, `{0, 2}` or `{}`. Axes may count from the end.
class AxisSet {
 public:
  AxisSet() = default;
  AxisSet(std::nullopt_t) {}
  AxisSet(int64_t axis) : listed_(Axes{axis}) {}
  AxisSet(std::initializer_list<int64_t> axes) : listed_(axes) {}
  AxisSet(const Axes& axes) : listed_(axes) {}

  // Nothing, for every axis.
  const std::optional<Axes>& listed() const { return listed_; }

 private:
  std::optional<Axes> listed_;
};

}  // namespace numpy
}  // namespace lisse
