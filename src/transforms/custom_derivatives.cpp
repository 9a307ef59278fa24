// custom_jvp and custom_vjp. The second is the first, with a rule whose tangents come from an operation that is known
// only by its transpose.
//
// Directly under a derivative the rule is simply called, so it sees real values. Anywhere else the call becomes a node
// that holds the function's graph and the rule. Rules are traced only when needed, since most call their own function.

#include "lisse/custom_derivatives.h"

#include <algorithm>

#include "base/mesh_context.h"
#include "base/user_code.h"
#include "ir/concrete.h"
#include "ir/substitution.h"
#include "lisse/collectives.h"
#include "lisse/error.h"
#include "primitives/rules.h"
#include "transforms/batch.h"
#include "transforms/call.h"
#include "transforms/jvp.h"
#include "transforms/manual_axes.h"
#include "transforms/masks.h"
#include "transforms/split.h"
#include "transforms/tangents.h"
#include "transforms/transpose.h"
#include "transforms/user_rules.h"

namespace lisse {
namespace {

// The tangents of a custom_vjp function's results. The last operands are the tangents of its arguments.
class TransposedBackward final : public InlinedPrimitive {
 public:
  TransposedBackward(std::string function, TransposeRule backward, size_t known, std::vector<ArrayType> results)
      : function_(std::move(function)), backward_(std::move(backward)), known_(known), results_(std::move(results)) {}

  std::string_view name() const override { return "custom_vjp_tangents"; }
  Attributes attributes() const override { return {{"of", function_}, {"rule", identity_}}; }
  std::vector<ArrayType> infer(Types /*in*/) const override { return results_; }

  Duals jvp(Inputs primals, Inputs tangents) const override {
    return run_jvp([&](const Arrays& in) { return expand(in); }, primals, tangents);
  }

  Arrays transpose(Inputs cotangents, Inputs known, Types /*in*/) const override {
    return backward_(cotangents, known);
  }

  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override {
    const Op op = make_op<TransposedBackward>(function_, batched_transpose(backward_, mapped, size), known_,
                                              batched_types(results_, size));
    return Batched{op->bind(in), Mask(results_.size(), true)};
  }

  // Forward mode: the transpose of the backward pass.
  Arrays expand(Inputs in) const override {
    const Arrays known = concatenated(in.first(known_).to_vector(), Arrays(in.size() - known_));
    Mask nonzero;
    const auto backward = [&](const Arrays& cotangents) {
      const Arrays out = backward_(cotangents, known);
      nonzero = non_null(out);
      return selected(out, nonzero);
    };
    const Staged linear = stage_linear(backward, results_);
    try {
      const Arrays operands = concatenated(Arrays(results_.size()), linear.captured);
      return instantiated(run_transposed(*linear.graph, operands, selected(in, nonzero)), results_);
    } catch (const ValueError&) {
      throw DTypeError(
          fmt::format("forward mode needs the backward pass of {} to be linear in its cotangents", function_),
          {.hint = "use grad, vjp or jacrev, or give the function a custom_jvp"});
    }
  }

 private:
  std::string function_;
  TransposeRule backward_;
  size_t known_;
  std::vector<ArrayType> results_;
  int64_t identity_ = new_identity();
};

// A function of a graph, with a rule of its own. The first `closed` operands are what the two close over.
class CustomDerivative final : public InlinedPrimitive {
 public:
  CustomDerivative(std::string function, GraphPtr body, size_t closed, JvpRule rule)
      : function_(std::move(function)), body_(std::move(body)), closed_(closed), rule_(std::move(rule)) {}

  std::string_view name() const override { return "custom_derivative"; }
  // Operations are compared only to share compiled code, which the rule has no part in.
  Attributes attributes() const override { return {{"of", function_}, {"body", body_}}; }
  bool has_effect() const override { return body_->has_effect(); }
  std::vector<ArrayType> infer(Types in) const override { return Call(body_).infer(in); }
  Arrays expand(Inputs in) const override { return evaluate(*body_, in); }
  Op with_body(const GraphPtr& body) const override {
    return make_op<CustomDerivative>(function_, body, closed_, rule_);
  }

  Duals jvp(Inputs primals, Inputs tangents) const override {
    const Mask by_arguments = non_null(tangents.from(closed_));
    if (count_set(by_arguments) == 0) return with_closure_tangents({bind(primals), {}}, primals, tangents);
    Duals out = rule_(primals, tangents);
    out.primals = checked_results(out.primals, body_->types(body_->outputs()), "the rule of " + function_);
    return with_closure_tangents(std::move(out), primals, tangents);
  }

