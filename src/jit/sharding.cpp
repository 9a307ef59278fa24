#include "lisse/sharding.h"

#include "base/axes.h"
#include "base/format.h"
#include "ir/concrete.h"
#include "ir/sharded.h"
#include "lisse/detail/of_leaves.h"
#include "lisse/jit.h"
#include "primitives/placement.h"
#include "runtime/devices.h"
#include "runtime/gpu/memory.h"
#include "runtime/shards.h"

namespace lisse {

Array with_sharding_constraint(const ArrayLike& x, const Sharding& sharding) { return constrain(x, sharding); }

Array with_sharding_constraint(const ArrayLike& x, const PartitionSpec& spec) {
  if (const std::optional<Mesh> mesh = current_mesh()) return constrain(x, {*mesh, spec});
  throw ValueError(fmt::format("{} refers to no mesh", to_string(spec)),
                   {.hint = "give a sharding that has a mesh, or call set_mesh first"});
}

Arrays detail::with_shardings(Arrays leaves, const TreeDef& tree, const std::vector<std::optional<Sharding>>& shardings,
                              const char* option) {
  if (shardings.empty()) return leaves;
  size_t leaf = 0;
  for (const std::optional<Sharding>& sharding : of_leaves(shardings, tree, option)) {
    if (sharding) leaves[leaf] = constrain(leaves[leaf], *sharding);
    ++leaf;
  }
  return leaves;
}

Sharding sharding_of(const Array& x, Caller /*caller*/) {
  const Array value = concrete_value(x, "reading a sharding");
  if (const Shards* shards = shards_of(value)) return shards->sharding();
  buffer_of(value);  // throws if it was donated
  return local_devices()[0];
}

std::vector<Shard> addressable_shards(const Array& x, Caller /*caller*/) {
  const Array value = concrete_value(x, "reading shards");
  const Shards* shards = shards_of(value);
  if (shards == nullptr) return {{local_devices()[0], Ints(x.ndim(), 0), 0, new_handle(value)}};
  const Mesh mesh = shards->sharding().mesh();
  const Axes repeating = other_axes(axes_of(shards->layout()), std::ssize(mesh.sizes()));
  const ArrayType type = shards->shard_type();
  std::vector<Shard> parts;
  for (const int64_t position : addressable_positions(mesh)) {
    const Device device = mesh.devices()[position];
    parts.push_back({device, shards->sharding().shard_start(x.shape(), position), rank_along(mesh, repeating, position),
                     sharded_array(type, Shards(type, device, {shards->buffers()[position]}))});
  }
  return parts;
}

Array make_array_from_callback(const Shape& shape, const Sharding& sharding,
                               const std::function<Array(const Ints&, const Shape&)>& part, Caller /*caller*/) {
  const Mesh mesh = sharding.mesh();
  const Axes axes = axes_of(layout_of(sharding, shape));
  const Shape local = sharding.shard_shape(shape);
  std::optional<DType> dtype;
  std::vector<Buffer> distinct(span_of(mesh, axes)), buffers(mesh.size());
  for (const int64_t position : addressable_positions(mesh)) {
    Buffer& buffer = distinct[rank_along(mesh, axes, position)];
    if (buffer.is_null()) {
      const Array data = concrete_value(part(sharding.shard_start(shape, position), local), "making a shard");
      const ArrayType wanted{dtype.value_or(data.dtype()), local};
      if (data.dtype() != wanted.dtype || data.shape() != local) {
        throw ShapeError(fmt::format("each shard of this array must be {}, but one is {}", wanted, data.type()));
      }
      dtype = data.dtype();
      buffer = buffer_of(data);
    }
    buffers[position] = gpu::placed_on(mesh.devices()[position], buffer);
  }
  if (!dtype) throw ValueError(fmt::format("this process has no device of {}", to_string(mesh)));
  const ArrayType type{*dtype, shape};
  return sharded_array(type, Shards(type, sharding, std::move(buffers)));
}

}  // namespace lisse
