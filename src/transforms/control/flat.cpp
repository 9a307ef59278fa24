// Control flow as users meet it: their functions are traced and checked, and what those close over becomes operands.

#include <algorithm>
#include <unordered_map>

#include "ir/concrete.h"
#include "ir/constant.h"
#include "ir/graph_copier.h"
#include "ir/stage.h"
#include "lisse/control_flow.h"
#include "lisse/jit_settings.h"
#include "primitives/indexing.h"
#include "primitives/rules.h"
#include "transforms/control/primitives.h"
#include "transforms/masks.h"

namespace lisse::flat {
namespace {

// Graphs that all take the same `consts`, and then their arguments.
struct Closed {
  std::vector<GraphPtr> graphs;
  Arrays consts;
};

// Stored arrays become operands too, unless they are scalars, so that compiled code neither depends on them nor keeps
// them alive.
Closed close_over(Span<Staged> functions) {
  Closed closed;
  std::unordered_map<const ArrayState*, ValueId> known;
  std::vector<std::unordered_map<ValueId, ValueId>> lifted(functions.size());
  for (size_t k = 0; k < functions.size(); ++k) {
    const auto& [graph, captured] = functions[k];
    const auto lift = [&](ValueId value, const Array& array) {
      const auto [entry, is_new] = known.try_emplace(array.state(), static_cast<ValueId>(closed.consts.size()));
      if (is_new) closed.consts.push_back(array);
      lifted[k][value] = entry->second;
    };
    const size_t arguments = graph->inputs().size() - captured.size();
    for (size_t i = 0; i < captured.size(); ++i) lift(graph->inputs()[arguments + i], captured[i]);
    for (const Node& node : graph->nodes()) {
      const auto* constant = node.op->as<Constant>();
      if (constant != nullptr && constant->value().ndim() > 0) lift(node.outputs[0], constant->value());
    }
  }
  for (size_t k = 0; k < functions.size(); ++k) {
    const Graph& graph = *functions[k].graph;
    const auto copy = std::make_shared<Graph>();
    GraphCopier copier(graph, *copy);
    for (const Array& array : closed.consts) copy->add_input(array.type());
    for (const auto& [value, input] : lifted[k]) copier.name({value}, {input});
    for (const ValueId input : graph.inputs()) {
      if (!copier.is_named(input)) copier.add_inputs({input});
    }
    for (const Node& node : graph.nodes()) {
      if (node.outputs.empty() || !copier.is_named(node.outputs[0])) copier.copy(node);
    }
    copier.set_outputs(graph.outputs());
    closed.graphs.push_back(copy);
  }
  return closed;
}

std::string leaf_name(const char* tree, const LeafPath& path, size_t leaf) {
  return tree + (path ? path(leaf) : fmt::format("[{}]", leaf));
}

// Whether a weak value takes on the other's dtype, as a bare number would.
bool adapts(const ArrayType& value, const ArrayType& other) {
  return value.weak && other.dtype != DType::key && promote(value.element(), other.element()).dtype == other.dtype;
}

// Like cast, but a known scalar stays known inside a transform, and is an OverflowError if it doesn't fit.
Array converted(const ArrayLike& x, ElementType element) {
  if (x.is_tracer() || x.number() || x.ndim() > 0 || x.type().element() == element) return cast(x, element);
  return Array::scalar(x.item({nullptr}), element, {nullptr});
}

[[noreturn]] void throw_mismatch(const ArrayType& a, const ArrayType& b, const std::string& summary, const char* hint) {
  if (a.shape != b.shape)
    throw ShapeError(summary, {.hint = "one compiled program has one shape for each value: broadcast or pad to the "
                                       "larger, and write into it with .at[]"});
  throw DTypeError(summary, {.hint = hint});
}

// With jit disabled, control flow is the host language's own wherever the deciding value is known.
Array value_to_step_by(const Array& x) {
  return config::disable_jit() ? concrete_value_or_null(x, "disable_jit") : Array();
}

// ---- Branches

// The types that all the branches can return. `label` names a branch.
std::vector<ArrayType> common_results(const std::vector<GraphPtr>& branches, const char* name,
                                      const std::function<std::string(size_t)>& label, const LeafPath& path) {
  std::vector<ArrayType> common = branches[0]->types(branches[0]->outputs());
  std::vector<size_t> source(common.size(), 0);
  for (size_t k = 1; k < branches.size(); ++k) {
    const std::vector<ArrayType> own = branches[k]->types(branches[k]->outputs());
    if (own.size() != common.size()) {
      throw TreeError(fmt::format("{} needs branches that return as many arrays, but {} returns {} and {} returns {}",
                                  name, label(0), common.size(), label(k), own.size()));
    }
    for (size_t i = 0; i < own.size(); ++i) {
      const bool same_shape = own[i].shape == common[i].shape;
      if (same_shape && (own[i].dtype == common[i].dtype || adapts(own[i], common[i]))) {
        common[i].weak = common[i].weak && own[i].weak;
      } else if (same_shape && adapts(common[i], own[i])) {
        common[i] = own[i];
        source[i] = k;
      } else {
        throw_mismatch(common[i], own[i],
                       fmt::format("{} needs branches that return the same types, but {} is {} in {} and {} in {}",
                                   name, leaf_name("result", path, i), common[i], label(source[i]), own[i], label(k)),
                       "convert one of them with astype");
      }
    }
  }
  return common;
}

Arrays choose(const Array& index, Span<Function> branches, const Arrays& operands, const char* name,
              const std::function<std::string(size_t)>& label, const LeafPath& path) {
  if (const Array known = value_to_step_by(index); !known.is_null()) {
    return branches[std::clamp<int64_t>(known.item<int64_t>({nullptr}), 0, std::ssize(branches) - 1)](operands);
  }
  std::vector<Staged> staged;
  for (const Function& branch : branches) staged.push_back(stage(branch, types_of(operands), name));
  Closed closed = close_over(staged);
  const std::vector<ArrayType> types = common_results(closed.graphs, name, label, path);
  for (GraphPtr& graph : closed.graphs) {
    const auto has_dtype = [&](ValueId output, const ArrayType& type) {
      return graph->type(output).dtype == type.dtype;
    };
    if (std::equal(graph->outputs().begin(), graph->outputs().end(), types.begin(), has_dtype)) continue;
    const auto in_common_types = [&](const Arrays& in) {
      Arrays results = evaluate(*graph, in);
      for (size_t i = 0; i < results.size(); ++i) results[i] = converted({results[i], nullptr}, types[i].element());
      return results;
    };
    graph = stage_closed(in_common_types, graph->types(graph->inputs()));
  }
  return make_op<Cond>(closed.graphs)->bind(concatenated(concatenated(Arrays{index}, closed.consts), operands));
}

// ---- Loops

// One step of a loop. `in` starts with the carry, and so does the result, in which weak values have adapted to it.
Arrays take_step(const Function& body, const Arrays& in, size_t carried, bool stacks, const char* name) {
  Arrays out = body(in);
  if (stacks ? out.size() < carried : out.size() != carried) {
    throw TreeError(fmt::format("{} carries {} arrays, but its body returns {}", name, carried, out.size()));
  }
  for (size_t i = 0; i < carried; ++i) {
    if (adapts(out[i].type(), in[i].type())) out[i] = converted({out[i], nullptr}, in[i].type().element());
  }
  return out;
}

// Converts the weak values of `carry` that a step has widened, and says whether there were any.
bool widen_carry(Arrays& carry, Types out) {
  bool widened = false;
  for (size_t i = 0; i < carry.size(); ++i) {
    if (carry[i].dtype() == out[i].dtype || !adapts(carry[i].type(), out[i])) continue;
    carry[i] = converted({carry[i], nullptr}, out[i].element());
    widened = true;
  }
  return widened;
}

void require_same_carry(const Arrays& carry, Types out, const char* name, const LeafPath& path) {
  for (size_t i = 0; i < carry.size(); ++i) {
    if (carry[i].dtype() == out[i].dtype && carry[i].shape() == out[i].shape) continue;
    throw_mismatch(carry[i].type(), out[i],
                   fmt::format("{} needs a carry that keeps its type, but {} goes in as {} and comes out as {}", name,
                               leaf_name("carry", path, i), carry[i].type(), out[i]),
                   "give the first carry the dtype that the body computes, or convert the body's result with astype");
  }
}

// Traces a loop's body. Where it widens a weak carry, `init` is converted and the body traced again.
Staged stage_body(const Function& body, Arrays& init, Types slices, bool stacks, const char* name,
                  const LeafPath& path) {
  const auto step = [&](const Arrays& in) { return take_step(body, in, init.size(), stacks, name); };
  while (true) {
    Staged staged = stage(step, concatenated(types_of(init), slices), name);
    const std::vector<ArrayType> out = staged.graph->types(staged.graph->outputs());
    if (widen_carry(init, out)) continue;
    require_same_carry(init, out, name, path);
    return staged;
  }
}

// Calls a loop's body untraced, updates the carry, and returns the body's other results.
Arrays step_directly(const Function& body, Arrays& carry, Inputs slices, bool stacks, const char* name,
                     const LeafPath& path) {
  const Arrays out = take_step(body, concatenated(carry, slices), carry.size(), stacks, name);
  const std::vector<ArrayType> types = types_of(out);
  widen_carry(carry, types);
  require_same_carry(carry, types, name, path);
  carry = Inputs(out).first(carry.size()).to_vector();
  return Inputs(out).from(carry.size()).to_vector();
}

Arrays run_while(const Test& test, const Function& body, Arrays init, const char* name, const LeafPath& path) {
  const auto checked_test = [&](const Arrays& carry) {
    const Array verdict = test(carry);
    if (verdict.ndim() == 0 && verdict.dtype() == bool_) return Arrays{verdict};
    throw_mismatch(verdict.type(), {bool_},
                   fmt::format("{} needs a condition that returns a boolean scalar, but got {}", name, verdict.type()),
                   "compare it with something");
  };
  while (config::disable_jit()) {
    const Array verdict = value_to_step_by(checked_test(init)[0]);
    if (verdict.is_null()) break;
    if (!verdict.item<bool>({nullptr})) return init;
    step_directly(body, init, {}, /*stacks=*/false, name, path);
  }
  const Staged step = stage_body(body, init, {}, /*stacks=*/false, name, path);
  const Closed closed = close_over({stage(checked_test, types_of(init), name), step});
  return make_op<While>(closed.graphs[0], closed.graphs[1])->bind(concatenated(closed.consts, init));
}

Arrays scan_directly(const Function& body, Arrays carry, const Arrays& xs, int64_t length, bool reverse,
                     const char* name, const LeafPath& path) {
  std::vector<Arrays> rows;  // for each stacked result
  for (int64_t step = 0; step < length; ++step) {
    const int64_t row = reverse ? length - 1 - step : step;
    Arrays slices;
    for (const Array& x : xs) slices.push_back(lax::squeeze(lax::slice_in_dim(x, row, row + 1), {0}));
    const Arrays ys = step_directly(body, carry, slices, /*stacks=*/true, name, path);
    if (step == 0) rows.assign(ys.size(), Arrays(ys.empty() ? 0 : length));
    if (ys.size() != rows.size()) {
      throw TreeError(fmt::format("{} stacks {} arrays, but a later step returns {}", name, rows.size(), ys.size()));
    }
    for (size_t i = 0; i < ys.size(); ++i) rows[i][row] = lax::expand_dims(ys[i], {0});
  }
  for (const Arrays& pieces : rows) carry.push_back(lax::concatenate(pieces, 0, {nullptr}));
  return carry;
}

Dim length_of(const Arrays& xs, std::optional<Dim> length, const char* name, const LeafPath& path) {
  if (length && length->is_static() && length->value() < 0) {
    throw ValueError(fmt::format("{} needs a length of 0 or more, but got {}", name, *length));
  }
  if (!length && xs.empty()) throw ValueError(fmt::format("{} needs arrays to loop over, or a length", name));
  for (size_t i = 0; i < xs.size(); ++i) {
    const auto describe_leaf = [&](size_t leaf) {
      return fmt::format("{} is {}", leaf_name("xs", path, leaf), xs[leaf].type());
    };
    if (xs[i].ndim() == 0) {
      throw ShapeError(fmt::format("{} needs a leading axis to loop over, but {}", name, describe_leaf(i)));
    }
    if (xs[i].shape()[0] == length.value_or(xs[0].shape()[0])) continue;
    throw ShapeError(fmt::format("{} needs leading axes of one length, but {} and {}", name,
                                 length ? fmt::format("length is {}", *length) : describe_leaf(0), describe_leaf(i)));
  }
  return length ? *length : xs[0].shape()[0];
}

Arrays run_scan(const Function& body, Arrays init, const Arrays& xs, const ScanOptions& options, const char* name,
                const LeafPath& carry_path, const LeafPath& xs_path) {
  const Dim length = length_of(xs, options.length, name, xs_path);
  if (config::disable_jit() && length.is_static() && length != 0) {
    return scan_directly(body, std::move(init), xs, length.value(), options.reverse, name, carry_path);
  }
  std::vector<ArrayType> slices = types_of(xs);
  for (ArrayType& type : slices) type.shape.erase(type.shape.begin());
  const Closed closed = close_over({stage_body(body, init, slices, /*stacks=*/true, name, carry_path)});
  const Op op = make_op<Scan>(closed.graphs[0], closed.consts.size(), init.size(), length, options.reverse);
  const Arrays operands = concatenated(concatenated(closed.consts, init), xs);
  if (length != 0) return op->bind(operands);
  // The rules move work out of a scan, which is right only if its body runs.
  const std::vector<ArrayType> types = op->infer(types_of(operands));
  for (size_t i = init.size(); i < types.size(); ++i) init.push_back(zeros_of(types[i]));
  return init;
}

// A bare number takes the counter's dtype. If it is traced, whether it fits is known only when the program runs.
Array as_counter(const ArrayLike& bound, ElementType counter) {
  const Array value = converted(bound, counter);
  const bool may_wrap = itemsize(counter.dtype) < itemsize(bound.dtype()) || is_unsigned(counter.dtype);
  if (bound.is_tracer() && bound.weak() && bound.dtype() != counter.dtype && may_wrap) {
    const Array& given = bound;
    check((cast(value, given.type().element()) != given) | ((value < 0) != (given < 0)), given, ErrorKind::kOverflow,
          fmt::format("fori_loop counts in {}, in which its bound {{}} doesn't fit", counter.dtype),
          "give the other bound a wider dtype");
  }
  return value;
}

// The number of steps between two stored integers of one dtype.
int64_t steps_between(const Array& lower, const Array& upper) {
  const auto bits = [](const Array& bound) {
    return bound.dtype() == uint64 ? bound.item<uint64_t>({nullptr})
                                   : static_cast<uint64_t>(bound.item<int64_t>({nullptr}));
  };
  const uint64_t from = bits(lower), to = bits(upper);
  if (lower.dtype() == uint64 ? to <= from : static_cast<int64_t>(to) <= static_cast<int64_t>(from)) return 0;
  return static_cast<int64_t>(std::min<uint64_t>(to - from, INT64_MAX));
}

}  // namespace

Arrays cond(const Array& pred, const Function& if_true, const Function& if_false, const Arrays& operands,
            const LeafPath& result_path) {
  if (pred.ndim() != 0) {
    throw ShapeError(fmt::format("cond needs a scalar predicate, but got {}", pred.type()),
                     {.hint = "use where to choose element by element, or reduce the predicate with any or all"});
  }
  const auto label = [](size_t branch) { return branch == 0 ? "the false branch" : "the true branch"; };
  return choose(pred.dtype() == bool_ ? pred : pred != 0, {if_false, if_true}, operands, "cond", label, result_path);
}

Arrays switch_(const Array& index, Span<Function> branches, const Arrays& operands, const LeafPath& result_path) {
  if (index.ndim() != 0 || !is_integer(index.dtype())) {
    throw_mismatch(index.type(), {int32}, fmt::format("switch needs an integer scalar index, but got {}", index.type()),
                   "convert it with astype");
  }
  if (branches.empty()) throw ValueError("switch needs at least one branch");
  const bool may_wrap = index.dtype() != int32 && itemsize(index.dtype()) >= 4;
  const Array narrow = cast(may_wrap ? lax::clamp(0, index, INT32_MAX) : index, {int32, index.weak()});
  const auto label = [](size_t branch) { return fmt::format("branch {}", branch); };
  return choose(narrow, branches, operands, "switch", label, result_path);
}

Arrays while_loop(const Test& test, const Function& body, const Arrays& init, const LeafPath& carry_path) {
  return run_while(test, body, init, "while_loop", carry_path);
}

Arrays fori_loop(const ArrayLike& lower, const ArrayLike& upper, const CountedStep& body, const Arrays& init,
                 const LeafPath& carry_path) {
  for (const ArrayType& bound : {lower.type(), upper.type()}) {
    if (bound.ndim() == 0 && is_integer(bound.dtype)) continue;
    throw_mismatch(bound, {int32},
                   fmt::format("fori_loop needs integer scalar bounds, but got {} and {}", lower.type(), upper.type()),
                   "convert them with astype");
  }
  const ElementType counter = promote(lower.type().element(), upper.type().element());
  if (!is_integer(counter.dtype)) {
    throw DTypeError(fmt::format("fori_loop has no integer dtype for both {} and {}", lower.type(), upper.type()));
  }
  const Array first = as_counter(lower, counter), end = as_counter(upper, counter);
  // The counter is carried last, so that the others keep their numbers in errors.
  const auto step = [&](Arrays carry) {
    const Array i = carry.back();
    carry.pop_back();
    Arrays next = body(i, carry);
    if (next.size() == init.size()) return concatenated(std::move(next), {i + 1});
    throw TreeError(fmt::format("fori_loop carries {} arrays, but its body returns {}", init.size(), next.size()));
  };
  const Arrays start = concatenated(init, {first});
  Arrays last;
  if (first.is_tracer() || end.is_tracer()) {
    last = run_while([&](const Arrays& carry) { return carry.back() < end; }, step, start, "fori_loop", carry_path);
  } else {
    last = run_scan(step, start, {}, {.length = steps_between(first, end)}, "fori_loop", carry_path, {});
  }
  last.pop_back();
  return last;
}

Arrays scan(const Function& body, const Arrays& init, const Arrays& xs, const ScanOptions& options,
            const LeafPath& carry_path, const LeafPath& xs_path) {
  return run_scan(body, init, xs, options, "scan", carry_path, xs_path);
}

Arrays map(const Function& f, const Arrays& xs, std::optional<int64_t> batch_size, const LeafPath& xs_path) {
  if (xs.empty()) throw ValueError("map needs arrays to loop over");
  if (!batch_size) return run_scan(f, {}, xs, {}, "map", {}, xs_path);
  if (*batch_size < 0) throw ValueError(fmt::format("map needs a batch_size of 0 or more, but got {}", *batch_size));
  const int64_t length = length_of(xs, {}, "map", xs_path).value();
  const Function on_batch = [&](const Arrays& batch) {
    return vmap(f, batch, {.in_axes = std::vector<MappedAxis>(xs.size(), 0), .out_axes = {}});
  };
  if (*batch_size == 0 || *batch_size >= length) return on_batch(xs);

  const int64_t batches = length / *batch_size, whole = batches * *batch_size;
  Arrays heads, tails;
  for (const Array& x : xs) {
    Shape shape = with_leading(batches, x.shape());
    shape[1] = *batch_size;
    heads.push_back(lax::reshape(lax::slice_in_dim(x, 0, whole), shape));
    if (whole < length) tails.push_back(lax::slice_in_dim(x, whole, length));
  }
  Arrays ys = run_scan(on_batch, {}, heads, {}, "map", {}, xs_path);
  const Arrays rest = tails.empty() ? Arrays() : on_batch(tails);
  for (size_t i = 0; i < ys.size(); ++i) {
    ys[i] = lax::reshape(ys[i], with_leading(whole, {ys[i].shape().begin() + 2, ys[i].shape().end()}));
    if (!tails.empty()) ys[i] = lax::concatenate({ys[i], rest.at(i)}, 0, {nullptr});
  }
  return ys;
}

}  // namespace lisse::flat
