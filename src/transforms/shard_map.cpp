// shard_map is a named vmap for each mesh axis, over an array axis that is split along that mesh axis. So it has no
// rules of its own: its collectives become ordinary operations on whole arrays, from which the partitioner gets them
// back.
#include "lisse/shard_map.h"

#include <algorithm>

#include "base/context.h"
#include "base/layout.h"
#include "base/mesh_context.h"
#include "ir/trace.h"
#include "primitives/placement.h"
#include "primitives/rules.h"
#include "transforms/batch.h"
#include "transforms/manual_axes.h"

namespace lisse {
namespace {

using Names = std::vector<std::string>;

bool contains(const Names& names, const std::string& name) { return std::count(names.begin(), names.end(), name) > 0; }

// An array is mapped in its blocked form: first an axis for each mapped mesh axis that cuts it, then those of a shard.
class Mapper {
 public:
  Mapper(Mesh mesh, const ShardMapOptions& options) : mesh_(mesh), is_checked_(options.check_vma) {
    for (const std::string& name : options.axis_names) mesh.axis(name);
    for (const ManualAxis& outer : mesh_context().manual_axes) {
      if (outer.mesh == mesh) outer_.push_back(outer.name);
    }
    for (const std::string& name : mesh.axis_names()) {
      if (contains(options.axis_names, name) && contains(outer_, name)) {
        throw ValueError(fmt::format("an enclosing shard_map already maps the axis `{}`", name));
      }
      if (options.axis_names.empty() ? !contains(outer_, name) : contains(options.axis_names, name))
        axes_.push_back(name);
    }
  }

  Arrays run(const flat::Function& f, const Arrays& arguments, std::vector<PartitionSpec> in_specs,
             const std::function<std::vector<PartitionSpec>()>& out_specs) {
    const Location caller = current_location();
    in_specs_ = std::move(in_specs);
    require_specs(in_specs_, arguments, "in_specs");
    Arrays blocks;
    for (size_t i = 0; i < arguments.size(); ++i) blocks.push_back(blocked(arguments[i], in_specs_[i], i));
    const auto body = [&](const Arrays& shards) {
      MeshContext inside{mesh_, mesh_context().manual_axes};
      for (const std::string& name : axes_) inside.manual_axes.push_back({mesh_, name, is_checked_});
      const MeshScope scope(inside);
      Arrays results = f(shards);
      const LocationScope at_call(caller);
      out_specs_ = out_specs();
      require_specs(out_specs_, results, "out_specs");
      return results;
    };
    Arrays results = map_from(0, body, blocks, caller);
    const LocationScope at_call(caller);
    for (size_t i = 0; i < results.size(); ++i) results[i] = unblocked(results[i], out_specs_[i]);
    return results;
  }

 private:
  int64_t size_of(const std::string& name) const { return mesh_.sizes()[mesh_.axis(name)]; }

  static Names names_in(const PartitionSpec& spec) {
    Names names;
    for (const Split& split : spec) names.insert(names.end(), split.axes.begin(), split.axes.end());
    return names;
  }

  // The mapped axes that the spec names, in the mesh's order.
  Names cutting(const PartitionSpec& spec) const {
    Names names = axes_;
    std::erase_if(names, [named = names_in(spec)](const std::string& name) { return !contains(named, name); });
    return names;
  }

  void require_specs(const std::vector<PartitionSpec>& specs, const Arrays& arrays, const char* option) const {
    if (specs.size() != arrays.size()) {
      throw TreeError(fmt::format("shard_map got {} {} for {} arrays", specs.size(), option, arrays.size()));
    }
    for (size_t i = 0; i < specs.size(); ++i) {
      require_fits(Sharding(mesh_, specs[i]).spec(), arrays[i].shape());
      for (const std::string& name : names_in(specs[i])) {
        if (contains(axes_, name)) continue;
        throw ValueError(fmt::format("shard_map's {} name the axis `{}`, which it doesn't map", option, name));
      }
    }
  }

  // Where the mesh has axes that no shard_map maps, the compiler may split the array along them too.
  Array pinned(const Array& x, PartitionSpec spec) const {
    spec.resize(x.ndim());
    for (Split& split : spec) split.is_open = axes_.size() + outer_.size() < mesh_.sizes().size();
    return constrain(x, {mesh_, std::move(spec)});
  }

