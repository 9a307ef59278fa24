// Between the data of each process and arrays that span the job. All of it works with one process too.
#pragma once

#include <optional>

#include "lisse/processes.h"
#include "lisse/sharding.h"

namespace lisse {

// Whether all its devices are this process's.
bool is_fully_addressable(const Sharding& sharding);

// An array of which each process gives what its own devices hold: along each axis, their different parts end to end, in
// order. It sends nothing, so processes that hold the same part must give the same data. With `global_shape`, an axis
// may be given whole instead.
Array make_array_from_process_local_data(const Sharding& sharding, const ArrayLike& local,
                                         const std::optional<Shape>& global_shape = {});
// The reverse: what this process's devices hold of `x`, as one array on its first device.
Array process_local_data(const ArrayLike& x);

// Every process calls these, in the same order.

// The `x` of each process, stacked along a new first axis, or end to end if `tiled`. An array that spans processes is
// just made whole.
Array process_allgather(const ArrayLike& x, bool tiled = false);
// The `x` of the one process for which `is_source` holds: by default, the first. The others give its type.
Array broadcast_one_to_all(const ArrayLike& x, std::optional<bool> is_source = {});

}  // namespace lisse
