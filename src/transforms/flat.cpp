// The transforms as users meet them: with their arguments checked, and zeros made real.

#include "lisse/flat.h"

#include <algorithm>

#include "ir/text.h"
#include "primitives/rules.h"
#include "transforms/batch.h"
#include "transforms/jvp.h"
#include "transforms/manual_axes.h"
#include "transforms/masks.h"
#include "transforms/split.h"
#include "transforms/tangents.h"
#include "transforms/transpose.h"

namespace lisse::flat {
namespace {

// A function's results at a point, and its derivative there as a graph.
struct Linearization {
  Arrays outputs;
  std::vector<ArrayType> input_types, output_types;
  Mask nonzero_outputs;
  Staged linear;  // the tangents of all the inputs -> the nonzero tangents of the outputs

  Arrays push_forward(Inputs residuals, Inputs tangents) const {
    const Arrays in = instantiated(checked_tangents(tangents, input_types, "tangent"), input_types);
    const Arrays out = evaluate(*linear.graph, concatenated(in, residuals));
    return instantiated(interleaved(nonzero_outputs, out), output_types);
  }

  Arrays pull_back(Inputs residuals, Inputs cotangents) const {
    const Arrays known = concatenated(Arrays(input_types.size()), residuals);
    const Arrays nonzero = selected(checked_tangents(cotangents, output_types, "cotangent"), nonzero_outputs);
    Arrays results = instantiated(run_transposed(*linear.graph, known, nonzero), input_types);
    // A gradient as weak as its input keeps `x - rate * gradient` the same type as x, and so in the same jit trace.
    for (size_t i = 0; i < results.size(); ++i) results[i] = cast(results[i], input_types[i].element());
    return results;
  }
};

Linearized as_functions(Linearization linearization, Arrays (Linearization::*apply)(Inputs, Inputs) const) {
  const auto at = std::make_shared<Linearization>(std::move(linearization));
  const auto linear_at = [at, apply](const Arrays& residuals, const Arrays& tangents) {
    const auto same = [](const Array& a, const Array& b) { return a.dtype() == b.dtype() && a.shape() == b.shape(); };
    const Arrays& own = at->linear.captured;
    if (!std::equal(own.begin(), own.end(), residuals.begin(), residuals.end(), same)) {
      throw ShapeError(fmt::format("this derivative saved {}, but is now given {}", describe(types_of(own)),
                                   describe(types_of(residuals))),
                       {.hint = "call a derivative that vmap returned inside vmap again"});
    }
    return ((*at).*apply)(residuals, tangents);
  };
  return {std::move(at->outputs),
          [at, linear_at](const Arrays& tangents) { return linear_at(at->linear.captured, tangents); },
          at->linear.captured, linear_at};
}

// Forward mode on unknown tangents: the primal work runs at once, and only the linear work is recorded.
Linearization linearize_at(const Function& f, const Arrays& primals, const char* name, bool for_reverse = true) {
  Linearization result;
  result.input_types = types_of(primals);
  const auto trace = std::make_shared<SplitTrace>();
  const TraceRun run(*trace);
  Arrays tangents;
  for (const ArrayType& type : result.input_types) {
    const Array unknown = trace->new_input(type);
    tangents.push_back(is_inexact(type.dtype) ? unknown : Array());
  }
  if (for_reverse) tangents = summed_in_reverse(std::move(tangents), primals);
  auto [outputs, derivatives] = run_jvp(f, primals, tangents, name);
  if (for_reverse) derivatives = shared_in_reverse(std::move(derivatives), outputs);
  result.output_types = types_of(outputs);
  result.outputs = std::move(outputs);
  result.nonzero_outputs = non_null(derivatives);
  result.linear = trace->finish(selected(derivatives, result.nonzero_outputs));
  return result;
}

void require_differentiable(const Arrays& primals, GradOptions options) {
  for (const Array& primal : primals) {
    if (options.holomorphic ? is_complex(primal.dtype()) : options.allow_int || is_inexact(primal.dtype())) continue;
    throw DTypeError(
        fmt::format("grad needs {} inputs, but got {}", options.holomorphic ? "complex" : "float or complex",
                    primal.type()),
        {.hint = "convert the input, or leave it out of argnums; allow_int gives integers a zero gradient"});
  }
}

void require_scalar_loss(const Arrays& outputs, GradOptions options) {
  if (outputs.empty()) throw TreeError("grad needs a function that returns a scalar, but it returned no array");
  const ArrayType& loss = outputs[0].type();
  if (loss.ndim() != 0) {
    throw ShapeError(fmt::format("grad needs a function that returns a scalar, but it returned {}", loss),
                     {.hint = "sum or average the result, or use vjp or vmap(grad(f))"});
  }
  if (options.holomorphic ? !is_complex(loss.dtype) : !is_floating(loss.dtype)) {
    throw DTypeError(fmt::format("grad needs a function that returns a {} scalar, but it returned {}",
                                 options.holomorphic ? "complex" : "float", loss));
  }
}

// Moves each mapped axis to the front, and finds the size that they share.
std::pair<Batched, Dim> leading_axes(const Arrays& arguments, const VmapOptions& options) {
  if (options.in_axes.size() != arguments.size()) {
    throw TreeError(fmt::format("vmap got {} in_axes for {} arrays", options.in_axes.size(), arguments.size()));
  }
  const auto name = [&](size_t i) {
    return options.argument_name ? options.argument_name(i) : fmt::format("argument {}", i);
  };
  const auto describe_axis = [&](size_t i) {
    return fmt::format("axis {} of {}, {}, has size {}", options.in_axes[i].value_or(0), name(i), arguments[i].type(),
                       arguments[i].dim(options.in_axes[i].value_or(0)));
  };
  Batched batched{arguments, Mask(arguments.size())};
  std::optional<Dim> size = options.axis_size;
  size_t first = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const MappedAxis axis = options.in_axes[i];
    if (!axis) continue;
    const Array& argument = arguments[i];
    if (*axis < -argument.ndim() || *axis >= argument.ndim()) {
      throw ShapeError(fmt::format("vmap cannot map axis {} of {}, which is {}", *axis, name(i), argument.type()),
                       {.hint = "give None in in_axes for an argument that all the examples share"});
    }
    if (!size) first = i;
    if (size && *size != argument.dim(*axis)) {
      const std::string expected = options.axis_size ? fmt::format("axis_size is {}", *size) : describe_axis(first);
      throw ShapeError("vmap needs its mapped axes to have one size",
                       {.detail = expected + ", but " + describe_axis(i),
                        .hint = "give None in in_axes for an argument that all the examples share"});
    }
    size = argument.dim(*axis);
    batched.values[i] = move_axis(argument, normalize_axis(*axis, argument.type(), "vmap"), 0);
    batched.mapped[i] = true;
  }
  if (!size) throw ValueError("vmap needs at least one mapped argument, or an axis_size");
  return {batched, *size};
}

}  // namespace

