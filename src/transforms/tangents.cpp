#include "transforms/tangents.h"

#include "lisse/error.h"
#include "primitives/rules.h"

namespace lisse {

Arrays checked_tangents(Inputs tangents, Types types, const char* what) {
  if (tangents.size() != types.size()) {
    throw TreeError(fmt::format("each of {} values needs a {}, but got {}", types.size(), what, tangents.size()));
  }
  Arrays results(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    const Array& tangent = tangents[i];
    if (tangent.is_null() || !is_inexact(types[i].dtype)) continue;
    const auto mismatch = [&] {
      return fmt::format("a {} must have the type of its value, {}, but got {}", what, types[i], tangent.type());
    };
    if (tangent.shape() != types[i].shape) throw ShapeError(mismatch());
    const bool adapts = tangent.weak() && promote(tangent.type().element(), {types[i].dtype}).dtype == types[i].dtype;
    if (tangent.dtype() != types[i].dtype && !adapts) throw DTypeError(mismatch());
    results[i] = tangent.dtype() == types[i].dtype ? tangent : cast(tangent, types[i].element());
  }
  return results;
}

Arrays instantiated(Inputs tangents, Types types) {
  Arrays results;
  results.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i) results.push_back(or_zeros(tangents[i], types[i]));
  return results;
}

}  // namespace lisse
