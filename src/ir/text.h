// Graphs as text, and the check that a graph is well formed.
//
//   graph(%0: f32[2,3], %1: f32[3]) {
//     %2: ~f32[] = constant{value=~f32[](0.5)}
//     %3: f32[2,3] = mul %0 %2
//     %4: f32[2] = reduce{op="add", axes=[1]} %3
//     return %4
//   }
//
// `~` marks a weak type. Values are numbered in order of definition, and `#` starts a comment. A node's operands end
// with its line. An attribute is an integer, a list of sizes, a quoted string, an array, or a graph with a numbering
// of its own; graphs nest up to 256 deep.
#pragma once

#include <string>
#include <string_view>

#include "ir/graph.h"

namespace lisse {

struct PrintOptions {
  bool locations = false;  // ends each line with the user's file and line, as a comment
};
std::string to_string(const Graph& graph, PrintOptions options = {});

// Reads what to_string writes, and verifies it. Throws a ValueError that names the line and column.
Graph parse_graph(std::string_view text);

// An operation and the types of its operands, read from the form of PrimitiveEntry::example.
struct Example {
  Op op;
  std::vector<ArrayType> operands;
};
Example parse_example(std::string_view text);

// Throws InternalError unless every value is defined before its use and has the type that its operation infers.
void verify(const Graph& graph);

}  // namespace lisse
