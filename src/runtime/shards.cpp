#include "runtime/shards.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/fork.h"
#include "base/format.h"
#include "runtime/devices.h"
#include "runtime/gpu/backends.h"
#include "runtime/gpu/memory.h"

namespace lisse {
namespace {

// The spec as it was written, if it is true of the array.
Sharding truthful(Sharding sharding, const Layout& layout) {
  const Mesh mesh = sharding.mesh();
  for (size_t i = 0; i < sharding.spec().size(); ++i) {
    int64_t span = 1;
    for (const std::string& name : sharding.spec()[i].axes) span *= mesh.sizes()[mesh.axis(name)];
    if (sharding.spec()[i].is_open || span != span_of(mesh, layout[i])) return sharding_of(mesh, layout);
  }
  return sharding;
}

// Calls copy(offset in the whole, offset in the shard, bytes) for each contiguous run of a shard.
void for_each_run(const ArrayType& type, const Sharding& sharding, int64_t position,
                  const std::function<void(size_t, size_t, size_t)>& copy) {
  const Ints sizes = static_sizes(type.shape), local = static_sizes(sharding.shard_shape(type.shape));
  if (sizes.contains(0)) return;
  const Ints start = sharding.shard_start(type.shape, position);
  Ints strides(sizes.size(), static_cast<int64_t>(itemsize(type.dtype)));
  for (size_t i = sizes.size(); i-- > 1;) strides[i - 1] = strides[i] * sizes[i];
  size_t last = sizes.size() - 1;
  while (last > 0 && local[last] == sizes[last]) --last;
  const int64_t bytes = local[last] * strides[last],
                runs = element_count({local.begin(), local.begin() + last}).value();
  for (int64_t run = 0; run < runs; ++run) {
    int64_t offset = start[last] * strides[last], rest = run;
    for (size_t i = last; i-- > 0; rest /= local[i]) offset += (start[i] + rest % local[i]) * strides[i];
    copy(offset, run * bytes, bytes);
  }
}

}  // namespace

Shards::Shards(ArrayType type, Sharding sharding, std::vector<Buffer> buffers)
    : type_(std::move(type)),
      layout_(layout_of(sharding, type_.shape)),
      sharding_(truthful(std::move(sharding), layout_)),
      buffers_(std::move(buffers)) {}

Shards Shards::cut(const ArrayType& type, const Sharding& sharding, const Buffer& whole) {
  const Mesh mesh = sharding.mesh();
  const Ints positions = addressable_positions(mesh);
  Shards shards(type, sharding, std::vector<Buffer>(mesh.size()));
  const Axes axes = axes_of(shards.layout_);
  const ArrayType part = shards.shard_type();
  std::vector<Buffer> parts(span_of(mesh, axes), axes.empty() ? whole : Buffer());
  for (const int64_t position : positions) {
    Buffer& buffer = parts[rank_along(mesh, axes, position)];
    if (buffer.is_null()) {
      buffer = allocate_array(part, part.nbytes());
      for_each_run(type, sharding, position, [&](size_t from, size_t to, size_t bytes) {
        std::memcpy(buffer.data() + to, whole.data() + from, bytes);
      });
    }
    shards.buffers_[position] = gpu::placed_on(mesh.devices()[position], buffer);
  }
  if (spans_processes(mesh)) shards.origin_ = digest_of(whole.data(), type.nbytes());
  return shards;
}

ArrayType Shards::shard_type() const {
  return {type_.dtype, local_shape(sharding_.mesh(), layout_, type_.shape), type_.weak};
}

const Buffer& Shards::whole() const {
  static std::mutex& mutex = fork_safe_mutex();
  if (const std::lock_guard lock(mutex); !whole_.is_null()) return whole_;
  Buffer assembled = assemble();
  const std::lock_guard lock(mutex);
  if (whole_.is_null()) std::swap(whole_, assembled);
  return whole_;
}

Ints Shards::holders() const {
  const Mesh mesh = sharding_.mesh();
  const Axes axes = axes_of(layout_);
  Ints holders(span_of(mesh, axes), -1);
  for (int64_t position = mesh.size(); position-- > 0;) {
    if (!buffers_[position].is_null()) holders[rank_along(mesh, axes, position)] = position;
  }
  return holders;
}

Buffer Shards::assemble() const {
  const Ints holders = this->holders();
  if (holders.contains(-1)) {
    throw ValueError(fmt::format("parts of this {} array are held only by other processes", type_),
                     {.hint = "to save or export a model, first call multihost_utils.process_allgather(model, "
                              "tiled=True) in every process; "
                              "or read the array's addressable_shards"});
  }
  const bool is_remote = gpu::is_gpu(sharding_.mesh());
  const auto on_host = [&](int64_t position) {
    return is_remote ? gpu::download(buffers_[position]) : buffers_[position];
  };
  // An index check may have failed on any of the devices.
  if (is_remote && buffers_.size() > 1) std::ranges::for_each(buffers_, gpu::await);
  if (holders.size() == 1) return on_host(holders[0]);
  Buffer whole = allocate_array(type_, type_.nbytes());
  for (const int64_t position : holders) {
    const Buffer part = on_host(position);
    for_each_run(type_, sharding_, position, [&](size_t to, size_t from, size_t bytes) {
      std::memcpy(whole.data() + to, part.data() + from, bytes);
    });
  }
  return whole;
}

Ints held_starts(const Sharding& sharding, const Shape& shape, size_t axis) {
  std::set<int64_t> starts;
  for (const int64_t position : addressable_positions(sharding.mesh())) {
    starts.insert(sharding.shard_start(shape, position)[axis]);
  }
  if (starts.empty()) throw ValueError(fmt::format("this process has no device of {}", to_string(sharding.mesh())));
  return {starts.begin(), starts.end()};
}

}  // namespace lisse
