#include <algorithm>
#include <tuple>

#include "ir/trace.h"
#include "lisse/jit_settings.h"
#include "transforms/batch.h"

namespace lisse {
namespace {

// It has no tracers, and only chooses where an operation goes.
class KnownWorkTrace final : public Trace {
 public:
  KnownWorkTrace() : Trace(nullptr) {}

  Arrays process(const Primitive& op, Inputs in) override {
    const std::vector<NamedAxis> axes = named_axes();
    const bool is_traced =
        std::any_of(in.begin(), in.end(), std::mem_fn(&Array::is_tracer)) ||
        std::any_of(axes.begin(), axes.end(), [&](const NamedAxis& axis) { return uses_axis(op, axis.name); });
    const TraceScope scope(is_traced ? *parent() : eager_trace());
    return op.bind(in);
  }
};

}  // namespace

struct EnsureCompileTimeEval::State {
  KnownWorkTrace trace;
  TraceScope current{trace};
};

EnsureCompileTimeEval::EnsureCompileTimeEval()
    : state_(&current_trace() == &eager_trace() ? nullptr : std::make_unique<State>()) {}

EnsureCompileTimeEval::~EnsureCompileTimeEval() {
  // A Python generator may end this out of turn. Restoring a trace that has returned would be worse than a small leak.
  if (state_ != nullptr && &current_trace() != &state_->trace) std::ignore = state_.release();
}

}  // namespace lisse