Duals jvp(const Function& f, const Arrays& primals, const Arrays& tangents) {
  auto [outputs, derivatives] = run_jvp(f, primals, checked_tangents(tangents, types_of(primals), "tangent"), "jvp");
  return {outputs, instantiated(derivatives, types_of(outputs))};
}

Linearized linearize(const Function& f, const Arrays& primals) {
  return as_functions(linearize_at(f, primals, "linearize", /*for_reverse=*/false), &Linearization::push_forward);
}

Linearized vjp(const Function& f, const Arrays& primals) {
  return as_functions(linearize_at(f, primals, "vjp"), &Linearization::pull_back);
}

ValueAndGrad value_and_grad(const Function& f, const Arrays& primals, GradOptions options) {
  const Location caller = current_location();
  require_differentiable(primals, options);
  Linearization at = linearize_at(f, primals, "grad");
  const LocationScope scope(caller);  // f has since noted lines of its own
  require_scalar_loss(at.outputs, options);
  const TransformScope named("grad");
  Arrays seed(at.outputs.size());
  seed[0] = Array::scalar(1, at.outputs[0].type().element());
  return {std::move(at.outputs), at.pull_back(at.linear.captured, seed)};
}

Arrays vmap(const Function& f, const Arrays& arguments, const VmapOptions& options) {
  const Location caller = current_location();
  const auto [batch, size] = leading_axes(arguments, options);
  Batched results = run_batched(f, batch, size, "vmap", options.axis_name);
  const LocationScope scope(caller);
  const std::vector<MappedAxis> out_axes =
      options.out_axes ? options.out_axes() : std::vector<MappedAxis>(results.values.size(), 0);
  if (out_axes.size() != results.values.size()) {
    throw TreeError(fmt::format("vmap got {} out_axes for {} arrays", out_axes.size(), results.values.size()));
  }
  for (size_t i = 0; i < out_axes.size(); ++i) {
    Array& result = results.values[i];
    if (const MappedAxis axis = out_axes[i]) {
      if (!results.mapped[i]) result = lax::broadcast(result, {size});
      result = move_axis(result, 0, normalize_axis(*axis, result.type(), "vmap's out_axes"));
    } else if (results.mapped[i]) {
      throw ValueError(fmt::format("vmap's out_axes is None for result {}, but that varies over the batch: it is {}", i,
                                   result.type()));
    }
  }
  return std::move(results.values);
}

std::vector<ArrayType> eval_shape(const Function& f, const std::vector<ArrayType>& arguments) {
  const GraphPtr graph = stage(f, arguments, "eval_shape").graph;
  return graph->types(graph->outputs());
}

std::string graph_text(const Function& f, const std::vector<ArrayType>& arguments) {
  return to_string(*stage(f, arguments, "graph_text").graph);
}

}  // namespace lisse::flat
