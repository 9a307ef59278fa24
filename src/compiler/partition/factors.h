// Along which of its factors an operation can be split among devices.
#pragma once

#include "base/layout.h"
#include "ir/graph.h"
#include "loops/scalar_op.h"

namespace lisse::partitioner {

struct Factor {
  // A tensor is an operand, or a result, numbered after the operands. Only a reshape has several axes in one factor.
  struct Use {
    size_t tensor;
    Axes axes;
  };
  std::vector<Use> uses;
  bool is_reduced = false;  // each device then has a partial result
  bool is_indexed = false;  // it is the rows of a table that a gather reads or a scatter writes
};

// An array axis that is in no factor must be whole.
struct Factoring {
  std::vector<Factor> factors;
  std::vector<Shape> shapes;  // of the tensors
  size_t operands = 0;
  ScalarOp combine = ScalarOp::kAdd;  // of partial results
};

// From the operation's DimRule.
Factoring factoring_of(const Graph& graph, const Node& node);
// Of a copy, from an array with `dropped` more leading axes than `shape`, which stay whole.
Factoring copy_factoring(const Shape& shape, size_t dropped);

// The mesh axes that split each factor. No mesh axis is used twice.
class Assignment {
 public:
  Assignment(Mesh mesh, const Factoring& factoring, Axes unavailable = {});

  const Axes& axes(size_t factor) const { return axes_[factor]; }
  // The mesh axes that split a factor in a tensor of this layout.
  Axes in_layout(const Factor::Use& use, const Layout& layout) const;

  // Takes on as much of `axes` as goes on from the factor's own, is free, and divides it in every tensor.
  void extend(size_t factor, const Axes& axes);
  // The same for each of a tensor's factors.
  void follow(size_t tensor, const Layout& layout);

  // Splits a factor of a tensor by the leading `axes` that divide it, and returns how many those are.
  size_t write(const Factor::Use& use, const Axes& axes, Layout& layout) const;
  Layout layout(size_t tensor) const;
  // Those of the factors that this tensor, a result, lacks; in increasing order.
  Axes reduced_axes(size_t result) const;

 private:
  Mesh mesh_;
  const Factoring& factoring_;
  std::vector<Axes> axes_;
  Axes taken_;
};

bool starts_with(const Axes& axes, const Axes& prefix);

}  // namespace lisse::partitioner
