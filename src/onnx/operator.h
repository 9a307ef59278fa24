// How an ONNX operator is written: a row in the table of its family, and a function of one `Use`.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "base/format.h"
#include "onnx/program.h"

namespace lisse::onnx {

// One node's operands and attributes. Whatever is missing or of the wrong kind is an error that names it.
class Use {
 public:
  Use(const Step& step, const Values& inputs, Frame& frame) : step_(step), inputs_(inputs), frame_(frame) {}

  std::string_view name() const;
  int64_t opset() const { return step_.opset; }
  Frame& frame() const { return frame_; }
  // A key of this node's own.
  Array key() const;

  const Values& inputs() const { return inputs_; }
  bool has(size_t input) const { return input < inputs_.size() && !inputs_[input].is_absent(); }
  const Value& value(size_t input) const;
  Array operator[](size_t input) const { return value(input).array(); }
  // Null if it is left out.
  Array optional(size_t input) const { return has(input) ? (*this)[input] : Array(); }
  // An operand with this many axes, or at least this many.
  Array with_rank(size_t input, int64_t rank) const;
  Array with_least_rank(size_t input, int64_t rank) const;
  // An operand of one element, as a scalar.
  Array scalar(size_t input) const;
  size_t output_count() const { return step_.outputs.size(); }
  bool wants(size_t output) const { return output < output_count() && step_.outputs[output] != kAbsent; }

  // The elements of an operand, on the host. If they aren't known, reading them breaks the graph.
  Array concrete(size_t input) const;
  Shape sizes(size_t input) const;  // clamped to what a Dim can hold
  Dim size(size_t input) const;
  Ints integers(size_t input) const { return static_sizes(sizes(input)); }
  std::vector<double> reals(size_t input) const { return concrete(input).to_vector<double>(); }
  double number(size_t input) const;

  // Attributes. One with no default is required.
  bool has(std::string_view attribute) const { return find(attribute) != nullptr; }
  int64_t integer(std::string_view attribute, std::optional<int64_t> otherwise = {}) const;
  bool flag(std::string_view attribute, bool otherwise = false) const { return integer(attribute, otherwise) != 0; }
  double real(std::string_view attribute, std::optional<double> otherwise = {}) const;
  std::string text(std::string_view attribute) const;
  Ints integers(std::string_view attribute, const std::optional<Ints>& otherwise = {}) const;
  std::vector<float> reals(std::string_view attribute) const;        // none by default
  std::vector<std::string> texts(std::string_view attribute) const;  // none by default
  Array tensor(std::string_view attribute) const;
  const Block& body(std::string_view attribute) const;
  DType dtype(std::string_view attribute, std::optional<DType> otherwise = {}) const;
  // One of `choices`, of which the first is the default.
  std::string_view choice(std::string_view attribute, std::initializer_list<std::string_view> choices) const;
  // The attribute "axis", as an axis of `type` counted from 0.
  int64_t axis(const ArrayType& type, std::optional<int64_t> otherwise = {}) const;
  // What was an attribute in older opsets, and is an operand in newer ones.
  std::optional<Shape> list(std::string_view attribute, size_t input) const;
  // The same, for distinct axes of an array of this rank, counted from 0.
  std::optional<Axes> axes(std::string_view attribute, size_t input, int64_t rank) const;

  // Throws a ValueError: "OPERATOR COMPLAINT".
  [[noreturn]] void fail(const std::string& complaint) const;
  template <class... Args>
  void require(bool condition, fmt::format_string<const Args&...> complaint, const Args&... args) const {
    if (!condition) fail(fmt::format(complaint, args...));
  }

 private:
  const Setting* find(std::string_view attribute) const;
  // Null only if `may_lack`.
  template <class T>
  const T* get(std::string_view attribute, bool may_lack) const;

  const Step& step_;
  const Values& inputs_;
  Frame& frame_;
};

// What an operator returns. It may give more than the node has outputs for.
struct Results : Values {
  Results(Values values) : Values(std::move(values)) {}
  Results(std::initializer_list<Value> values) : Values(values) {}
  Results(const Value& value) : Values(1, value) {}
  Results(const Array& array) : Values(1, array) {}
  Results(const Arrays& arrays) : Values(arrays.begin(), arrays.end()) {}
};

// Some of an operator's operands, by position.
class Positions {
 public:
  constexpr Positions() = default;
  constexpr Positions(std::initializer_list<int> positions) {
    for (const int position : positions) bits_ |= 1U << position;
  }
  static constexpr Positions all() {
    Positions every;
    every.bits_ = ~0U;
    return every;
  }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool contains(size_t position) const { return (bits_ >> (position < 31 ? position : 31) & 1) != 0; }

 private:
  uint32_t bits_ = 0;
};

struct Traits {
  Positions read{};    // operands that it reads on the host
  Positions moved{};   // operands whose elements it only rearranges
  Positions typed{};   // operands of which it needs only the type
  bool grows = false;  // small operands may give a large result
  bool is_random = false;
};

struct Operator {
  std::string_view name;
  Results (*apply)(const Use&);
  Traits traits{};
};

// Null for one that Lisse lacks.
const Operator* find_operator(std::string_view name);

// The families, each in its file under operators/.
Span<Operator> attention_operators();
Span<Operator> control_operators();
Span<Operator> detection_operators();
Span<Operator> elementwise_operators();
Span<Operator> indexing_operators();
Span<Operator> normalization_operators();
Span<Operator> product_operators();
Span<Operator> quantized_operators();
Span<Operator> random_operators();
Span<Operator> recurrent_operators();
Span<Operator> reduction_operators();
Span<Operator> resize_operators();
Span<Operator> sampling_operators();
Span<Operator> sequence_operators();
Span<Operator> shape_operators();
Span<Operator> signal_operators();
Span<Operator> window_operators();

// The results of arithmetic on sizes, worked out on the host, or nothing if this isn't that. The operands are known.
std::optional<Values> fold_sizes(const Use& use);

}  // namespace lisse::onnx
