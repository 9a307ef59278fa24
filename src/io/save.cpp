#include "lisse/save.h"

#include <set>

#include "base/format.h"
#include "io/formats.h"
#include "io/names.h"

namespace lisse {
namespace {

using Path = std::vector<std::string>;

// `.weight`, `[2]`, `["key"]` and `['key']` without their punctuation.
std::string bare(const std::string& step) {
  if (step.starts_with('.')) return step.substr(1);
  const size_t margin = step.starts_with("[\"") || step.starts_with("['") ? 2 : 1;
  return step.substr(margin, step.size() - 2 * margin);
}

std::vector<Path> paths_to_leaves(const TreeDef& tree) {
  struct Visit {
    const TreeDef::Node* node;
    size_t entered = 0;  // of its children
  };
  std::vector<Visit> ancestors;
  std::vector<Path> paths;
  for (const TreeDef::Node& node : tree.nodes()) {
    while (!ancestors.empty() && ancestors.back().entered == ancestors.back().node->children) ancestors.pop_back();
    if (!ancestors.empty()) ++ancestors.back().entered;
    if (node.kind != nullptr) {
      ancestors.push_back({&node});
      continue;
    }
    Path& path = paths.emplace_back();
    for (const auto& [ancestor, entered] : ancestors) {
      if (const std::string step = ancestor->kind->step(entered - 1); !step.empty()) path.push_back(bare(step));
    }
  }
  return paths;
}

std::string listed(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 5;
  const Span<std::string> shown(names.data(), std::min(names.size(), kMostShown));
  return join(shown, ", ", io::quoted) +
         (names.size() > kMostShown ? fmt::format(" and {} more", names.size() - kMostShown) : "");
}

void require_same_names(const io::TensorFile& file, const std::vector<std::string>& names) {
  const std::set<std::string_view> wanted(names.begin(), names.end());
  std::vector<std::string> missing, extra, faults;
  for (const std::string& name : names) {
    if (!file.contains(name)) missing.push_back(name);
  }
  for (const std::string& name : file.names()) {
    if (!wanted.contains(name)) extra.push_back(name);
  }
  if (!missing.empty()) faults.push_back("the file lacks " + listed(missing));
  if (!extra.empty()) faults.push_back("the tree lacks " + listed(extra));
  if (faults.empty()) return;
  throw FileError(fmt::format("'{}' doesn't hold the tensors of the tree that it is loaded into", file.path()),
                  {.detail = join(faults, "; ", [](const std::string& fault) { return fault; }),
                   .hint = "with strict off, only the tensors that both have are loaded"});
}

}  // namespace

std::vector<std::string> io::tensor_names(const std::vector<Path>& paths) {
  std::set<std::string> taken{"__metadata__"};
  std::vector<std::string> names;
  for (const Path& path : paths) {
    const std::string plain =
        path.empty() ? std::string(kOnlyArray) : join(path, ".", [](const auto& step) { return step; });
    std::string name = plain;
    for (int copy = 2; !taken.insert(name).second; ++copy) name = fmt::format("{}~{}", plain, copy);
    names.push_back(std::move(name));
  }
  return names;
}

io::NamedArrays detail::named_leaves(const Flattener& tree) {
  io::NamedArrays named;
  for (std::string& name : io::tensor_names(paths_to_leaves(tree.structure))) {
    named.emplace_back(std::move(name), tree.leaves[named.size()]);
  }
  return named;
}

Arrays detail::read_like(const io::TensorFile& file, const std::vector<std::string>& names,
                         const std::vector<ArrayType>& types, bool strict) {
  if (strict) require_same_names(file, names);
  for (size_t i = 0; i < names.size(); ++i) {
    if (!file.contains(names[i])) continue;
    const ArrayType& stored = file.type(names[i], {nullptr});
    if (stored.dtype == types[i].dtype && stored.shape == types[i].shape) continue;
    io::TensorPlace{file.path(), names[i]}.fail(fmt::format("is {}, but the tree has {} there", stored, types[i]));
  }
  Arrays arrays;
  for (const std::string& name : names) arrays.push_back(file.contains(name) ? file.read(name, {nullptr}) : Array());
  return arrays;
}

Arrays detail::read_like(const io::TensorFile& file, const io::NamedArrays& like, bool strict) {
  std::vector<std::string> names;
  std::vector<ArrayType> types;
  for (const auto& [name, array] : like) {
    names.push_back(name);
    types.push_back(array.type());
  }
  Arrays arrays = read_like(file, names, types, strict);
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i].is_null()) arrays[i] = like[i].second;
  }
  return arrays;
}

std::map<std::string, Array> load(const std::string& path, Caller /*caller*/) {
  const io::TensorFile file(path, {}, {nullptr});
  std::map<std::string, Array> arrays;
  for (const std::string& name : file.names()) arrays[name] = file.read(name, {nullptr});
  return arrays;
}

}  // namespace lisse
