// Sequences and optionals. They exist only while tracing, so their lengths and positions are read on the host.
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "onnx/operator.h"

namespace lisse::onnx {
namespace {

// A place among `count` items, which may count from the end, or be the end itself if `may_be_end`. By default the last.
int64_t place_of(const Use& use, size_t input, int64_t count, bool may_be_end) {
  const int64_t last = may_be_end ? count : count - 1, place = use.has(input) ? use.size(input).value() : last;
  if (place < -count || place > last) {
    throw IndexError(fmt::format("{} has no position {} in a sequence of {}", use.name(), place, count));
  }
  return place < 0 ? place + count : place;
}

Results item_at(const Use& use) {
  const Values& items = use.value(0).items();
  return items[place_of(use, 1, std::ssize(items), false)];
}

Results inserted(const Use& use) {
  Values items = use.value(0).items();
  items.insert(items.begin() + place_of(use, 2, std::ssize(items), true), use.value(1));
  return Value::sequence(std::move(items));
}

Results erased(const Use& use) {
  Values items = use.value(0).items();
  items.erase(items.begin() + place_of(use, 1, std::ssize(items), false));
  return Value::sequence(std::move(items));
}

Results joined_items(const Use& use) {
  const Arrays items = arrays_of(use.value(0).items());
  return use.flag("new_axis") ? stack(items, use.integer("axis")) : concatenate(items, use.integer("axis"));
}

Results split_to_sequence(const Use& use) {
  const Array x = use[0];
  const int64_t axis = use.axis(x.type(), 0);
  Shape sizes;
  if (use.has(1) && use.value(1).type().ndim() > 0) {
    sizes = use.sizes(1);
  } else {
    const int64_t each = use.has(1) ? use.size(1).value() : 1;
    use.require(each > 0, "cannot cut parts of size {}", each);
    for (int64_t left = x.dim(axis).value(); left > 0; left -= each) sizes.push_back(std::min(left, each));
  }
  Values parts;
  Dim start = 0;
  for (const Dim size : sizes) {
    const Array part = span_of(x, axis, start, start + size);
    parts.emplace_back(use.has(1) || use.flag("keepdims", true) ? part : squeeze(part, axis));
    start = start + size;
  }
  use.require(start == x.dim(axis), "cannot cut axis {} of {} into parts of sizes {}", axis, x.type(), sizes);
  return Value::sequence(std::move(parts));
}

Results mapped(const Use& use) {
  const size_t count = use.value(0).items().size();
  std::vector<Values> columns(use.body("body").outputs.size());
  for (size_t i = 0; i < count; ++i) {
    Values inputs;
    for (const Value& input : use.inputs()) {
      use.require(!input.is_sequence() || input.items().size() == count, "needs sequences of one length");
      inputs.push_back(input.is_sequence() ? input.items()[i] : input);
    }
    const Values outputs = use.frame().run(use.body("body"), inputs);
    for (size_t column = 0; column < columns.size(); ++column) columns[column].push_back(outputs[column]);
  }
  Values sequences;
  for (Values& column : columns) sequences.push_back(Value::sequence(std::move(column)));
  return sequences;
}

constexpr Operator kSequencesOperators[] = {
    {"ConcatFromSequence", joined_items},
    {"Optional", [](const Use& use) -> Results { return use.has(0) ? use.value(0) : Value(); }},
    {"OptionalGetElement", [](const Use& use) -> Results { return use.value(0); }},
    {"OptionalHasElement", [](const Use& use) -> Results { return Array::scalar(use.has(0), {bool_}); }},
    {"SequenceAt", item_at, {.read = {1}}},
    {"SequenceConstruct", [](const Use& use) -> Results { return Value::sequence(use.inputs()); }},
    {"SequenceEmpty", [](const Use& /*use*/) -> Results { return Value::sequence({}); }},
    {"SequenceErase", erased, {.read = {1}}},
    {"SequenceInsert", inserted, {.read = {2}}},
    {"SequenceLength",
     [](const Use& use) -> Results { return Array::scalar(use.value(0).items().size(), {int64}); },
     {.typed = {0}}},
    {"SequenceMap", mapped},
    {"SplitToSequence", split_to_sequence, {.read = {1}}},
};

}  // namespace

Span<Operator> sequence_operators() { return {kSequencesOperators, std::size(kSequencesOperators)}; }

}  // namespace lisse::onnx
