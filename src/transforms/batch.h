// Running a function on many examples at once.
#pragma once

#include "ir/graph.h"
#include "lisse/flat.h"
#include "transforms/call.h"

namespace lisse {

// Inside a vmap rule, the name of the axis that it maps. It is empty if the axis has none.
std::string axis_of_rule();

// f on each position of the leading axis, of `size`, of the mapped arguments. A result that doesn't depend on them
// isn't mapped. `name` is the transform, for errors.
Batched run_batched(const flat::Function& f, const Batched& arguments, Dim size, const char* name = nullptr,
                    const std::string& axis = axis_of_rule());

// An operation on the examples of the vmap that has a name. Any other vmap treats it as it does all operations.
class Collective : public InlinedPrimitive {
 public:
  explicit Collective(std::string axis) : axis_(std::move(axis)) {}
  const std::string& axis() const { return axis_; }
  // Like batch(), but for the named vmap, which asks even if no operand is mapped.
  virtual Batched across(const Batched& in, Dim size) const = 0;

 private:
  std::string axis_;
};

// Whether the operation is a collective over the axis, or holds one.
bool uses_axis(const Primitive& op, const std::string& axis);

struct NamedAxis {
  std::string name;
  Dim size;
  friend bool operator==(const NamedAxis&, const NamedAxis&) = default;
};
// Those of the enclosing vmaps, innermost first.
std::vector<NamedAxis> named_axes();

struct BatchedGraph {
  GraphPtr graph;
  Mask mapped_outputs;
};
// Outputs marked in `forced`, which may be empty, get the leading axis even if they don't vary along it.
std::shared_ptr<const BatchedGraph> batch_graph(const Graph& graph, const Mask& mapped_inputs, Dim size,
                                                const Mask& forced = {});

// Broadcasts the values marked in `wanted` that aren't mapped yet.
Batched map_also(Batched batched, const Mask& wanted, Dim size);

}  // namespace lisse
