// Running the user's function away from the traces whose tracers it closed over.
#pragma once

#include "ir/trace.h"

namespace lisse {

// A custom derivative's rule runs later than it was written, or beneath the transform that it was written in. This
// trace passes each operation on, with other values in place of the tracers that the rule remembers from then:
//   - each of the `tracers` is replaced by its value;
//   - a tracer of a derivative that isn't among this trace's ancestors is replaced by its primal value.
class Substitution final : public Trace {
 public:
  Substitution(Inputs tracers, Inputs values)
      : Trace(nullptr), tracers_(tracers.to_vector()), values_(values.to_vector()) {}

  Arrays process(const Primitive& op, Inputs in) override;
  // Null arrays stay null.
  Arrays replaced(Inputs arrays) const;
  bool has_tracers() const { return !tracers_.empty(); }

  // Whether an enclosing Substitution makes this tracer usable, though its trace has ended.
  static bool covers(const Array& tracer);
  // How many times this thread has taken a primal value in place of a tracer, and so dropped a tangent.
  static uint64_t dropped_tangents();

 private:
  const Array* value_of(const Array& tracer) const;
  Array replacement(Array array) const;

  Arrays tracers_, values_;
};

// f's results, under a Substitution.
Arrays substituting(Inputs tracers, Inputs values, const std::function<Arrays()>& f);

}  // namespace lisse
