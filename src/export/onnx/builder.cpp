#include "export/onnx/builder.h"

#include <algorithm>

#include "base/axes.h"
#include "base/format.h"
#include "ir/stored.h"

namespace lisse::exporting {
namespace {

void note_uses(const proto::Node& node, std::set<Name>& used) {
  used.insert(node.inputs.begin(), node.inputs.end());
  for (const proto::Attribute& attribute : node.attributes) {
    const auto* inner = std::get_if<std::shared_ptr<const proto::Graph>>(&attribute.value);
    for (size_t i = 0; inner != nullptr && i < (*inner)->nodes.size(); ++i) note_uses((*inner)->nodes[i], used);
  }
}

void drop_unused(proto::Graph& graph) {
  std::set<Name> used;
  for (const proto::ValueInfo& output : graph.outputs) used.insert(output.name);
  std::vector<proto::Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](const Name& name) { return used.contains(name); })) continue;
    note_uses(*node, used);
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  std::erase_if(graph.initializers, [&](const proto::Tensor& tensor) { return !used.contains(tensor.name); });
}

}  // namespace

ArrayType unpaired(ArrayType type) {
  if (type.dtype != DType::key && !is_complex(type.dtype)) return type;
  type.shape.push_back(2);
  return {type.dtype == DType::key ? uint32 : real_dtype(type.dtype), type.shape};
}

DType holder_of(DType dtype) {
  dtype = unpaired({dtype}).dtype;
  if (is_half(dtype)) return float32;
  if (!is_integer(dtype)) return dtype;
  return dtype == uint32 || itemsize(dtype) == 8 ? int64 : int32;
}

proto::ValueInfo info_of(Name name, const ArrayType& type) {
  std::vector<proto::Dimension> shape;
  for (const Dim size : type.shape)
    shape.push_back(size.is_static() ? proto::Dimension{.size = size.value()}
                                     : proto::Dimension{.name = to_string(size)});
  return {std::move(name), {proto::data_type_of(type.dtype), std::move(shape)}};
}

Names OnnxBuilder::add_many(const char* type, Names inputs, std::vector<proto::Attribute> attributes, size_t results) {
  Names outputs(results);
  std::ranges::generate(outputs, [&] { return new_name(); });
  current_->nodes.push_back({type, std::move(inputs), outputs, std::move(attributes)});
  return outputs;
}

Name OnnxBuilder::add(const char* type, Names inputs, std::vector<proto::Attribute> attributes) {
  return add_many(type, std::move(inputs), std::move(attributes), 1)[0];
}

Name OnnxBuilder::constant(const Array& value) {
  constexpr size_t kMostComparedBytes = 256;
  const Buffer& buffer = buffer_of(value);
  const auto* data = reinterpret_cast<const char*>(buffer.data());
  const auto bytes = static_cast<size_t>(value.type().nbytes());
  const std::string identity =
      bytes <= kMostComparedBytes ? std::string(data, bytes) : fmt::format("{}", static_cast<const void*>(data));
  Name& name = known_[to_string(value.type()) + identity];
  if (!name.empty()) return name;
  name = new_name();
  kept_.push_back(stored_array(unpaired(value.type()), buffer));
  main_.initializers.push_back(proto::Tensor::of(name, kept_.back()));
  return name;
}

Name OnnxBuilder::factor(const Factor& value) {
  if (value.kind == Factor::Kind::kName) {
    const Signature::Source& source = *std::ranges::find(signature_.sources(), value.name, &Signature::Source::name);
    const auto axis = static_cast<int64_t>(source.axis);
    Name found = add("Shape", {inputs_[source.input]}, {{"start", axis}, {"end", axis + 1}});
    if (source.rest != 0) found = add("Sub", {found, size(source.rest)});
    return source.coefficient == 1 ? found : add("Div", {found, size(source.coefficient)});
  }
  const Name a = size(value.left), b = size(value.right);
  if (value.kind == Factor::Kind::kFloorDiv) return add("Div", {add("Sub", {a, add("Mod", {a, b})}), b});
  return add(value.kind == Factor::Kind::kMin ? "Min" : "Max", {a, b});
}

