// A decoded model to a Program.
#include <algorithm>
#include <unordered_map>

#include "io/formats.h"
#include "onnx/functions.h"
#include "onnx/guarded_attention.h"
#include "onnx/operator.h"
#include "onnx/tensors.h"

namespace lisse::onnx {
namespace {

using proto::DataType;
using GraphPointer = std::shared_ptr<const proto::Graph>;
using Attributes = std::map<std::string_view, const proto::Attribute*>;

// Before it, broadcasting and many attributes meant other things.
constexpr int64_t kOldestOpset = 7;
constexpr size_t kLongestLabel = 200;

// The names that a graph or an inlined function can see.
struct Scope {
  const Scope* outer = nullptr;
  int64_t opset = 0;                      // of ONNX's own domain
  const Attributes* arguments = nullptr;  // of the call, inside a function
  std::unordered_map<std::string_view, Slot> slots{};
};

// Text from the file, safe to print.
std::string printable(std::string_view text) {
  std::string shown(text.substr(0, kLongestLabel));
  std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, '?');
  return shown;
}

std::string label_of(const proto::Node& node) {
  const std::string_view name = !node.name.empty() || node.outputs.empty() ? node.name : node.outputs[0];
  return fmt::format("{} '{}'", node.op_type, printable(name));
}

std::optional<int64_t> own_opset(const std::vector<proto::Opset>& opsets) {
  const auto found = std::ranges::find(opsets, "", &proto::Opset::domain);
  return found != opsets.end() ? std::optional(found->version) : std::nullopt;
}

bool names_a_type(std::string_view attribute) {
  return attribute == "to" || attribute == "dtype" || attribute == "output_dtype" || attribute == "output_datatype";
}

class Linker {
 public:
  Linker(const proto::Model& model, const std::string& source, const std::string& path)
      : source_(source), functions_(model, source), tensors_(source, path) {
    for (const proto::Function& function : model.functions) function_opsets_[&function] = own_opset(function.opsets);
    Scope scope{.opset = own_opset(model.opsets).value_or(0)};
    link_graph(model.graph, scope, program_.main);
    if (lacking_.empty()) return;
    const auto with_count = [](const auto& entry) {
      return entry.second > 1 ? fmt::format("{} ({} times)", entry.first, entry.second) : entry.first;
    };
    throw ValueError(fmt::format("{} uses what Lisse doesn't support: {}", source, join(lacking_, ", ", with_count)),
                     {.hint = "docs/onnx.md lists the operators and types that it does"});
  }

  Program take() { return std::move(program_); }

 private:
  [[noreturn]] void fail(const std::string& fault) const {
    throw FileError(fmt::format("{} is not a sound ONNX model", source_), {.detail = fault});
  }

  // `block` is null for a constant.
  Slot new_slot(Block* block) {
    const auto slot = static_cast<Slot>(program_.constants.size());
    program_.constants.emplace_back();
    if (block != nullptr) block->locals.push_back(slot);
    return slot;
  }

  Slot read(const Scope& scope, const std::string& name) const {
    if (name.empty()) return kAbsent;
    for (const Scope* level = &scope; level != nullptr; level = level->outer) {
      const auto found = level->slots.find(name);
      if (found != level->slots.end()) return found->second;
    }
    fail(fmt::format("{} is used before anything gives it a value", io::quoted(name)));
  }

  // Null, and noted, if its type is lacking. A function's tensors are read once, however often it is inlined.
  template <class Tensor>
  Array array_of(const Tensor& tensor, DataType type) {
    if (!dtype_of(type) && !is_narrow_integer(type)) {
      ++lacking_["tensors of " + to_string(type)];
      return {};
    }
    Array& array = arrays_[&tensor];
    if (array.is_null()) array = tensors_.read(tensor);
    if (is_narrow_integer(type)) narrow_types_[array.state()] = type;
    return array;
  }

  Slot constant_slot(const Array& array) {
    const Slot slot = new_slot(nullptr);
    if (!array.is_null()) program_.constants[slot] = array;
    if (const auto found = narrow_types_.find(array.state()); found != narrow_types_.end())
      narrow_slots_[slot] = found->second;
    return slot;
  }

  // Narrow integers are held in 8 bits, which only the operators that widen them anyway can't tell.
  void check_narrow(Slot slot, std::string_view user) {
    const auto found = narrow_slots_.find(slot);
    if (found != narrow_slots_.end() && user != "DequantizeLinear" && user != "Cast") {
      ++lacking_[fmt::format("{} of {}", user, to_string(found->second))];
    }
  }

  void check_port(const proto::ValueInfo& port, bool is_input) {
    const proto::Type& type = port.type;
    const bool is_tensor = type.containers.empty() || type.containers == std::vector{proto::Type::Container::kOptional};
    if (is_tensor && (dtype_of(type.element) || (!is_input && type.element == DataType::kUndefined))) return;
    ++lacking_[fmt::format("the {} {}, which is {}", is_input ? "input" : "output", io::quoted(port.name),
                           is_tensor ? "of " + to_string(type.element) : "not a tensor")];
  }

