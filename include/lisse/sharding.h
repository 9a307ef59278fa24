// Putting arrays on devices. Whatever is computed from them, eagerly or under jit, then runs on those devices.
#pragma once

#include <functional>

#include "lisse/devices.h"
#include "lisse/tree.h"

namespace lisse {

// The same value with this sharding. Under jit, the compiler lays out what comes before and after to suit.
Array with_sharding_constraint(const ArrayLike& x, const Sharding& sharding);
// On current_mesh().
Array with_sharding_constraint(const ArrayLike& x, const PartitionSpec& spec);

// A tree with every array given this sharding.
template <class T>
auto device_put(const T& tree, const Sharding& sharding, Caller = {}) {
  return tree::map([&](const Array& x) { return with_sharding_constraint(ArrayLike(x, nullptr), sharding); }, tree);
}

// These two need a stored array, so under jit they break the graph.
Sharding sharding_of(const Array& x, Caller = {});

struct Shard {
  Device device;
  Ints start;          // of the data, in the whole array
  int64_t replica_id;  // 0 on just one of the devices that have this data
  Array data;
};
// The parts that this process holds, in the order of the mesh.
std::vector<Shard> addressable_shards(const Array& x, Caller = {});

// An array whose parts are made one by one, so that the whole need never be in one place. `part` is asked once for each
// different part that this process holds, with its start and its shape.
Array make_array_from_callback(const Shape& shape, const Sharding& sharding,
                               const std::function<Array(const Ints& start, const Shape& shape)>& part, Caller = {});

}  // namespace lisse
