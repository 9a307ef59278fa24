#include "ir/verifier.h"

#include <algorithm>
#include <unordered_set>

#include "base/format.h"
#include "ir/text.h"

namespace lisse {
namespace {

std::string spell_all(Types types) {
  if (types.empty()) return "nothing";
  return join(types, ", ", [](const ArrayType& type) { return (type.weak ? "~" : "") + to_string(type); });
}

[[noreturn]] void throw_malformed(const std::string& fault, Location where = {}) {
  throw InternalError(
      "a graph is malformed: " + fault,
      {.hint = "this is a defect in Lisse; please report it with the program that met it", .where = where});
}

void verify_one(const Graph& graph) {
  std::vector<bool> defined(graph.value_count());
  const auto is_undefined = [&](ValueId value) {
    return static_cast<size_t>(value) >= defined.size() || !defined[value];
  };
  for (const ValueId input : graph.inputs()) defined[input] = true;
  for (const Node& node : graph.nodes()) {
    const std::string fault = std::any_of(node.inputs.begin(), node.inputs.end(), is_undefined)
                                  ? fmt::format("{} uses a value that isn't defined before it", node.op->name())
                                  : find_type_fault(*node.op, graph.types(node.inputs), graph.types(node.outputs));
    if (!fault.empty()) throw_malformed(fmt::format("in node {}, {}", &node - graph.nodes().data(), fault), node.where);
    for (const ValueId output : node.outputs) defined[output] = true;
  }
  if (std::any_of(graph.outputs().begin(), graph.outputs().end(), is_undefined)) {
    throw_malformed("it returns a value that isn't defined");
  }
}

}  // namespace

const PrimitiveEntry* find_primitive(std::string_view name) {
  for (const PrimitiveEntry& entry : registered_primitives()) {
    if (entry.name == name) return &entry;
  }
  return nullptr;
}

std::string find_type_fault(const Primitive& op, Types operands, Types results) {
  // The rules index their operands freely, so the count comes first.
  if (const PrimitiveEntry* entry = find_primitive(op.name())) {
    const auto count = static_cast<int>(operands.size());
    if (entry->operands == PrimitiveEntry::kSomeOperands && count == 0)
      return fmt::format("{} needs at least one operand", op.name());
    if (entry->operands >= 0 && count != entry->operands) {
      return fmt::format("{} takes {} operand{}, but has {}", op.name(), entry->operands,
                         entry->operands == 1 ? "" : "s", count);
    }
  }
  try {
    const std::vector<ArrayType> inferred = op.infer(operands);
    if (std::equal(inferred.begin(), inferred.end(), results.begin(), results.end())) return "";
    return fmt::format("{} gives {}, not {}", op.name(), spell_all(inferred), spell_all(results));
  } catch (const Error& error) {
    return error.what();
  }
}

void verify(const Graph& graph) {
  // Many nodes may hold one graph, which is checked once.
  std::unordered_set<GraphPtr> seen;
  std::vector<const Graph*> pending = {&graph};
  while (!pending.empty()) {
    const Graph& next = *pending.back();
    pending.pop_back();
    verify_one(next);
    for (const Node& node : next.nodes()) {
      const Attributes attributes = node.op->attributes();
      for (const Attribute& attribute : attributes.items()) {
        const auto* nested = std::get_if<GraphPtr>(&attribute.value);
        if (nested != nullptr && seen.insert(*nested).second) pending.push_back(nested->get());
      }
    }
  }
}

}  // namespace lisse