  void link_graph(const proto::Graph& graph, Scope& scope, Block& block) {
    const bool is_main = &block == &program_.main;
    const auto add_initializer = [&](const std::string& name, const Array& array) {
      const Slot slot = scope.slots[name] = constant_slot(array);
      if (is_main) program_.initializers[name] = slot;
    };
    for (const proto::Tensor& tensor : graph.initializers) add_initializer(tensor.name, array_of(tensor, tensor.type));
    for (const proto::SparseTensor& tensor : graph.sparse_initializers) {
      add_initializer(tensor.values.name, array_of(tensor, tensor.values.type));
    }
    for (const proto::ValueInfo& input : graph.inputs) {
      // Older files list their weights as inputs too.
      if (is_main && program_.initializers.contains(input.name)) continue;
      if (is_main && scope.slots.contains(input.name)) fail("two inputs are called " + io::quoted(input.name));
      if (is_main) check_port(input, true);
      block.inputs.push_back(scope.slots[input.name] = new_slot(&block));
    }
    for (const proto::Node& node : graph.nodes) link_node(node, scope, block);
    for (const proto::ValueInfo& output : graph.outputs) {
      if (is_main) check_port(output, false);
      block.outputs.push_back(read(scope, output.name));
      check_narrow(block.outputs.back(), "an output");
    }
  }

  // With each reference to an attribute of the calling node resolved, or dropped if that has none.
  static Attributes attributes_of(const proto::Node& node, const Scope& scope) {
    Attributes attributes;
    for (const proto::Attribute& attribute : node.attributes) {
      if (attribute.reference.empty()) {
        attributes[attribute.name] = &attribute;
      } else if (scope.arguments != nullptr && scope.arguments->contains(attribute.reference)) {
        attributes[attribute.name] = scope.arguments->at(attribute.reference);
      }
    }
    return attributes;
  }

  std::shared_ptr<const Setting> setting_of(const proto::Attribute& attribute, const Scope& scope) {
    if (const auto* graph = std::get_if<GraphPointer>(&attribute.value)) {
      Scope inner{&scope, scope.opset, scope.arguments};
      const auto body = std::make_shared<Block>();
      link_graph(**graph, inner, *body);
      return std::make_shared<const Setting>(body);
    }
    const auto convert = [&]<class T>(const T& value) -> Setting {
      if constexpr (std::is_same_v<T, std::shared_ptr<const proto::Tensor>>) {
        return array_of(*value, value->type);
      } else if constexpr (std::is_same_v<T, std::shared_ptr<const proto::SparseTensor>>) {
        return array_of(*value, value->values.type);
      } else if constexpr (std::is_same_v<T, GraphPointer>) {
        return {};
      } else {
        return value;
      }
    };
    std::shared_ptr<const Setting>& setting = settings_[&attribute];
    if (setting == nullptr) setting = std::make_shared<const Setting>(std::visit(convert, attribute.value));
    return setting;
  }

  Array constant_of(const Attributes& attributes, const Scope& scope) {
    if (attributes.size() != 1) fail("a Constant needs one attribute");
    const std::shared_ptr<const Setting> setting = setting_of(*attributes.begin()->second, scope);
    if (const auto* array = std::get_if<Array>(setting.get())) return *array;
    Array& array = arrays_[setting.get()];
    if (!array.is_null()) return array;
    if (const auto* number = std::get_if<float>(setting.get())) array = Array::scalar(*number, {float32});
    if (const auto* number = std::get_if<int64_t>(setting.get())) array = Array::scalar(*number, {int64});
    if (const auto* numbers = std::get_if<std::vector<float>>(setting.get())) array = Array::from_vector(*numbers);
    if (const auto* numbers = std::get_if<std::vector<int64_t>>(setting.get())) array = Array::from_vector(*numbers);
    if (array.is_null()) ++lacking_["a Constant that is not a number"];
    return array;
  }

  Slots inline_call(const proto::Function& function, const Slots& inputs, Attributes arguments, int64_t opset,
                    Block& block) {
    for (const proto::Attribute& attribute : function.defaults) arguments.emplace(attribute.name, &attribute);
    if (std::erase_if(arguments, [](const auto& entry) {
          return std::holds_alternative<GraphPointer>(entry.second->value);
        }) > 0) {
      ++lacking_["a graph as an attribute of the function " + printable(function.name)];
    }
    if (inputs.size() > function.inputs.size())
      fail("too many inputs are given to the function " + io::quoted(function.name));
    Scope scope{.opset = function_opsets_[&function].value_or(opset), .arguments = &arguments};
    for (size_t i = 0; i < function.inputs.size(); ++i)
      scope.slots[function.inputs[i]] = i < inputs.size() ? inputs[i] : kAbsent;
    for (const proto::Node& node : function.nodes) link_node(node, scope, block);
    Slots outputs;
    for (const std::string& name : function.outputs) outputs.push_back(read(scope, name));
    return outputs;
  }

