#include <algorithm>

#include "base/format.h"
#include "jit/fused.h"
#include "lisse/lax.h"
#include "lisse/numpy/reductions.h"
#include "lisse/operators.h"
#include "lisse/ops.h"
#include "loops/scalar_op.h"
#include "numpy/formula.h"

namespace lisse::ops {
namespace {

using Update = Array (Selection::*)(const ArrayLike&, const IndexOptions&) const;

Array reduce_segments(const char* name, ScalarOp op, Update update, const Array& data, const Array& ids,
                      std::optional<Dim> count, OutOfBounds mode) {
  if (!is_integer(ids.dtype())) throw DTypeError(fmt::format("{} needs integer ids, but got {}", name, ids.type()));
  if (ids.ndim() > data.ndim() || !std::equal(ids.shape().begin(), ids.shape().end(), data.shape().begin())) {
    throw ShapeError(fmt::format("{} needs an id for each row of {}, but got {}", name, data.type(), ids.type()));
  }
  if (!count) count = ids.size() == 0 ? 0 : std::max<int64_t>(max(ids).item<int64_t>() + 1, 0);
  if (count->is_static() && count->value() < 0) {
    throw ValueError(fmt::format("{} got a negative number of segments, {}", name, *count));
  }
  Shape shape(data.shape().begin() + ids.ndim(), data.shape().end());
  shape.insert(shape.begin(), *count);
  const IndexOptions options{.mode = mode == OutOfBounds::kDefault ? OutOfBounds::kDrop : mode,
                             .wrap_negative_indices = false};
  return fused({data, ids}, [&](const Arrays& in) {
    const DType working = working_dtype(in[0].dtype());
    const Selection segments = at(lax::full(shape, identity_of(op, working), working), in[1]);
    return cast((segments.*update)(cast(in[0], {working}), options), {in[0].dtype()});
  });
}

}  // namespace

Array segment_sum(const ArrayLike& data, const ArrayLike& segment_ids, std::optional<Dim> num_segments,
                  OutOfBounds mode) {
  return reduce_segments("segment_sum", ScalarOp::kAdd, &Selection::add, data, segment_ids, num_segments, mode);
}

Array segment_prod(const ArrayLike& data, const ArrayLike& segment_ids, std::optional<Dim> num_segments,
                   OutOfBounds mode) {
  return reduce_segments("segment_prod", ScalarOp::kMul, &Selection::multiply, data, segment_ids, num_segments, mode);
}

Array segment_max(const ArrayLike& data, const ArrayLike& segment_ids, std::optional<Dim> num_segments,
                  OutOfBounds mode) {
  return reduce_segments("segment_max", ScalarOp::kMax, &Selection::max, data, segment_ids, num_segments, mode);
}

Array segment_min(const ArrayLike& data, const ArrayLike& segment_ids, std::optional<Dim> num_segments,
                  OutOfBounds mode) {
  return reduce_segments("segment_min", ScalarOp::kMin, &Selection::min, data, segment_ids, num_segments, mode);
}

}  // namespace lisse::ops
