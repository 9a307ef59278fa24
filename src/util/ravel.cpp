#include <algorithm>

#include "lisse/shorthand.h"
#include "lisse/tree_util.h"
#include "primitives/rules.h"

namespace lisse::flat {

Array ravel(const Arrays& arrays, Caller /*caller*/) {
  if (arrays.empty()) return lax::full({0}, 0, default_float());
  ElementType common{arrays[0].dtype()};
  for (const Array& array : arrays) common = promote(common, {array.dtype()});
  Arrays vectors;
  for (const Array& array : arrays) vectors.push_back(lax::reshape(cast(array, common), {array.size()}));
  return lax::concatenate(vectors, 0);
}

Arrays unravel(const ArrayLike& vector, const std::vector<ArrayType>& types) {
  Ints sizes;
  Dim total = 0;
  for (const ArrayType& type : types) {
    sizes.push_back(element_count(type.shape).value());
    total = total + sizes.back();
  }
  if (vector.shape() != Shape{total}) {
    throw ShapeError(fmt::format("unravel needs a vector of {} elements, but got {}", total, vector.type()));
  }
  const bool is_mixed =
      std::any_of(types.begin(), types.end(), [&](const ArrayType& type) { return type.dtype != types[0].dtype; });
  Arrays arrays = lax::split(vector, sizes);
  for (size_t i = 0; i < arrays.size(); ++i) {
    arrays[i] = lax::reshape(is_mixed ? cast(arrays[i], {types[i].dtype}) : arrays[i], types[i].shape);
  }
  return arrays;
}

}  // namespace lisse::flat
