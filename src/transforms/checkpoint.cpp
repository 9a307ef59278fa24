// A checkpoint is a call whose split rule leaves the residuals to be computed by the part that waits.

#include "lisse/checkpoint.h"

#include <algorithm>

#include "ir/graph_copier.h"
#include "lisse/jit_settings.h"
#include "primitives/dot.h"
#include "primitives/rules.h"
#include "primitives/views.h"
#include "transforms/batch.h"
#include "transforms/call.h"
#include "transforms/jvp.h"
#include "transforms/masks.h"
#include "transforms/split.h"
#include "transforms/transpose.h"

namespace lisse {
namespace {

constexpr std::string_view kNamePrimitive = "checkpoint_name";

class Name final : public InlinedPrimitive {
 public:
  explicit Name(std::string label) : label_(std::move(label)) {}
  const std::string& label() const { return label_; }

  std::string_view name() const override { return kNamePrimitive; }
  Attributes attributes() const override { return {{"name", label_}}; }
  std::vector<ArrayType> infer(Types in) const override { return {in[0]}; }
  Arrays expand(Inputs in) const override { return in.to_vector(); }
  Array tangent(Inputs /*primals*/, Inputs tangents, const Array& /*result*/) const override { return tangents[0]; }
  Arrays transpose(Inputs cotangents, Inputs /*known*/, Types /*in*/) const override { return cotangents.to_vector(); }
  Op batched(Dim /*size*/) const override { return shared_from_this(); }

 private:
  std::string label_;
};

const RegisterPrimitives kCheckpointPrimitives({
    {"checkpoint_name", [](const Attributes& a) { return make_op<Name>(a.text("name")); }, 1,
     R"(checkpoint_name{name="hidden"} f32[2,3])"},
});

ValueOrigin origin_of(const Primitive& op) {
  if (const auto* named = op.as<Name>()) return {op.name(), named->label()};
  const auto* dot = op.as<DotGeneral>();
  return {op.name(), {}, dot != nullptr && !dot->dimensions().lhs_batch.empty()};
}

GraphPtr without_calls(const Graph& graph) {
  struct Inliner final : StageTrace {
    Inliner() : StageTrace(nullptr) {}
    Arrays process(const Primitive& op, Inputs in) override {
      const auto* call = op.as<Call>();
      return call != nullptr ? evaluate(*call->body(), in) : record(op, in);
    }
  };
  const auto trace = std::make_shared<Inliner>();
  const TraceRun run(*trace);
  Arrays inputs;
  for (const ValueId input : graph.inputs()) inputs.push_back(trace->new_input(graph.type(input)));
  return trace->finish(evaluate(graph, inputs)).graph;
}

// The values to keep, inputs among them, so that `wanted` can be computed again.
std::vector<ValueId> values_to_keep(const Graph& graph, Span<ValueId> wanted, const CheckpointPolicy& policy) {
  Mask needed(graph.value_count());
  for (const ValueId value : wanted) needed[value] = true;
  const auto is_needed = [&](ValueId value) -> bool { return needed[value]; };
  std::vector<ValueId> kept;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const Primitive& op = *node->op;
    if (op.lowering() == Lowering::kConstant || std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) {
      continue;
    }
    if (!can_repeat(op) || (policy && policy(origin_of(op)))) {
      std::copy_if(node->outputs.begin(), node->outputs.end(), std::back_inserter(kept), is_needed);
    } else {
      for (const ValueId input : node->inputs) needed[input] = true;
    }
  }
  std::copy_if(graph.inputs().begin(), graph.inputs().end(), std::back_inserter(kept), is_needed);
  return kept;
}

class Checkpoint final : public InlinedPrimitive {
 public:
  // `repeats` says that the body computes again what was computed before.
  Checkpoint(GraphPtr body, CheckpointOptions options, bool repeats)
      : body_(std::move(body)), options_(std::move(options)), repeats_(repeats) {}

  std::string_view name() const override { return "checkpoint"; }
  Attributes attributes() const override { return {{"repeats", int64_t{repeats_}}, {"body", body_}}; }
  bool has_effect() const override { return body_->has_effect(); }
  std::vector<ArrayType> infer(Types in) const override { return Call(body_).infer(in); }

  Arrays expand(Inputs in) const override {
    Arrays operands = in.to_vector();
    if (repeats_ && options_.prevent_cse && &current_trace() != &eager_trace()) {
      for (Array& operand : operands) operand = make_op<Barrier>()->bind_one({operand});
    }
    return evaluate(*body_, operands);
  }

