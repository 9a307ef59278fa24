// Reductions over segments, as in jax.ops.
#pragma once

#include "lisse/indexing.h"

namespace lisse::ops {

// Row i of the result combines the rows of `data` whose id is i; `segment_ids` has the shape of data's leading axes.
// An empty segment gets the reduction's identity. Ids out of range, negative ones too, are dropped unless `mode` says
// otherwise. Without `num_segments` the greatest id decides, so the ids must then be known.
Array segment_sum(const ArrayLike& data, const ArrayLike& segment_ids, std::optional<Dim> num_segments = {},
                  OutOfBounds mode = OutOfBounds::kDrop);
Array segment_prod(const ArrayLike& data, const ArrayLike& segment_ids, std::optional<Dim> num_segments = {},
                   OutOfBounds mode = OutOfBounds::kDrop);
Array segment_max(const ArrayLike& data, const ArrayLike& segment_ids, std::optional<Dim> num_segments = {},
                  OutOfBounds mode = OutOfBounds::kDrop);
Array segment_min(const ArrayLike& data, const ArrayLike& segment_ids, std::optional<Dim> num_segments = {},
                  OutOfBounds mode = OutOfBounds::kDrop);

}  // namespace lisse::ops