  Arrays transpose(Inputs cotangents, Inputs known, Types /*in*/) const override {
    return run_transposed(*body_, known, cotangents);
  }

  // The rule may vary over the batch where the function doesn't, so every result is mapped. But in shard_map a
  // derivative varies only where its value does.
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override {
    const Mask all(body_->outputs().size(), true);
    const Op op = make_op<CustomDerivative>(function_, batch_graph(*body_, mapped, size, all)->graph, closed_,
                                            batched_jvp(rule_, mapped, size));
    Batched out{op->bind(in), all};
    if (!is_checked_axis(axis_of_rule())) return out;
    out.mapped = batch_graph(*body_, mapped, size)->mapped_outputs;
    for (size_t i = 0; i < out.values.size(); ++i) {
      if (!out.mapped[i]) out.values[i] = first_slice(out.values[i]);
    }
    return out;
  }

 private:
  Duals with_closure_tangents(Duals out, Inputs primals, Inputs tangents) const {
    out.tangents.resize(out.primals.size());
    const Arrays closed = concatenated(tangents.first(closed_).to_vector(), Arrays(tangents.size() - closed_));
    const Mask nonzero = non_null(closed);
    if (count_set(nonzero) == 0 || count_set(jvp_graph(*body_, nonzero)->nonzero_outputs) == 0) return out;
    const Arrays more = Call(body_).jvp(primals, closed).tangents;
    for (size_t i = 0; i < more.size(); ++i) out.tangents[i] = add_tangents(out.tangents[i], more[i]);
    return out;
  }

  std::string function_;
  GraphPtr body_;
  size_t closed_;
  JvpRule rule_;
};

// One call of a function that has a custom derivative.
struct CustomCall {
  // `closed` are the tracers that the rule was found to close over.
  using Rule = std::function<Duals(Inputs primals, Inputs tangents, Inputs closed)>;

