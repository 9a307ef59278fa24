#include "jit/call_key.h"

#include "base/config.h"
#include "base/format.h"

namespace lisse {
namespace {

// A position in a key's signature.
class Cursor {
 public:
  explicit Cursor(const CallKey& key) : key_(key) {}

  bool is_done() const { return node_ == key_.signature.nodes().size(); }
  std::string path() const { return key_.signature.path_to_node(node_); }

  bool is_like(const Cursor& other) const {
    const TreeDef::Node &a = node(), &b = other.node();
    if (a.kind == nullptr || b.kind == nullptr) return a.kind == b.kind && type() == other.type();
    return a.children == b.children && (a.kind == b.kind || a.kind->equals(*b.kind));
  }

  void advance() {
    if (node().kind == nullptr) ++leaf_;
    ++node_;
  }

  // Passes over the subtree here, and describes it.
  std::string take_subtree() {
    constexpr size_t kLongestText = 200;
    if (node().kind == nullptr) {
      const ArrayType& leaf = type();
      advance();
      return fmt::format("{}{}", leaf, leaf.weak ? " (weak, as a bare number is)" : "");
    }
    TreeDef subtree;
    for (const size_t end = key_.signature.subtree_end(node_); node_ < end; advance()) {
      node().kind == nullptr ? subtree.add_leaf() : subtree.add_node(node().kind, node().children);
    }
    std::string text = to_string(subtree);
    if (text.size() <= kLongestText) return text;
    size_t cut = kLongestText;
    while (cut > 0 && (text[cut] & 0xC0) == 0x80) --cut;  // not inside a UTF-8 character
    return text.substr(0, cut) + "...";
  }

 private:
  const TreeDef::Node& node() const { return key_.signature.nodes()[node_]; }
  const ArrayType& type() const { return key_.types.at(leaf_); }

  const CallKey& key_;
  size_t node_ = 0, leaf_ = 0;
};

}  // namespace

CallKey::CallKey(TreeDef signature, Inputs arguments)
    : signature(std::move(signature)),
      types(types_of(arguments)),
      settings(config::fingerprint()),
      axes(named_axes()) {}

bool CallKey::matches(const TreeDef& other, Inputs arguments) const {
  if (settings != config::fingerprint() || types.size() != arguments.size()) return false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (types[i] != arguments[i].type()) return false;
  }
  return axes == named_axes() && signature == other;
}

std::vector<std::string> differences(const CallKey& before, const CallKey& now,
                                     const std::function<std::string(const std::string&)>& name_of_path) {
  std::vector<std::string> lines;
  if (before.settings != now.settings) lines.emplace_back("a setting of lisse.config has changed");
  if (before.axes != now.axes) lines.emplace_back("the named axes of the enclosing vmaps have changed");
  for (Cursor old(before), fresh(now); !old.is_done() && !fresh.is_done();) {
    if (old.is_like(fresh)) {
      old.advance();
      fresh.advance();
      continue;
    }
    const std::string name = name_of_path(fresh.path()), was = old.take_subtree(), is = fresh.take_subtree();
    lines.push_back(was == is ? fmt::format("{} looks as it did, {}, but compares unequal", name, is)
                              : fmt::format("{} was {}, and is now {}", name, was, is));
  }
  return lines;
}

}  // namespace lisse
