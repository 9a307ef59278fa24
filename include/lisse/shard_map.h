// Writing the program of one device, with its communication, by hand.
#pragma once

#include "lisse/detail/of_leaves.h"
#include "lisse/detail/tree_function.h"
#include "lisse/mesh.h"

namespace lisse {

struct ShardMapOptions {
  std::optional<Mesh> mesh{};  // by default, current_mesh()
  // How each argument is cut, and how each result is put together. One spec alone serves them all.
  std::vector<PartitionSpec> in_specs{}, out_specs{};
  std::vector<std::string> axis_names{};  // the axes to map, by default all; the compiler sees to the others
  // Whether a result must be known to be the same along the axes that its spec leaves out, and gradients taken inside
  // treat such a value as one value. Otherwise that result is the first device's.
  bool check_vma = true;
};

namespace flat {

// Here there is a spec for each array, and those of the results are asked for after f has run.
Arrays shard_map(const Function& f, const Arrays& arguments, const ShardMapOptions& options,
                 const std::function<std::vector<PartitionSpec>()>& out_specs);

}  // namespace flat

namespace detail {

// What shard_map returns.
template <class F>
class ShardMap : public detail::Transformed<ShardMap<F>> {
 public:
  ShardMap(F f, ShardMapOptions options) : f_(std::move(f)), options_(std::move(options)) {}

  template <class... Args>
  auto call(const Args&... arguments) const {
    const std::tuple<detail::Held<Args>...> inputs(arguments...);
    const detail::Flattener x = detail::flatten(inputs);
    detail::TreeFunction function(f_, inputs);
    ShardMapOptions options = options_;
    options.in_specs = detail::of_leaves(options_.in_specs, x.structure, "shard_map's in_specs");
    const auto out_specs = [&] {
      return detail::of_leaves(options_.out_specs, function.output(), "shard_map's out_specs");
    };
    return function.rebuild(flat::shard_map(function.on_leaves(), x.leaves, options, out_specs));
  }

 private:
  F f_;
  ShardMapOptions options_;
};

}  // namespace detail

// f applied to each device's shards of its arguments. Inside, lisse/collectives.h works across the mesh's axes.
template <class F>
detail::ShardMap<F> shard_map(F f, ShardMapOptions options) {
  return {std::move(f), std::move(options)};
}

}  // namespace lisse
