#include "export/outline.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/format.h"

namespace lisse::exporting {
namespace {

using Form = OutlineNode::Form;

constexpr size_t kMostPathBytes = size_t{1} << 26;

OutlineNode described(const TreeDef::Node& node) {
  if (node.kind == nullptr) return {};
  const std::string text = node.kind->describe(std::vector<std::string>(node.children));
  if (node.children > 0 || text == "()" || text == "[]" || text == "{}") {
    const Form form = text[0] == '(' ? Form::kTuple : text[0] == '[' ? Form::kList : Form::kDict;
    const size_t bracket = text.find_first_of("([{");
    return {.form = bracket == 0 ? form : Form::kObject, .text = text.substr(0, bracket), .children = node.children};
  }
  // The text of a function has its address, which would make every file differ.
  return {.form = Form::kValue, .text = text.find(" at 0x") == std::string::npos ? text : ""};
}

// Also gives each node's place in `tree`. A C++ optional is left out, since its child has no step.
Outline outline_with_places(const TreeDef& tree, std::vector<size_t>& places) {
  struct Parent {
    const TreeDef::Node* node;
    size_t next_child;
  };
  Outline outline;
  std::vector<Parent> parents;
  std::string step;
  for (const TreeDef::Node& node : tree.nodes()) {
    while (!parents.empty() && parents.back().next_child == parents.back().node->children) parents.pop_back();
    if (!parents.empty()) step += parents.back().node->kind->step(parents.back().next_child++);
    parents.push_back({&node, 0});
    if (node.children == 1 && node.kind->step(0).empty()) continue;
    outline.push_back(described(node));
    outline.back().step = std::exchange(step, {});
    places.push_back(&node - tree.nodes().data());
  }
  return outline;
}

bool same_subtree(const TreeDef& a, size_t in_a, const TreeDef& b, size_t in_b) {
  for (size_t pending = 1; pending > 0; ++in_a, ++in_b) {
    const TreeDef::Node &x = a.nodes()[in_a], &y = b.nodes()[in_b];
    if (x.children != y.children || (x.kind == nullptr) != (y.kind == nullptr)) return false;
    if (x.kind != y.kind && !x.kind->equals(*y.kind)) return false;
    pending += x.children - 1;
  }
  return true;
}

// A number, a truth value or a string, spelt alike for both languages. Empty for anything else.
std::string plain_value(const OutlineNode& node) {
  const std::string& text = node.text;
  if (node.form != Form::kValue || text.empty()) return "";
  if (text == "True" || text == "true") return "1";
  if (text == "False" || text == "false") return "0";
  if (text[0] == '"' || text[0] == '\'') return '"' + text.substr(1, text.size() - 2);
  if (text[0] != '-' && std::isdigit(static_cast<unsigned char>(text[0])) == 0) return "";
  return text.ends_with(".0") ? text.substr(0, text.size() - 2) : text;
}

}  // namespace

Outline outline_of(const TreeDef& tree) {
  std::vector<size_t> places;
  return outline_with_places(tree, places);
}

Outline outline_of(const TreeDef& result, const TreeDef& arguments) {
  std::vector<size_t> result_places, argument_places;
  Outline outline = outline_with_places(result, result_places);
  outline_with_places(arguments, argument_places);
  std::unordered_map<size_t, std::vector<size_t>> by_hash;
  for (size_t i = 0; i < argument_places.size(); ++i) {
    if (const auto& kind = arguments.nodes()[argument_places[i]].kind) by_hash[kind->hash()].push_back(i);
  }
  for (size_t i = 0; i < outline.size(); i = outline[i].source < 0 ? i + 1 : subtree_end(outline, i)) {
    if (outline[i].form != Form::kObject && outline[i].form != Form::kValue) continue;
    for (const size_t candidate : by_hash[result.nodes()[result_places[i]].kind->hash()]) {
      if (!same_subtree(result, result_places[i], arguments, argument_places[candidate])) continue;
      outline[i].source = static_cast<int64_t>(candidate);
      break;
    }
  }
  return outline;
}

size_t subtree_end(const Outline& outline, size_t node) {
  for (size_t pending = 1; pending > 0; ++node) pending += outline[node].children - 1;
  return node;
}

std::string key_of(const std::string& step) {
  std::string_view key = step;
  const auto unwrap = [&](std::string_view before, std::string_view after) {
    const bool is_wrapped =
        key.size() >= before.size() + after.size() && key.starts_with(before) && key.ends_with(after);
    if (is_wrapped) key = key.substr(before.size(), key.size() - before.size() - after.size());
    return is_wrapped;
  };
  if (!unwrap(".", "") && !unwrap("['", "']") && !unwrap("[\"", "\"]") && !unwrap("[<flat index ", ">]"))
    unwrap("[", "]");
  return std::string(key);
}

std::vector<std::string> paths_of(const Outline& outline) {
  struct Parent {
    size_t node, children_left;
  };
  std::vector<std::string> paths;
  std::vector<Parent> parents;
  size_t bytes = 0;
  for (const OutlineNode& node : outline) {
    const bool has_parent = !parents.empty(), is_leaf = node.form == Form::kArray || node.form == Form::kValue;
    if (has_parent == paths.empty() || (is_leaf && node.children > 0)) throw ValueError("a tree is malformed");
    std::string path;
    if (has_parent) {
      path = (parents.back().node == 0 ? "" : paths[parents.back().node] + ".") + key_of(node.step);
      if (--parents.back().children_left == 0) parents.pop_back();
    }
    bytes += path.size();
    if (bytes > kMostPathBytes) throw ValueError(fmt::format("the paths of a tree take over {} bytes", kMostPathBytes));
    if (node.children > 0) parents.push_back({paths.size(), node.children});
    paths.push_back(std::move(path));
  }
  if (outline.empty() || !parents.empty()) throw ValueError("a tree is malformed");
  return paths;
}

std::vector<size_t> match_arrays(const Outline& wanted, const Outline& given, const std::string& what,
                                 const std::function<std::string(const std::string&)>& name) {
  const std::vector<std::string> wanted_paths = paths_of(wanted), given_paths = paths_of(given);
  std::multimap<std::string, size_t> arrays, values;  // equal keys keep their order
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].form == Form::kArray) arrays.emplace(given_paths[i], arrays.size());
    if (given[i].form == Form::kValue) values.emplace(given_paths[i], i);
  }
  std::vector<size_t> order;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const std::string& path = wanted_paths[i];
    if (wanted[i].form == Form::kArray) {
      const auto found = arrays.lower_bound(path);
      if (found == arrays.end() || found->first != path) {
        throw TreeError(fmt::format("{} must have an array for {}", what, name(path)),
                        {.hint = "keep the structure that was exported, with keyword arguments as keywords"});
      }
      order.push_back(found->second);
      arrays.erase(found);
    } else if (const auto found = values.find(path); found != values.end()) {
      const std::string was = plain_value(wanted[i]), is = plain_value(given[found->second]);
      if (was.empty() || is.empty() || was == is) continue;
      throw TreeError(fmt::format("in {}, {} is {}, but it was {} when it was exported", what, name(path),
                                  given[found->second].text, wanted[i].text));
    }
  }
  if (!arrays.empty()) throw TreeError(fmt::format("{} must have no array for {}", what, name(arrays.begin()->first)));
  return order;
}

}  // namespace lisse::exporting
