// Operations across the examples of an enclosing vmap that was given an axis_name, or across the devices along an axis
// of an enclosing shard_map. The innermost of that name is meant.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "lisse/array.h"

namespace lisse::lax {

// Every example gets the same result. Bools are summed as int32.
Array psum(const ArrayLike& x, const std::string& axis_name);
Array pmean(const ArrayLike& x, const std::string& axis_name);
Array pmax(const ArrayLike& x, const std::string& axis_name);
Array pmin(const ArrayLike& x, const std::string& axis_name);

struct GatherOptions {
  int64_t axis = 0;
  bool tiled = false;  // concatenates along `axis`, instead of making a new axis there
};
// The x of every example.
Array all_gather(const ArrayLike& x, const std::string& axis_name, GatherOptions options = {});

// This example's part of the sum. `axis` of x has one slice for each example; or with `tiled`, one block of slices.
Array psum_scatter(const ArrayLike& x, const std::string& axis_name, GatherOptions options = {});

// Sends slice i along `split_axis` to example i, and stacks what arrives along `concat_axis`. With `tiled`, the slices
// are blocks, which are concatenated.
Array all_to_all(const ArrayLike& x, const std::string& axis_name, int64_t split_axis, int64_t concat_axis,
                 bool tiled = false);

// Sends x from the first to the second example of each pair. One that is sent nothing gets zeros.
Array ppermute(const ArrayLike& x, const std::string& axis_name, const std::vector<std::pair<int64_t, int64_t>>& pairs);

// The same value, but counted as varying along the axis, so that its gradient inside shard_map isn't summed.
Array pvary(const ArrayLike& x, const std::string& axis_name);

// This example's position, as int32.
Array axis_index(const std::string& axis_name, Caller = {});
// The number of examples, or of devices, along the axis.
Dim axis_size(const std::string& axis_name, Caller = {});

}  // namespace lisse::lax
