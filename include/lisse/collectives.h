// Operations across the examples of an enclosing vmap that was given an axis_name. The innermost of that name is meant.
#pragma once

#include <string>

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

// This example's position, as int32.
Array axis_index(const std::string& axis_name, Caller = {});
Dim axis_size(const std::string& axis_name, Caller = {});

}  // namespace lisse::lax
