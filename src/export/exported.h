// What an Exported holds.
#pragma once

#include "base/bounded_cache.h"
#include "export/outline.h"
#include "export/signature.h"
#include "ir/graph.h"
#include "lisse/export.h"

namespace lisse {
namespace exporting {

// All that a file holds.
struct Contents {
  std::string name;
  std::vector<std::string> parameters;  // of the first positional arguments, where their names are known
  Outline arguments;                    // a tuple of the positional ones and a dict of the others
  Outline result;
  Constraints constraints;
  GraphPtr graph;  // in the vocabulary, with names that have no scope
};

}  // namespace exporting

struct Exported::State : exporting::Contents {
  // Throws unless the parts fit together.
  explicit State(exporting::Contents contents);

  // For each input of the graph, its place among the arrays of these arguments.
  std::vector<size_t> match(const exporting::Outline& given) const;

  exporting::Signature signature;
  std::vector<ArrayType> out_avals;
  std::vector<std::string> out_names;
  mutable BoundedCache graphs{64};  // by the types of the arguments
};

namespace exporting {

// `arguments` is the structure of (args, kwargs), and `types` are those of its leaves.
Exported export_flat(const flat::Function& f, const TreeDef& arguments, const std::vector<ArrayType>& types,
                     const std::function<TreeDef()>& result, std::string name, std::vector<std::string> parameters);

// The function for arguments of these types, ready to transform or compile. Signature::types_for gives the types for
// named sizes. Throws an error that names the argument and the size if they don't fit.
GraphPtr concrete_graph(const Exported& exported, Types arguments);

}  // namespace exporting
}  // namespace lisse