  // From the blocked form to one in which each mesh axis comes just before the array axis that it cuts.
  Axes interleaving(const PartitionSpec& spec, int64_t ndim) const {
    const Names leading = cutting(spec);
    Axes order;
    for (int64_t axis = 0; axis < ndim; ++axis) {
      for (const std::string& name : axis < std::ssize(spec) ? spec[axis].axes : Names()) {
        order.push_back(std::find(leading.begin(), leading.end(), name) - leading.begin());
      }
      order.push_back(std::ssize(leading) + axis);
    }
    return order;
  }

  Array blocked(const Array& x, const PartitionSpec& spec, size_t number) const {
    Shape shape;
    for (int64_t axis = 0; axis < x.ndim(); ++axis) {
      int64_t parts = 1;
      for (const std::string& name : axis < std::ssize(spec) ? spec[axis].axes : Names()) {
        shape.push_back(size_of(name));
        parts *= size_of(name);
      }
      if (x.shape()[axis] / parts * parts != x.shape()[axis]) {
        throw ShapeError(
            fmt::format("shard_map cannot cut axis {} of {} into {} equal parts", axis, x.type(), parts),
            {.detail = fmt::format("array {} of its arguments has {} on {}", number, to_string(spec), to_string(mesh_)),
             .hint = "pad the array, or leave the work to jit, which takes any size"});
      }
      shape.push_back(x.shape()[axis] / parts);
    }
    return lax::transpose(lax::reshape(pinned(x, spec), shape), inverse_permutation(interleaving(spec, x.ndim())));
  }

  Array unblocked(const Array& x, const PartitionSpec& spec) const {
    Shape shape(x.shape().begin() + cutting(spec).size(), x.shape().end());
    for (size_t axis = 0; axis < spec.size(); ++axis) {
      for (const std::string& name : spec[axis].axes) shape[axis] = shape[axis] * size_of(name);
    }
    return pinned(lax::reshape(lax::transpose(x, interleaving(spec, std::ssize(shape))), shape), spec);
  }

  Arrays map_from(size_t level, const flat::Function& f, const Arrays& blocks, Location caller) const {
    if (level == axes_.size()) return f(blocks);
    const std::string& name = axes_[level];
    Batched batch{blocks, {}};
    for (const PartitionSpec& spec : in_specs_) batch.mapped.push_back(contains(names_in(spec), name));
    const auto inner = [&](const Arrays& in) { return map_from(level + 1, f, in, caller); };
    Batched results = run_batched(inner, batch, size_of(name), level == 0 ? "shard_map" : nullptr, name);
    const LocationScope at_call(caller);
    for (size_t i = 0; i < results.values.size(); ++i) {
      Array& result = results.values[i];
      const bool is_cut = contains(names_in(out_specs_[i]), name);
      if (is_cut == results.mapped[i]) continue;
      if (!is_cut && is_checked_) {
        throw ValueError(
            fmt::format("array {} of shard_map's results may vary along `{}`, but its spec, {}, says that it doesn't",
                        i, name, to_string(out_specs_[i])),
            {.hint = "name the axis in out_specs, combine the values with psum or pmean, or pass check_vma=False"});
      }
      result = is_cut ? lax::broadcast(result, {size_of(name)}) : first_slice(result);
    }
    return std::move(results.values);
  }

  Mesh mesh_;
  bool is_checked_;
  Names axes_, outer_;  // those that this shard_map maps, and that enclosing ones do
  std::vector<PartitionSpec> in_specs_, out_specs_;
};

}  // namespace

Arrays flat::shard_map(const Function& f, const Arrays& arguments, const ShardMapOptions& options,
                       const std::function<std::vector<PartitionSpec>()>& out_specs) {
  const std::optional<Mesh> mesh = options.mesh ? options.mesh : current_mesh();
  if (!mesh) throw ValueError("shard_map needs a mesh", {.hint = "pass one, or call it inside set_mesh"});
  return Mapper(*mesh, options).run(f, arguments, options.in_specs, out_specs);
}

}  // namespace lisse
