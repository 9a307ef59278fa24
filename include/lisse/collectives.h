// Operations across the examples of an enclosing vmap that was given an axis_name, or across the devices along an axis
// of an enclosing shard_map. The innermost of that name is meant.
#pragma once

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "lisse/array.h"

namespace lisse::lax {

// One axis, "i"; or several, {"i", "j"}, which act as one, with the last varying fastest.
struct AxisNames {
  AxisNames(const char* name) : names{name} {}
  AxisNames(std::string name) : names{std::move(name)} {}
  AxisNames(std::initializer_list<std::string> names) : names(names) {}
  AxisNames(std::vector<std::string> names) : names(std::move(names)) {}

  std::vector<std::string> names;
};

// Deals the positions along an axis into lists of one length, as in {{0, 3}, {2, 1}}. Each then acts as an axis of its
// own. With no lists, the whole axis is one group.
using AxisIndexGroups = std::vector<Ints>;

// Every example gets the same result. Bools are summed as int32.
Array psum(const ArrayLike& x, const AxisNames& axis_name, const AxisIndexGroups& axis_index_groups = {});
Array pmean(const ArrayLike& x, const AxisNames& axis_name, const AxisIndexGroups& axis_index_groups = {});
Array pmax(const ArrayLike& x, const AxisNames& axis_name, const AxisIndexGroups& axis_index_groups = {});
Array pmin(const ArrayLike& x, const AxisNames& axis_name, const AxisIndexGroups& axis_index_groups = {});

struct GatherOptions {
  int64_t axis = 0;
  bool tiled = false;  // concatenates along `axis`, instead of making a new axis there
  AxisIndexGroups axis_index_groups{};
};
// The x of every example.
Array all_gather(const ArrayLike& x, const AxisNames& axis_name, const GatherOptions& options = {});
// The same, but inside shard_map the result is known not to vary along the axis. So it takes no groups.
Array all_gather_invariant(const ArrayLike& x, const AxisNames& axis_name, const GatherOptions& options = {});

// This example's part of the sum. `axis` of x has one slice for each example; or with `tiled`, one block of slices.
Array psum_scatter(const ArrayLike& x, const AxisNames& axis_name, const GatherOptions& options = {});

// Sends slice i along `split_axis` to example i, and stacks what arrives along `concat_axis`. With `tiled`, the slices
// are blocks, which are concatenated.
Array all_to_all(const ArrayLike& x, const AxisNames& axis_name, int64_t split_axis, int64_t concat_axis,
                 bool tiled = false, const AxisIndexGroups& axis_index_groups = {});

// Sends x from the first to the second example of each pair. One that is sent nothing gets zeros. As in JAX, several
// axes of one mesh are counted in the mesh's order.
Array ppermute(const ArrayLike& x, const AxisNames& axis_name, const std::vector<std::pair<int64_t, int64_t>>& pairs);

// The same value, but counted as varying along the axis, so that its gradient inside shard_map isn't summed.
Array pvary(const ArrayLike& x, const AxisNames& axis_name);

// This example's position, as int32.
Array axis_index(const AxisNames& axis_name, Caller = {});
// The number of examples, or of those in one group.
Dim axis_size(const AxisNames& axis_name, const AxisIndexGroups& axis_index_groups = {}, Caller = {});

}  // namespace lisse::lax
