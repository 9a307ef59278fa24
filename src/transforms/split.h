// Splitting a computation into the part that can run now and the part that waits for unknown values.
#pragma once

#include "ir/stage.h"

namespace lisse {

// Its tracers are the unknown values. An operation that needs none goes to the parent trace; the rest are recorded,
// and the known values that they use become the recording's constants and captures.
class SplitTrace final : public StageTrace {
 public:
  SplitTrace() : StageTrace(nullptr) {}
  Arrays process(const Primitive& op, Inputs in) override;
  Mask unknown(Inputs arrays) const;
};

// Records only the operations of f that depend on its arguments, as run_transposed needs. The others are bound at once.
Staged stage_linear(const std::function<Arrays(const Arrays&)>& f, Types arguments);

struct SplitGraph {
  GraphPtr known;    // known inputs -> (known outputs, residuals)
  GraphPtr unknown;  // (unknown inputs, residuals) -> unknown outputs
  Mask unknown_outputs;
};
// Outputs marked in `forced`, which may be empty, come from the unknown part even if they are known.
std::shared_ptr<const SplitGraph> split_graph(const Graph& graph, const Mask& unknown_inputs, const Mask& forced = {});

}  // namespace lisse
