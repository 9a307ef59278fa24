#include "export/exported.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "base/hash.h"
#include "export/storable.h"
#include "export/translate.h"
#include "lisse/operators.h"
#include "primitives/sizes.h"
#include "transforms/call.h"

namespace lisse {
namespace exporting {
namespace {

using Form = OutlineNode::Form;

struct SizedGraph {
  std::vector<ArrayType> types;
  GraphPtr graph;
};

// "0.1.weight" as "model.weight", and "1.scale" as "scale".
std::string argument_name(const std::vector<std::string>& parameters, const std::string& path) {
  if (!path.starts_with("0.")) return path.substr(std::min<size_t>(2, path.size()));
  const size_t end = std::min(path.find('.', 2), path.size());
  const std::string position = path.substr(2, end - 2);
  const size_t number = std::strtoull(position.c_str(), nullptr, 10);
  return (number < parameters.size() ? parameters[number] : "arg" + position) + path.substr(end);
}

std::string result_name(const std::string& path) { return path.empty() ? "output" : "output." + path; }

std::vector<std::string> array_names(const Outline& outline, size_t count,
                                     const std::function<std::string(const std::string&)>& name) {
  const std::vector<std::string> paths = paths_of(outline);
  std::vector<std::string> names;
  for (size_t i = 0; i < outline.size(); ++i) {
    if (outline[i].form == Form::kArray) names.push_back(name(paths[i]));
  }
  if (names.size() != count) throw ValueError(fmt::format("a tree has {} arrays, for {} values", names.size(), count));
  return names;
}

void for_each_size(const Graph& graph, const std::function<void(Dim)>& visit) {
  for (const ValueId input : graph.inputs()) std::ranges::for_each(graph.type(input).shape, visit);
  for (const Node& node : graph.nodes()) {
    const Attributes attributes = node.op->attributes();
    for (const Attribute& attribute : attributes.items()) {
      if (const auto* sizes = std::get_if<Shape>(&attribute.value)) std::ranges::for_each(*sizes, visit);
      if (const auto* inner = std::get_if<GraphPtr>(&attribute.value)) for_each_size(**inner, visit);
    }
  }
}

// (args, {}), from the structure of args.
TreeDef with_no_keywords(const TreeDef& positional) {
  TreeDef tree;
  const detail::Kind& tuple = detail::kind_of_type<std::tuple<>>();
  tree.add_node(tuple, 2);
  for (const TreeDef::Node& node : positional.nodes())
    node.kind == nullptr ? tree.add_leaf() : tree.add_node(node.kind, node.children);
  tree.add_node(detail::map_kind(typeid(void), {}), 0);
  return tree;
}

Arrays in_order(const Arrays& arrays, const std::vector<size_t>& order) {
  Arrays picked;
  for (const size_t place : order) picked.push_back(arrays[place]);
  return picked;
}

// Names that came from several calls of symbolic_shape are given one scope, with all their constraints.
Constraints unite_scopes(std::vector<ArrayType>& types) {
  Constraints all;
  for (const ArrayType& type : types) {
    for (const Dim size : type.shape) {
      for (const Dim constraint : constraints_on(size)) {
        if (std::find(all.begin(), all.end(), constraint) == all.end()) all.push_back(constraint);
      }
    }
  }
  const SizeScope scope = scope_of(all);
  for (ArrayType& type : types) {
    for (Dim& size : type.shape) size = with_names(size, [&](const Factor& f) { return named_size(f.name, scope); });
  }
  return all;
}

}  // namespace

Exported export_flat(const flat::Function& f, const TreeDef& arguments, const std::vector<ArrayType>& types,
                     const std::function<TreeDef()>& result, std::string name, std::vector<std::string> parameters) {
  std::vector<ArrayType> inputs = types;
  Constraints constraints = unite_scopes(inputs);
  const Staged staged = stage(f, inputs, "export");
  if (!staged.captured.empty()) {
    throw ValueError(fmt::format("{} cannot be exported: it closes over a traced {}", name, staged.captured[0].type()),
                     {.hint = "pass that array as an argument, or export outside the transform"});
  }
  const GraphPtr graph = storable(*staged.graph);
  Sizes plain;
  for_each_size(*graph, [&](Dim size) {
    for (const std::string& each : names_in(size)) plain.emplace(each, Dim::named(each));
  });
  // A scope may be shared with other functions, whose names are nothing to this one.
  std::erase_if(constraints, [&](Dim constraint) {
    return std::ranges::any_of(names_in(constraint), [&](const std::string& each) { return !plain.contains(each); });
  });
  return Exported(std::make_shared<const Exported::State>(
      Contents{std::move(name), std::move(parameters), outline_of(arguments), outline_of(result(), arguments),
               std::move(constraints), with_sizes(*graph, plain)}));
}

GraphPtr concrete_graph(const Exported& exported, Types arguments) {
  const Exported::State& state = exported.state();
  size_t hash = 0;
  for (const ArrayType& type : arguments) hash = hash_combine(hash, type.hash());
  const auto known = state.graphs.find<SizedGraph>(
      hash, [&](const SizedGraph& entry) { return std::ranges::equal(entry.types, arguments); });
  if (known != nullptr) return known->graph;

  const Sizes sizes = state.signature.solve(arguments);
  GraphPtr graph;
  try {
    graph = runnable(*(sizes.empty() ? state.graph : with_sizes(*state.graph, sizes)));
  } catch (const ShapeError& error) {
    if (sizes.empty()) throw;
    const auto setting = [](const auto& size) { return fmt::format("{} = {}", size.first, size.second); };
    const std::string_view fault = error.what();
    throw ShapeError(fmt::format("{} cannot run with {}", state.name, join(sizes, ", ", setting)),
                     {.detail = std::string(fault.substr(0, fault.find('\n')))});
  }
  state.graphs.insert(hash, std::make_shared<const SizedGraph>(SizedGraph{arguments.to_vector(), graph}));
  return graph;
}

}  // namespace exporting

using namespace exporting;

Exported::State::State(Contents contents)
    : Contents(std::move(contents)),
      signature(name, input_types(*graph),
                array_names(arguments, graph->inputs().size(),
                            [&](const std::string& path) { return argument_name(parameters, path); }),
                constraints),
      out_avals(graph->types(graph->outputs())),
      out_names(array_names(result, out_avals.size(), result_name)) {
  std::set<size_t> seen;
  for_each_size(*graph, [&](Dim size) {
    if (!size.is_static() && seen.insert(size.hash()).second) signature.require_known(size);
  });
  if (std::ranges::any_of(result, [&](const OutlineNode& node) { return node.source >= std::ssize(arguments); }))
    throw ValueError("a result is like an argument that isn't there");
}

std::vector<size_t> Exported::State::match(const Outline& given) const {
  return match_arrays(arguments, given, "the arguments of " + name,
                      [&](const std::string& path) { return argument_name(parameters, path); });
}

const std::string& Exported::fun_name() const { return state_->name; }
const std::vector<ArrayType>& Exported::in_avals() const { return state_->signature.types(); }
const std::vector<ArrayType>& Exported::out_avals() const { return state_->out_avals; }
const std::vector<std::string>& Exported::in_names() const { return state_->signature.names(); }
const std::vector<std::string>& Exported::out_names() const { return state_->out_names; }

Arrays Exported::call_flat(const Arrays& arguments) const {
  Arrays operands = arguments;
  for (size_t i = 0; i < std::min(operands.size(), in_avals().size()); ++i) {
    const DType dtype = in_avals()[i].dtype;
    const bool adapts = operands[i].weak() && operands[i].dtype() != dtype && dtype != DType::key &&
                        promote(operands[i].type().element(), {dtype}).dtype == dtype;
    if (adapts) operands[i] = cast(operands[i], {dtype});
  }
  return lisse::call(concrete_graph(*this, types_of(operands)), operands);
}

Arrays Exported::call_tree(const TreeDef& structure, const Arrays& leaves) const {
  return call_flat(in_order(leaves, state_->match(outline_of(with_no_keywords(structure)))));
}

Arrays Exported::arranged(const TreeDef& structure, const Arrays& results) const {
  return in_order(results,
                  match_arrays(outline_of(structure), state_->result, "the result of " + fun_name(), result_name));
}

Exported detail::export_leaves(const flat::Function& f, const TreeDef& arguments, const Arrays& leaves,
                               const std::function<TreeDef()>& result) {
  return export_flat(f, with_no_keywords(arguments), types_of(leaves), result, "function", {});
}

Shape symbolic_shape(std::string_view text, const std::vector<std::string>& constraints) {
  Constraints all;
  for (const std::string& constraint : constraints)
    std::ranges::copy(parse_constraint(constraint), std::back_inserter(all));
  return parse_shape(text, scope_of(all), std::nullopt);
}

// A tracer of a trace that has ended: any use of its value is an error.
Array stand_in(const ArrayType& type) {
  const auto trace = std::make_shared<StageTrace>("stand_in");
  const TraceRun run(*trace);
  return trace->new_input(type);
}

Array dim_as_value(Dim size) { return size_operand(size); }

}  // namespace lisse
