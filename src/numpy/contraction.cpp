#include "numpy/contraction.h"

#include "lisse/numpy/shapes.h"
#include "numpy/common.h"

namespace lisse {
namespace {

// Drops the axes of x that broadcast against `other`, which then belong to `other` alone: nothing is copied.
void drop_broadcast_axes(Labelled& x, const Labelled& other) {
  Axes dropped;
  for (int64_t axis = 0; axis < x.array.ndim(); ++axis) {
    const int64_t theirs = other.labels.index_of(x.labels[axis]);
    if (theirs >= 0 && x.array.dim(axis) == 1 && other.array.dim(theirs) != 1) dropped.push_back(axis);
  }
  x.labels = pick(x.labels, other_axes(dropped, x.array.ndim()));
  x.array = squeeze(x.array, dropped);
}

Ints labels_missing_from(const Ints& labels, const Ints& other) {
  Ints missing;
  for (const int64_t label : labels) {
    if (!other.contains(label)) missing.push_back(label);
  }
  return missing;
}

}  // namespace

Array promoted_dot(const ArrayLike& a, const ArrayLike& b, const lax::DotDimensions& dimensions, OptionalDType dtype) {
  const ElementType common = common_element(a, b), result = dtype ? ElementType{*dtype} : common;
  const ElementType joint = promote(common, result), work = joint.dtype == bool_ ? ElementType{int32} : joint;
  if (a.type().element() == work && b.type().element() == work && result == work) {
    return lax::dot_general(a, b, dimensions);
  }
  return fuse(a, b, [&](const Array& a, const Array& b) {
    return cast(lax::dot_general(cast(a, work), cast(b, work), dimensions), result);
  });
}

Labelled contract(Labelled a, Labelled b, const Ints& wanted, OptionalDType dtype) {
  drop_broadcast_axes(a, b);
  drop_broadcast_axes(b, a);
  Ints batch;
  for (const int64_t label : wanted) {
    if (a.labels.contains(label) && b.labels.contains(label)) batch.push_back(label);
  }
  const auto result_labels = [&](const Ints& left, const Ints& right) {
    return joined(joined(batch, labels_missing_from(left, right)), labels_missing_from(right, left));
  };
  if (result_labels(a.labels, b.labels) != wanted && result_labels(b.labels, a.labels) == wanted) std::swap(a, b);

  lax::DotDimensions dimensions;
  for (const int64_t label : batch) {
    dimensions.lhs_batch.push_back(a.labels.index_of(label));
    dimensions.rhs_batch.push_back(b.labels.index_of(label));
  }
  for (const int64_t label : labels_missing_from(a.labels, wanted)) {
    dimensions.lhs_contracting.push_back(a.labels.index_of(label));
    dimensions.rhs_contracting.push_back(b.labels.index_of(label));
  }
  return {promoted_dot(a.array, b.array, dimensions, dtype), result_labels(a.labels, b.labels)};
}

Array arranged(const Labelled& x, const Ints& labels) {
  Axes order;
  for (const int64_t label : labels) order.push_back(x.labels.index_of(label));
  return transpose(x.array, order);
}

}  // namespace lisse
