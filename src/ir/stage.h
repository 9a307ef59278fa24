// The trace that records operations as a Graph.
#pragma once

#include <functional>
#include <unordered_map>

#include "ir/graph.h"
#include "ir/trace.h"

namespace lisse {

// A recorded function. Stored arrays that it closed over are constants in the graph. Tracers of outer traces are
// `captured`: the graph takes them as further inputs, after its arguments.
struct Staged {
  GraphPtr graph;
  Arrays captured;
};

class StageTrace : public Trace {
 public:
  using Trace::Trace;

  Arrays process(const Primitive& op, Inputs in) override { return record(op, in); }
  Arrays record(const Primitive& op, Inputs in);

  // All inputs must be made before anything is recorded.
  Array new_input(const ArrayType& type);
  // Takes the graph, and leaves an empty one.
  Staged finish(Inputs outputs);

  // The node that made one of this trace's tracers; null for an input or a foreign array.
  const Node* producer(const Array& array) const;
  // A recorded value as an array. A constant is its stored array.
  Array array_of(ValueId value);

 protected:
  // A subclass may have tracers of its own kind, for which producer() doesn't serve.
  virtual Array new_tracer(ValueId value);
  virtual ValueId own_value(const Array& tracer);
  // A further input, which stands for `array`.
  ValueId capture(const Array& array);
  Graph& graph() { return graph_; }

 private:
  ValueId value_of(const Array& array);

  Graph graph_;
  Arrays captured_;
  // The arrays are held so that their addresses aren't reused.
  std::unordered_map<const ArrayState*, std::pair<Array, ValueId>> foreign_;
};

// Records f on arguments of these types. `name` is the transform, for errors; it is null for Lisse's own use.
Staged stage(const std::function<Arrays(const Arrays&)>& f, Types arguments, const char* name = nullptr);
// The same, for a function that captures no tracer.
GraphPtr stage_closed(const std::function<Arrays(const Arrays&)>& f, Types arguments);

}  // namespace lisse
