#include "lisse/multihost.h"

#include <algorithm>

#include "base/format.h"
#include "ir/concrete.h"
#include "ir/stored.h"
#include "lisse/lax.h"
#include "runtime/devices.h"
#include "runtime/host_exchanges.h"
#include "runtime/shards.h"

namespace lisse {
namespace {

Array unsharded(const Array& x) { return stored_array(x.type(), buffer_of(x)); }

// The shape of the array of which this process holds `local`.
Shape global_shape_of(const Sharding& sharding, const ArrayType& local) {
  require_fits(sharding.spec(), local.shape);
  const Mesh mesh = sharding.mesh();
  Shape parts(local.ndim(), 1), shape = local.shape;
  for (size_t axis = 0; axis < sharding.spec().size(); ++axis) {
    for (const std::string& name : sharding.spec()[axis].axes)
      parts[axis] = parts[axis] * mesh.sizes()[mesh.axis(name)];
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t held = std::ssize(held_starts(sharding, parts, axis)), size = local.shape[axis].value();
    if (held == parts[axis]) continue;
    if (size % held != 0) {
      throw ShapeError(
          fmt::format("this process holds {} equal parts of axis {}, but its data is {}", held, axis, local),
          {.detail = fmt::format("the sharding is {} on {}", to_string(sharding.spec()), to_string(mesh))});
    }
    shape[axis] = parts[axis] * (size / held);
  }
  return shape;
}

// Those of `shards` that begin at `start` along the axes before `axis`, put together.
Array joined(const std::vector<Shard>& shards, const std::vector<Ints>& starts, Ints start, size_t axis) {
  if (axis == start.size()) return unsharded(std::ranges::find(shards, start, &Shard::start)->data);
  Arrays pieces;
  for (const int64_t at : starts[axis]) {
    start[axis] = at;
    pieces.push_back(joined(shards, starts, start, axis + 1));
  }
  return pieces.size() == 1 ? pieces[0] : lax::concatenate(pieces, static_cast<int64_t>(axis));
}

}  // namespace

bool is_fully_addressable(const Sharding& sharding) {
  return !sharding.mesh().is_abstract() && std::ranges::all_of(sharding.mesh().devices(), is_addressable);
}

Array make_array_from_process_local_data(const Sharding& sharding, const ArrayLike& local,
                                         const std::optional<Shape>& global_shape) {
  const Array data = unsharded(concrete_value(local, "making an array of local data"));
  const Shape shape = global_shape ? *global_shape : global_shape_of(sharding, data.type());
  const Shape part = sharding.shard_shape(shape);
  std::vector<Ints> starts;
  Shape held;
  bool fits = shape.size() == data.shape().size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    starts.push_back(held_starts(sharding, shape, axis));
    held.push_back(part[axis] * std::ssize(starts[axis]));
    fits = fits && (data.shape()[axis] == held[axis] || data.shape()[axis] == shape[axis]);
  }
  if (!fits) {
    throw ShapeError(
        fmt::format("this process holds {} of an array of {}, but its data is {}", held, shape, data.type()),
        {.detail = fmt::format("the sharding is {} on {}", to_string(sharding.spec()), to_string(sharding.mesh()))});
  }
  return make_array_from_callback(shape, sharding, [&](const Ints& start, const Shape& sizes) {
    if (sizes == data.shape()) return data;
    Shape from, to;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const int64_t place = std::ranges::find(starts[axis], start[axis]) - starts[axis].begin();
      from.push_back(data.shape()[axis] == shape[axis] ? Dim(start[axis]) : sizes[axis] * place);
      to.push_back(from[axis] + sizes[axis]);
    }
    return lax::slice(data, from, to);
  });
}

Array process_local_data(const ArrayLike& x) {
  const Array value = concrete_value(x, "reading local data");
  const Sharding sharding = sharding_of(value);
  const std::vector<Shard> shards = addressable_shards(value);
  std::vector<Ints> starts;
  int64_t combinations = 1;
  for (size_t axis = 0; axis < value.shape().size(); ++axis) {
    starts.push_back(held_starts(sharding, value.shape(), axis));
    combinations *= std::ssize(starts[axis]);
  }
  const auto is_first = [&](const Shard& shard) {
    return &*std::ranges::find(shards, shard.start, &Shard::start) == &shard;
  };
  if (std::ranges::count_if(shards, is_first) != combinations) {
    throw ValueError(fmt::format("this process's parts of a {} array don't form a block", value.type()),
                     {.hint = "read its addressable_shards"});
  }
  return joined(shards, starts, Ints(value.ndim(), 0), 0);
}

Array process_allgather(const ArrayLike& x, bool tiled) {
  const Array value = concrete_value(x, "process_allgather");
  if (const Sharding sharding = sharding_of(value); !is_fully_addressable(sharding)) {
    return unsharded(with_sharding_constraint(value, Sharding(sharding.mesh(), {})));
  }
  ArrayType all{value.dtype(), value.shape()};
  const Buffer gathered =
      all_gather_buffers(fmt::format("process_allgather of {}", all), buffer_of(value), all.nbytes());
  if (tiled && process_count() == 1) return stored_array(all, gathered);
  if (!tiled || all.shape.empty()) all.shape.insert(all.shape.begin(), 1);
  all.shape[0] = all.shape[0] * process_count();
  return stored_array(all, gathered);
}

Array broadcast_one_to_all(const ArrayLike& x, std::optional<bool> is_source) {
  const Array value = concrete_value(x, "broadcast_one_to_all");
  const ArrayType type{value.dtype(), value.shape()};
  const std::string what = fmt::format("broadcast_one_to_all of {}", type);
  const std::vector<std::string> roles =
      all_gather_bytes(what, is_source.value_or(process_index() == 0) ? "source" : "");
  if (const int64_t sources = std::ranges::count(roles, "source"); sources != 1) {
    throw ValueError(fmt::format("broadcast_one_to_all needs one process as its source, but {} are", sources));
  }
  const int64_t source = std::ranges::find(roles, "source") - roles.begin();
  return stored_array(type, broadcast_buffer(what, buffer_of(value), type.nbytes(), source));
}

}  // namespace lisse
