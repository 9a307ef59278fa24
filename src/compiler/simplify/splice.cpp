#include "compiler/simplify/splice.h"

#include <algorithm>

#include "ir/graph_copier.h"
#include "ir/stage.h"

namespace lisse {

GraphPtr with_replacements(const GraphPtr& graph, const std::function<std::optional<Replacement>(const Node&)>& find) {
  const std::vector<Node>& nodes = graph->nodes();
  if (std::none_of(nodes.begin(), nodes.end(), [&](const Node& node) { return find(node).has_value(); })) return graph;
  const auto result = std::make_shared<Graph>();
  GraphCopier copier(*graph, *result);
  copier.add_inputs(graph->inputs());
  for (const Node& node : nodes) {
    const std::optional<Replacement> replacement = find(node);
    if (!replacement) {
      copier.copy(node);
      continue;
    }
    const LocationScope scope(node.where);
    const GraphPtr part = stage_closed(replacement->compute, graph->types(replacement->operands));
    GraphCopier inner(*part, *result);
    inner.name(part->inputs(), copier.names_of(replacement->operands));
    for (const Node& made : part->nodes()) inner.copy(made);
    copier.name(node.outputs, inner.names_of(part->outputs()));
  }
  copier.set_outputs(graph->outputs());
  return result;
}

}  // namespace lisse
