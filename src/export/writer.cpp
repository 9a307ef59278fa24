#include <map>

#include "base/format.h"
#include "export/format.h"
#include "export/vocabulary.h"
#include "ir/stored.h"

namespace lisse::exporting {
namespace {

class Writer {
 public:
  std::string write(const Contents& contents) {
    text(contents.name);
    list(contents.parameters, [&](const std::string& name) { text(name); });
    outline(contents.arguments);
    outline(contents.result);
    list(contents.constraints, [&](Dim constraint) { size(constraint); });
    graph(*contents.graph, 0);
    return std::move(out_);
  }

 private:
  // Seven bits a byte, lowest first.
  void count(uint64_t value) {
    for (; value >= 0x80; value >>= 7) out_ += static_cast<char>(value | 0x80);
    out_ += static_cast<char>(value);
  }
  void integer(int64_t value) { count((static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63)); }
  void tag(Tag value) { count(static_cast<uint64_t>(value)); }
  void text(std::string_view value) {
    count(value.size());
    out_ += value;
  }
  template <class Items, class Write>
  void list(const Items& items, const Write& write_item) {
    count(items.size());
    for (const auto& item : items) write_item(item);
  }

  void size(Dim value) {
    tag(value.is_static() ? Tag::kInteger : Tag::kText);
    value.is_static() ? integer(value.value()) : text(to_string(value));
  }
  void sizes(const Shape& shape) {
    list(shape, [&](Dim each) { size(each); });
  }
  void type(const ArrayType& value) {
    text(short_name(value.dtype));
    count(value.weak ? 1 : 0);
    sizes(value.shape);
  }

  void outline(const Outline& nodes) {
    list(nodes, [&](const OutlineNode& node) {
      count(static_cast<uint64_t>(node.form));
      text(node.step);
      text(node.text);
      count(node.children);
      count(node.source + 1);
    });
  }

  // An array is written where it is first used, and is later known by its number.
  void array(const Array& value) {
    const auto* data = reinterpret_cast<const char*>(buffer_of(value).data());
    const auto [entry, is_new] = arrays_.try_emplace({data, value.weak(), to_string(value.type())}, arrays_.size());
    count(entry->second);
    if (!is_new) return;
    type(value.type());
    out_.append(data, value.type().nbytes());
  }

  void attribute(const Attribute& item, int depth) {
    text(item.name);
    if (const auto* number = std::get_if<int64_t>(&item.value)) {
      tag(Tag::kInteger);
      integer(*number);
    } else if (const auto* shape = std::get_if<Shape>(&item.value)) {
      tag(Tag::kSizes);
      sizes(*shape);
    } else if (const auto* words = std::get_if<std::string>(&item.value)) {
      tag(Tag::kText);
      text(*words);
    } else if (const auto* constant = std::get_if<Array>(&item.value)) {
      tag(Tag::kArray);
      array(*constant);
    } else {
      tag(Tag::kGraph);
      graph(*std::get<GraphPtr>(item.value), depth + 1);
    }
  }

  // A stored graph has all its inputs first, so its values are numbered in the order that they are written.
  void graph(const Graph& value, int depth) {
    if (depth > kDeepestNesting)
      throw ValueError(
          fmt::format("loops, branches and custom derivatives may be nested only {} deep", kDeepestNesting));
    const auto use = [&](ValueId id) { count(id); };
    list(value.inputs(), [&](ValueId input) { type(value.type(input)); });
    list(value.nodes(), [&](const Node& node) {
      const Attributes attributes = node.op->attributes();
      if (attributes.items().size() > kMostAttributes) {
        throw ValueError(fmt::format("a switch may have only {} branches, but one has {}", kMostAttributes,
                                     attributes.items().size()));
      }
      text(node.op->name());
      list(attributes.items(), [&](const Attribute& item) { attribute(item, depth); });
      list(node.inputs, use);
    });
    list(value.outputs(), use);
  }

  std::string out_;
  std::map<std::tuple<const void*, bool, std::string>, size_t> arrays_;
};

}  // namespace

std::string write_body(const Contents& contents) { return Writer().write(contents); }

}  // namespace lisse::exporting