  const flat::Function& body;
  Rule rule;
  flat::Function all_rule_code;  // runs the user's rules in full, so that tracing it shows what they close over
  const flat::CustomOptions& options;
};

Duals run_rule(const CustomCall::Rule& rule, Inputs primals, Inputs tangents, Inputs closed, Inputs values) {
  const Arrays out = substituting(closed, values, [&] {
    const Duals duals = rule(primals, tangents, closed);
    return concatenated(duals.primals, duals.tangents);
  });
  return {Inputs(out).first(out.size() / 2).to_vector(), Inputs(out).from(out.size() / 2).to_vector()};
}

// The tracers that the rules close over. A rule that fails here fails again if it is ever used, and is reported then.
Arrays captured_by_rules(const CustomCall& call, Types arguments) {
  thread_local bool is_searching = false;
  if (!call.options.rules_may_capture || is_searching) return {};
  struct Search {
    Search() { is_searching = true; }
    ~Search() { is_searching = false; }
  } const search;
  try {
    return stage(call.all_rule_code, arguments).captured;
  } catch (const std::exception& error) {
    if (is_interrupt(error)) throw;
    return {};
  }
}

Arrays bind_as_node(const CustomCall& call, const Arrays& arguments) {
  const Location caller = current_location();
  const std::vector<ArrayType> types = types_of(arguments);
  const Staged staged = stage(call.body, types, "a function with a custom derivative, under jit or vmap");
  Arrays closed = staged.captured;
  for (const Array& tracer : captured_by_rules(call, types)) {
    const auto is_same = [&](const Array& other) { return other.state() == tracer.state(); };
    if (std::none_of(closed.begin(), closed.end(), is_same)) closed.push_back(tracer);
  }
  const LocationScope scope(caller);
  const Arrays operands = concatenated(closed, arguments);
  const auto reordered = [&](const Arrays& in) {
    const Inputs all(in);
    return evaluate(*staged.graph,
                    concatenated(all.from(closed.size()).to_vector(), all.first(staged.captured.size())));
  };
  const GraphPtr body = closed.empty() ? staged.graph : stage_closed(reordered, types_of(operands));
  JvpRule rule = [rule = call.rule, closed](Inputs primals, Inputs tangents) {
    const size_t count = closed.size();
    return run_rule(rule, primals.from(count), tangents.from(count), closed, primals.first(count));
  };
  return make_op<CustomDerivative>(call.options.name, body, closed.size(), std::move(rule))->bind(operands);
}

Arrays apply(const CustomCall& call, const Arrays& arguments);

Arrays apply_under(JvpTrace& trace, const CustomCall& call, const Arrays& arguments) {
  const Duals in = trace.unwrap(arguments);
  const uint64_t dropped = Substitution::dropped_tangents();
  Duals out;
  if (const TraceScope scope(*trace.parent()); count_set(non_null(in.tangents)) > 0) {
    out = run_rule(call.rule, in.primals, in.tangents, {}, {});
  } else {
    out.primals = substituting({}, {}, [&] { return apply(call, in.primals); });
    out.tangents.resize(out.primals.size());
  }
  if (Substitution::dropped_tangents() != dropped) {  // the function may close over what is being differentiated
    const TraceScope differentiating(trace);
    const Duals more = trace.unwrap(substituting({}, {}, [&] { return call.body(in.primals); }));
    const TraceScope scope(*trace.parent());
    checked_results(out.primals, types_of(more.primals), "the rule of " + call.options.name);
    for (size_t i = 0; i < out.tangents.size(); ++i) out.tangents[i] = add_tangents(out.tangents[i], more.tangents[i]);
  }
  return trace.wrap(out.primals, out.tangents);
}

// If only jits that may break lie between the trace and the root, breaks them all: no derivative can then be asked.
bool break_to_the_root(Trace& trace, const std::string& cause) {
  std::vector<Breakable*> jits;
  for (Trace* outer = &trace; outer != &eager_trace(); outer = outer->parent()) {
    jits.push_back(dynamic_cast<Breakable*>(outer));
    if (jits.back() == nullptr || !jits.back()->may_break()) return false;
  }
  for (Breakable* jit : jits) jit->note_break(cause);
  return true;
}

// A function that needs values can't become a node, so it breaks the graph of the jit that it is called in.
// `passed` are the arguments as they reach that jit.
Arrays apply_in_jit(Trace& trace, Breakable& jit, const CustomCall& call, const Arrays& arguments, Arrays passed) {
  // No derivative will be asked of such a trace.
  if (jit.has_broken() && trace.parent() == &eager_trace()) return call.body(arguments);
  try {
    return bind_as_node(call, arguments);
  } catch (const std::exception& error) {
    if (is_interrupt(error) || !jit.may_break()) throw;
  }
  // A failure of any other kind comes again below.
  const std::string cause = "the custom derivative of " + call.options.name;
  if (break_to_the_root(trace, cause)) return call.body(arguments);
  jit.note_break(cause);
  for (Array& argument : passed) {
    if (trace.owns(argument)) argument = jit.compute(argument);
  }
  const TraceScope scope(*trace.parent());
  return apply(call, std::as_const(passed));
}

Arrays apply(const CustomCall& call, const Arrays& arguments) {
  for (const Array& argument : arguments) require_usable(argument);
  if (std::none_of(arguments.begin(), arguments.end(), std::mem_fn(&Array::is_tracer))) return call.body(arguments);
  // Looks for a derivative beyond the traces that would only pass these arguments on.
  Arrays passed = arguments;
  for (Trace* trace = &current_trace(); trace != nullptr; trace = trace->parent()) {
    if (auto* jvp = dynamic_cast<JvpTrace*>(trace)) return apply_under(*jvp, call, passed);
    if (auto* jit = dynamic_cast<Breakable*>(trace)) return apply_in_jit(*trace, *jit, call, arguments, passed);
    if (const auto* substitution = dynamic_cast<const Substitution*>(trace)) {
      if (substitution->has_tracers()) break;
      passed = substitution->replaced(passed);
    } else if (const auto* split = dynamic_cast<const SplitTrace*>(trace)) {
      if (count_set(split->unknown(passed)) > 0) break;
    } else {
      break;
    }
  }
  return bind_as_node(call, arguments);
}

Arrays for_rule(Inputs tangents, Types types, const flat::CustomOptions& options) {
  return options.symbolic_zeros ? tangents.to_vector() : instantiated(tangents, types);
}

// In mixed precision, a backward pass gives its cotangents whatever width its arithmetic had.
Arrays in_precision_of(Types arguments, Arrays cotangents) {
  for (size_t i = 0; i < std::min(arguments.size(), cotangents.size()); ++i) {
    if (cotangents[i].is_null() || !is_floating(cotangents[i].dtype()) || !is_inexact(arguments[i].dtype)) continue;
    if (cotangents[i].dtype() != arguments[i].dtype) cotangents[i] = cast(cotangents[i], arguments[i].element());
  }
  return cotangents;
}

Duals tangents_by_backward_pass(const flat::VjpRule& rule, const flat::CustomOptions& options, Inputs primals,
                                Inputs tangents, Inputs closed) {
  const Mask nonzero = non_null(tangents);
  const flat::ForwardPass pass = rule(primals.to_vector(), nonzero);
  const std::vector<ArrayType> outputs = types_of(pass.outputs);
  Mask inexact;
  for (const ArrayType& type : outputs) inexact.push_back(is_inexact(type.dtype));
  const Arrays known = concatenated(closed.to_vector(), pass.residuals);

  TransposeRule backward = [pull_back = pass.backward, closed = closed.to_vector(), inputs = types_of(primals), outputs,
                            inexact, nonzero, count = known.size(), options](Inputs cotangents, Inputs operands) {
    const Arrays results = substituting(closed, operands.first(closed.size()), [&] {
      const Arrays given = pull_back(operands.first(count).from(closed.size()).to_vector(),
                                     for_rule(interleaved(inexact, cotangents), outputs, options));
      return checked_tangents(in_precision_of(inputs, given), inputs,
                              ("cotangent from the backward pass of " + options.name).c_str());
    });
    return concatenated(Arrays(count), selected(results, nonzero));
  };
  const Op op =
      make_op<TransposedBackward>(options.name, std::move(backward), known.size(), selected(outputs, inexact));
  return {pass.outputs, interleaved(inexact, op->bind(concatenated(known, selected(tangents, nonzero))))};
}

// The rule of a function that is called inside shard_map, whose backward pass may run after that has returned. The
// arguments and results join the residuals, only to show which of them vary. The last argument is the device's
// position, which the user's rule doesn't see.
flat::VjpRule within_mesh_context(flat::VjpRule rule) {
  return [rule = std::move(rule), context = mesh_context()](const Arrays& primals, const Mask& nonzero) {
    const MeshScope forward_scope(context);
    flat::ForwardPass pass = rule({primals.begin(), primals.end() - 1}, {nonzero.begin(), nonzero.end() - 1});
    pass.backward = [context, backward = std::move(pass.backward), count = pass.residuals.size(),
                     arguments = primals.size()](const Arrays& residuals, const Arrays& cotangents) {
      const MeshScope scope(context);
      const Inputs own = Inputs(residuals).first(count), witnesses = Inputs(residuals).from(count);
      Arrays totals = backward(own.to_vector(), terms_as_totals(cotangents, witnesses.from(arguments)));
      totals.emplace_back();
      return totals.size() == arguments ? totals_as_terms(std::move(totals), witnesses) : totals;
    };
    pass.residuals = concatenated(concatenated(std::move(pass.residuals), primals), pass.outputs);
    return pass;
  };
}

Arrays apply_vjp(const flat::Function& f, const flat::VjpRule& rule, const Arrays& arguments,
                 const flat::CustomOptions& options) {
  const auto as_jvp = [rule, options](Inputs primals, Inputs tangents, Inputs closed) {
    return tangents_by_backward_pass(rule, options, primals, tangents, closed);
  };
  const auto all_rule_code = [&](const Arrays& primals) {
    const flat::ForwardPass pass = rule(primals, Mask(primals.size(), true));
    const Arrays cotangents = pass.backward(pass.residuals, pass.outputs);
    return concatenated(concatenated(pass.outputs, pass.residuals), selected(cotangents, non_null(cotangents)));
  };
  return apply({f, as_jvp, all_rule_code, options}, arguments);
}

}  // namespace

Arrays flat::custom_jvp(const Function& f, JvpRule rule, const Arrays& arguments, const CustomOptions& options) {
  const auto checked_rule = [rule, options](Inputs primals, Inputs tangents, Inputs /*closed*/) {
    const flat::Duals out = rule(primals.to_vector(), for_rule(tangents, types_of(primals), options));
    const std::string what = "tangent from the rule of " + options.name;
    return lisse::Duals{out.primals, checked_tangents(out.tangents, types_of(out.primals), what.c_str())};
  };
  const auto all_rule_code = [&](const Arrays& primals) {
    const flat::Duals out = rule(primals, primals);
    return concatenated(out.primals, selected(out.tangents, non_null(out.tangents)));
  };
  return apply({f, checked_rule, all_rule_code, options}, arguments);
}

Arrays flat::custom_vjp(const Function& f, VjpRule rule, const Arrays& arguments, const CustomOptions& options) {
  if (mesh_context().manual_axes.empty() || std::ranges::none_of(arguments, &Array::is_tracer)) {
    return apply_vjp(f, rule, arguments, options);
  }
  // The backward pass may hold a collective where the function has none. An argument that varies makes shard_map map
  // it.
  Array position = Array::scalar(0, {int32});
  for (const ManualAxis& axis : mesh_context().manual_axes) position = position + lax::axis_index(axis.name);
  const auto of_own = [&](const Arrays& in) { return f({in.begin(), in.end() - 1}); };
  return apply_vjp(of_own, within_mesh_context(std::move(rule)), concatenated(arguments, Arrays{position}), options);
}

}  // namespace lisse