  // Null, and noted, if it is lacking.
  const Operator* operator_of(const proto::Node& node, int64_t opset) {
    const Operator* op = node.domain.empty() ? find_operator(node.op_type) : nullptr;
    if (op == nullptr) {
      ++lacking_[printable(node.domain.empty() ? node.op_type : node.domain + "." + node.op_type)];
    } else if (opset > kNewestOpset) {
      lacking_[fmt::format("opset {}, since it knows those up to {}", opset, kNewestOpset)] = 1;
    } else if (opset < kOldestOpset && (node.inputs.size() > 1 || !node.attributes.empty())) {
      ++lacking_[fmt::format("{} of opset {}", op->name, opset)];
    }
    return op;
  }

  Slots add_step(const proto::Node& node, Slots inputs, const Attributes& attributes, const Scope& scope,
                 Block& block) {
    Step step{.op = operator_of(node, scope.opset), .opset = scope.opset, .inputs = std::move(inputs)};
    for (const auto& [name, attribute] : attributes) {
      step.attributes.emplace_back(name, setting_of(*attribute, scope));
      const auto* number = std::get_if<int64_t>(&attribute->value);
      if (step.op == nullptr || number == nullptr || *number == 0 || !names_a_type(name)) continue;
      const auto type = static_cast<DataType>(*number);
      if (!dtype_of(type)) ++lacking_[fmt::format("{} to {}", step.op->name, to_string(type))];
    }
    for (const std::string& name : node.outputs) step.outputs.push_back(name.empty() ? kAbsent : new_slot(&block));
    if (step.op != nullptr) {
      step.label = label_of(node);
      for (const Slot slot : step.inputs) check_narrow(slot, step.op->name);
    }
    block.steps.push_back(std::move(step));
    return block.steps.back().outputs;
  }

  void link_node(const proto::Node& node, Scope& scope, Block& block) {
    Slots inputs, outputs;
    for (const std::string& name : node.inputs) inputs.push_back(read(scope, name));
    const Attributes attributes = attributes_of(node, scope);
    if (const proto::Function* function = functions_.find(node)) {
      outputs = inline_call(*function, inputs, attributes, scope.opset, block);
    } else if (node.domain.empty() && node.op_type == "Identity") {
      outputs = inputs;
    } else if (node.domain.empty() && node.op_type == "Constant") {
      outputs = {constant_slot(constant_of(attributes, scope))};
    } else {
      outputs = add_step(node, std::move(inputs), attributes, scope, block);
    }
    if (node.outputs.size() > outputs.size()) fail(printable(label_of(node)) + " has too many outputs");
    for (size_t i = 0; i < node.outputs.size(); ++i) scope.slots[node.outputs[i]] = outputs[i];
  }

  const std::string& source_;
  const Functions functions_;
  TensorReader tensors_;
  Program program_;
  std::map<std::string, int64_t> lacking_;  // and how often
  std::unordered_map<const proto::Function*, std::optional<int64_t>> function_opsets_;
  std::unordered_map<const void*, Array> arrays_;
  std::unordered_map<const proto::Attribute*, std::shared_ptr<const Setting>> settings_;
  std::unordered_map<const ArrayState*, DataType> narrow_types_;
  std::unordered_map<Slot, DataType> narrow_slots_;
};

// Notes that the step of this number, or a body of it, reads each of these slots.
void note_reads(const Step& step, size_t number, std::vector<size_t>& last_steps) {
  for (const Slot slot : step.inputs) last_steps[slot] = number;
  for (const Block* body : step.bodies()) {
    for (const Step& inner : body->steps) note_reads(inner, number, last_steps);
    for (const Slot slot : body->outputs) last_steps[slot] = number;
  }
}

// Sets Step::expired. `last_steps` is scratch space, with a place for each slot.
void mark_expiry(Block& block, std::vector<size_t>& last_steps) {
  for (const Slot slot : block.locals) last_steps[slot] = 0;
  for (size_t number = 0; number < block.steps.size(); ++number) {
    for (const Slot slot : block.steps[number].outputs) last_steps[slot] = number;
    note_reads(block.steps[number], number, last_steps);
  }
  for (const Slot slot : block.outputs) last_steps[slot] = block.steps.size();
  for (const Slot slot : block.locals) {
    if (last_steps[slot] < block.steps.size()) block.steps[last_steps[slot]].expired.push_back(slot);
  }
  for (const Step& step : block.steps) {
    for (Block* body : step.bodies()) mark_expiry(*body, last_steps);
  }
}

}  // namespace

std::vector<Block*> Step::bodies() const {
  std::vector<Block*> blocks;
  for (const auto& [name, setting] : attributes) {
    if (const auto* body = std::get_if<std::shared_ptr<Block>>(setting.get())) blocks.push_back(body->get());
  }
  return blocks;
}

Program link(const proto::Model& model, const std::string& source, const std::string& path) {
  Program program = Linker(model, source, path).take();
  merge_guarded_attention(program);
  std::vector<size_t> last_steps(program.constants.size());
  mark_expiry(program.main, last_steps);
  return program;
}

}  // namespace lisse::onnx