void OnnxBuilder::rely_on(Dim size) {
  if (size.is_static() || std::ranges::none_of(terms_of(size), [](const SizeTerm& t) { return t.factors.empty(); }))
    return;
  for (const std::string& name : names_in(size)) guarded_.insert(name);
}

Name OnnxBuilder::size(Dim value) {
  if (value.is_static()) return sizes(Shape{value});
  Name& sum = known_["size " + to_string(value)];
  if (!sum.empty()) return sum;
  rely_on(value);
  for (const SizeTerm& term : terms_of(value)) {
    Name product = term.coefficient == 1 && !term.factors.empty() ? "" : size(term.coefficient);
    for (const Factor& each : term.factors)
      product = product.empty() ? factor(each) : add("Mul", {product, factor(each)});
    sum = sum.empty() ? product : add("Add", {sum, product});
  }
  return sum;
}

Name OnnxBuilder::sizes(const Shape& values) {
  if (std::ranges::all_of(values, &Dim::is_static)) {
    const Ints known = static_sizes(values);
    return constant(Array::from_vector(std::vector<int64_t>(known.begin(), known.end())));
  }
  Name& name = known_["sizes " + to_string(values)];
  if (!name.empty()) return name;
  proto::Graph* const inner = std::exchange(current_, &main_);
  Names parts;
  for (const Dim value : values) parts.push_back(size(value));
  name = parts.size() == 1 ? parts[0] : add("Concat", parts, {{"axis", int64_t{0}}});
  current_ = inner;
  return name;
}

Name OnnxBuilder::scalar(Dim value) {
  return value.is_static() ? constant(Array::scalar(value.value(), {int64})) : reshape(sizes(Shape{value}), {1}, {});
}

Name OnnxBuilder::cast(const Name& x, DType to) {
  return add("Cast", {x}, {{"to", static_cast<int64_t>(proto::data_type_of(to))}});
}

Name OnnxBuilder::reshape(const Name& x, const Shape& from, const Shape& to) {
  if (from == to) return x;
  if (const auto earlier = reshaped_.find(x); earlier != reshaped_.end())
    return reshape(earlier->second.source, earlier->second.shape, to);
  Name result = add("Reshape", {x, sizes(to)}, {{"allowzero", int64_t{1}}});
  reshaped_.emplace(result, Reshaped{x, from});
  return result;
}

Name OnnxBuilder::transpose(const Name& x, const Axes& order) {
  if (std::ranges::is_sorted(order)) return x;
  return add("Transpose", {x}, {{"perm", std::vector<int64_t>(order.begin(), order.end())}});
}

std::shared_ptr<const proto::Graph> OnnxBuilder::subgraph(std::vector<proto::ValueInfo> inputs, Types results,
                                                          const std::function<Names()>& write) {
  const auto graph = std::make_shared<proto::Graph>(proto::Graph{.name = new_name(), .inputs = std::move(inputs)});
  proto::Graph* const outer = std::exchange(current_, graph.get());
  const Names names = write();
  // A graph's results must be made in it.
  for (size_t i = 0; i < names.size(); ++i) graph->outputs.push_back(info_of(add("Identity", {names[i]}), results[i]));
  current_ = outer;
  drop_unused(*graph);
  return graph;
}

// ONNX has no assertion, but a runtime refuses an index out of range, and says in which node.
Name OnnxBuilder::guard(const std::string& name) {
  const Name is_too_small = cast(add("Less", {size(Dim::named(name)), size(1)}), int64);
  Name result = add("Gather", {size(0), is_too_small});
  main_.nodes.back().name = fmt::format("the size {} must be at least 1", name);
  return result;
}

proto::Graph OnnxBuilder::finish(std::vector<proto::ValueInfo> inputs, const Names& results,
                                 std::vector<proto::ValueInfo> outputs) {
  for (size_t i = 0; i < results.size(); ++i) main_.nodes.push_back({"Identity", {results[i]}, {outputs[i].name}});
  main_.inputs = std::move(inputs);
  main_.outputs = outputs;
  for (const std::string& name : std::set(guarded_)) main_.outputs.push_back(info_of(guard(name), {int64, {1}}));
  drop_unused(main_);
  main_.outputs = std::move(outputs);
  return std::move(main_);
}

}  // namespace lisse::exporting
