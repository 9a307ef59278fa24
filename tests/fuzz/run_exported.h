// What the fuzzer does with the body of an exported function's file, and the tests with each file of its corpus.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "compiler/compile.h"
#include "export/format.h"
#include "export/translate.h"
#include "ir/stored.h"
#include "ir/text.h"
#include "transforms/call.h"

namespace lisse::fuzz {

// Whether it is sure to end soon, in little memory.
inline bool is_small(const Graph& graph, int depth = 0) {
  constexpr int64_t kMostElements = 4096;
  for (size_t value = 0; value < graph.value_count(); ++value) {
    int64_t count = 1;
    for (const Dim size : graph.type(static_cast<ValueId>(value)).shape) count *= std::max<int64_t>(size.value(), 1);
    if (count > kMostElements) return false;
  }
  return std::ranges::all_of(graph.nodes(), [&](const Node& node) {
    const std::string_view name = node.op->name();
    if (name == "while" || (name == "scan" && (depth > 1 || node.op->attributes().ints("length")[0] > 16)))
      return false;
    return std::ranges::all_of(graphs_of(*node.op), [&](const GraphPtr& inner) { return is_small(*inner, depth + 1); });
  });
}

// Bytes of every kind, so that indices are far out of range.
inline Array noise(const ArrayType& type) {
  std::vector<uint8_t> bytes(type.nbytes() + 1);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = type.dtype == bool_ ? i % 2 : i * 37 % 251;
  return Array::from_bytes(type, bytes.data());
}

enum class Outcome : uint8_t { kRefused, kRead, kRun };

// The header is made to fit, so that the checksum hides nothing. What is read goes through the compiler's passes, and
// is run if it is small. Any failure but an error that blames the input is a defect.
inline Outcome run_exported(std::string_view body, bool generates_code = true) {
  std::optional<Exported> exported;
  try {
    exported = Exported::deserialize(exporting::header_for(body) + std::string(body));
  } catch (const FileError&) {
    return Outcome::kRefused;
  }
  if (Exported::deserialize(exported->serialize()).out_avals() != exported->out_avals()) std::abort();
  try {
    const exporting::Signature& signature = exported->state().signature;
    std::map<std::string, int64_t> sizes;
    for (const exporting::Signature::Source& source : signature.sources()) sizes[source.name] = 5;
    const std::vector<ArrayType> types = signature.types_for(sizes);
    const GraphPtr graph = exporting::concrete_graph(*exported, types);
    Dump dump("fuzz");
    lower(*simplify(graph, dump));
    if (!generates_code || !is_small(*graph)) return Outcome::kRead;
    Arrays arguments;
    for (const ArrayType& type : types) arguments.push_back(noise(type));
    exported->call_flat(arguments);
    return Outcome::kRun;
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return Outcome::kRead;
  }
}

// A function of one operation, from its example.
inline Exported export_example(const PrimitiveEntry& entry) {
  const Example example = parse_example(entry.example);
  Arrays arguments;
  for (const ArrayType& type : example.operands) arguments.push_back(stand_in(type));
  return export_function([&](const Arrays& in) { return example.op->bind(in); }, arguments);
}

}  // namespace lisse::fuzz
