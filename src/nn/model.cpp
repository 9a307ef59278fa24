// What acts on whole models: filters, state and stacking.
#include "lisse/model.h"

#include <algorithm>

#include "lisse/nn/composite.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"
#include "nn/paths.h"
#include "numpy/common.h"

namespace lisse {
namespace {

std::vector<std::string> leaf_paths(const TreeDef& structure) {
  std::vector<std::string> paths(structure.num_leaves());
  for (size_t i = 0; i < paths.size(); ++i) paths[i] = structure.path_to_leaf(i);
  return paths;
}

bool same_type(const Array& a, const Array& b) { return a.dtype() == b.dtype() && a.shape() == b.shape(); }

}  // namespace

Filter::Filter(const std::string& pattern)
    : rule_(
          [pattern](const TreeDef& structure, const Arrays&) { return match_paths(pattern, leaf_paths(structure)); }) {}

Filter Filter::where(std::function<bool(const Array&)> test) {
  return Filter([test = std::move(test)](const TreeDef&, const Arrays& leaves) {
    std::vector<bool> chosen(leaves.size());
    std::transform(leaves.begin(), leaves.end(), chosen.begin(), test);
    return chosen;
  });
}

Filter Filter::all() {
  return where([](const Array&) { return true; });
}

Filter Filter::inside(detail::Kind kind) {
  return Filter([kind = std::move(kind)](const TreeDef& structure, const Arrays&) {
    std::vector<bool> chosen;
    for (size_t node = 0, end = 0; node < structure.nodes().size(); ++node) {
      const detail::Kind& own = structure.nodes()[node].kind;
      if (own == nullptr) {
        chosen.push_back(node < end);
      } else if (node >= end && own->equals(*kind)) {
        end = structure.subtree_end(node);
      }
    }
    return chosen;
  });
}

Filter operator|(const Filter& a, const Filter& b) {
  return Filter([a, b](const TreeDef& structure, const Arrays& leaves) {
    std::vector<bool> chosen = a(structure, leaves);
    const std::vector<bool> others = b(structure, leaves);
    for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = chosen[i] || others[i];
    return chosen;
  });
}

Filter operator&(const Filter& a, const Filter& b) { return !((!a) | (!b)); }

Filter operator!(const Filter& a) {
  return Filter([a](const TreeDef& structure, const Arrays& leaves) {
    std::vector<bool> chosen = a(structure, leaves);
    chosen.flip();
    return chosen;
  });
}

namespace detail {

bool same_values(const Flattener& a, const Flattener& b) {
  return a.structure == b.structure && std::ranges::equal(a.leaves, b.leaves, [](const Array& x, const Array& y) {
           return same_type(x, y) && all(x == y).item<bool>();
         });
}

std::string summary(const Flattener& tree, std::optional<int64_t> depth) {
  std::vector<ArrayType> types(tree.leaves.size());
  std::ranges::transform(tree.leaves, types.begin(), &Array::type);
  return summary_table(leaf_paths(tree.structure), types, depth);
}

Arrays stack_leaves(const std::vector<Flattener>& trees) {
  if (trees.empty()) throw ValueError("Stacked needs at least one layer");
  const Flattener& first = trees.front();
  for (const Flattener& tree : trees) require_same_structure(first.structure, tree.structure, "Stacked");
  Arrays stacked;
  for (size_t i = 0; i < first.leaves.size(); ++i) {
    Arrays each;
    for (const Flattener& tree : trees) {
      if (!same_type(tree.leaves[i], first.leaves[i])) {
        throw ShapeError(fmt::format("Stacked needs identical layers, but {} is {} in one and {} in another",
                                     first.structure.path_to_leaf(i), first.leaves[i].type(), tree.leaves[i].type()));
      }
      each.push_back(tree.leaves[i]);
    }
    stacked.push_back(stack(each));
  }
  return stacked;
}

}  // namespace detail

namespace nn {

const Arrays& State::get(const StateIndex& index, Caller) const {
  const auto found = values.find(index.marker);
  if (found != values.end()) return found->second;
  throw ValueError(index.marker.empty() ? "this layer has no place in a State yet"
                                        : fmt::format("this State has nothing for {}", index.marker),
                   {.hint = "use the model and the state that one call of make_with_state returned"});
}

State State::set(const StateIndex& index, Arrays arrays, Caller) const {
  if (const Arrays& old = get(index); !std::ranges::equal(old, arrays, same_type)) {
    const auto type_of = [](const Array& x) { return to_string(x.type()); };
    throw ShapeError(fmt::format("{} holds {}, and cannot be set to {}", index.marker, join(old, ", ", type_of),
                                 join(arrays, ", ", type_of)));
  }
  State next = *this;
  next.values[index.marker] = std::move(arrays);
  return next;
}

State State::update(const State& substate, Caller) const {
  State next = *this;
  for (const auto& [marker, arrays] : substate.values) {
    if (!values.contains(marker)) throw ValueError(fmt::format("this State has nothing for {}", marker));
    next.values[marker] = arrays;
  }
  return next;
}

}  // namespace nn
}  // namespace lisse