  Duals jvp(Inputs primals, Inputs tangents) const override {
    const Mask nonzero = non_null(tangents);
    const auto derived = jvp_graph(*body_, nonzero);
    const Arrays out = with_body(derived->graph)->bind(concatenated(primals.to_vector(), selected(tangents, nonzero)));
    const size_t count = body_->outputs().size();
    return {Inputs(out).first(count).to_vector(), interleaved(derived->nonzero_outputs, Inputs(out).from(count))};
  }

  Arrays transpose(Inputs cotangents, Inputs known, Types /*in*/) const override {
    const Mask is_known = non_null(known), nonzero = non_null(cotangents);
    const auto derived = transpose_graph(*body_, is_known, nonzero);
    const Arrays operands = concatenated(selected(known, is_known), selected(cotangents, nonzero));
    return interleaved(derived->nonzero_inputs, with_body(derived->graph)->bind(operands));
  }

  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override {
    const auto derived = batch_graph(*body_, mapped, size);
    return Batched{with_body(derived->graph)->bind(in), derived->mapped_outputs};
  }

  std::optional<Arrays> split(SplitTrace& trace, Inputs in) const override {
    const Mask unknown = trace.unknown(in);
    const auto parts = split_graph(*body_, unknown);
    // Nested jit must hide no value from the policy, and no effect may hold a whole call's values in memory.
    const GraphPtr known = options_.policy || !can_repeat(*this) ? without_calls(*parts->known) : parts->known;
    const size_t count = count_set(negated(parts->unknown_outputs));
    const Span<ValueId> results = Span(known->outputs()).first(count), residuals = Span(known->outputs()).from(count);
    const std::vector<ValueId> kept = values_to_keep(*known, residuals, options_.policy);

    const GraphPtr forward =
        extracted(*known, known->inputs(), concatenated(results.to_vector(), kept), /*with_effects=*/true);
    const Arrays early = evaluate(*forward, selected(in, negated(unknown)));
    const Arrays operands = concatenated(selected(in, unknown), Inputs(early).from(count));
    const auto rest = [&, again = extracted(*known, kept, residuals)](const Arrays& x) {
      const size_t waiting = count_set(unknown);
      return evaluate(*parts->unknown,
                      concatenated(Inputs(x).first(waiting).to_vector(), evaluate(*again, Inputs(x).from(waiting))));
    };
    const Op late = make_op<Checkpoint>(stage_closed(rest, types_of(operands)), options_, true);
    return interleaved(parts->unknown_outputs, trace.record(*late, operands), early);
  }

  Op with_body(const GraphPtr& body) const override { return make_op<Checkpoint>(body, options_, repeats_); }

 private:
  GraphPtr body_;
  CheckpointOptions options_;
  bool repeats_;
};

bool is_among(const ValueOrigin& origin, const std::vector<std::string>& names) {
  return origin.primitive == kNamePrimitive && std::find(names.begin(), names.end(), origin.name) != names.end();
}

}  // namespace

Arrays flat::checkpoint(const Function& f, const Arrays& arguments, const CheckpointOptions& options) {
  if (config::disable_jit()) return f(arguments);
  const Location caller = current_location();
  const Staged staged = stage(f, types_of(arguments), "checkpoint");
  const LocationScope scope(caller);
  return make_op<Checkpoint>(staged.graph, options, false)->bind(concatenated(arguments, staged.captured));
}

Array checkpoint_name(const ArrayLike& x, const std::string& name) { return make_op<Name>(name)->bind_one({x}); }

namespace checkpoint_policies {

bool everything_saveable(const ValueOrigin& /*origin*/) { return true; }
bool nothing_saveable(const ValueOrigin& /*origin*/) { return false; }

bool dots_saveable(const ValueOrigin& origin) {
  return origin.primitive == "dot_general" || origin.primitive == "conv";
}

bool dots_with_no_batch_dims_saveable(const ValueOrigin& origin) {
  return origin.primitive == "dot_general" && !origin.has_batch_axes;
}

CheckpointPolicy save_only_these_names(std::vector<std::string> names) {
  return [names = std::move(names)](const ValueOrigin& origin) { return is_among(origin, names); };
}

CheckpointPolicy save_any_names_but_these(std::vector<std::string> names) {
  return [names = std::move(names)](const ValueOrigin& origin) {
    return origin.primitive == kNamePrimitive && !is_among(origin, names);
  };
}

CheckpointPolicy save_anything_except_these_names(std::vector<std::string> names) {
  return [names = std::move(names)](const ValueOrigin& origin) { return !is_among(origin, names); };
}

CheckpointPolicy save_from_both_policies(CheckpointPolicy first, CheckpointPolicy second) {
  return [first = std::move(first), second = std::move(second)](const ValueOrigin& origin) {
    return (first && first(origin)) || (second && second(origin));
  };
}

}  // namespace checkpoint_policies
}  // namespace lisse
