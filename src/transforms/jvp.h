// Forward-mode derivatives.
#pragma once

#include "ir/graph.h"
#include "ir/trace.h"
#include "lisse/flat.h"

namespace lisse {

class RecentHistory;

class JvpTrace final : public Trace {
 public:
  using Trace::Trace;

  Arrays process(const Primitive& op, Inputs in) override;
  Array value_in_parent(const Array& tracer) const override;
  // A value whose tangent is zero needs no tracer.
  Arrays wrap(Inputs primals, Inputs tangents);
  Duals unwrap(Inputs arrays) const;
  // With a history, attention that is written by hand is differentiated as the primitive. It must outlive the run.
  void keep_history(RecentHistory& history) { history_ = &history; }

 private:
  Arrays differentiate(const Primitive& op, Inputs in);

  RecentHistory* history_ = nullptr;
};

// f's results and their tangents. Null tangents, in and out, are zeros. `name` is the transform, for errors.
Duals run_jvp(const flat::Function& f, Inputs primals, Inputs tangents, const char* name = nullptr);

struct JvpGraph {
  GraphPtr graph;  // (inputs, their nonzero tangents) -> (outputs, their nonzero tangents)
  Mask nonzero_outputs;
};
// Outputs marked in `forced`, which may be empty, get a tangent even if it is zero.
std::shared_ptr<const JvpGraph> jvp_graph(const Graph& graph, const Mask& nonzero_inputs, const Mask& forced = {});

}  // namespace lisse
