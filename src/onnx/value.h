// What flows along an edge of an ONNX graph while it is traced.
#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "lisse/array.h"

namespace lisse::onnx {

class Value;
using Values = std::vector<Value>;
using Dims = std::vector<Dim>;

// Shapes, pads and the like have no more elements than this.
inline constexpr int64_t kMostSizes = 256;

// A tensor, a sequence of tensors, or nothing: an operand left out, or an empty optional.
// A tensor is *known* if its elements are at hand while tracing. It is then a stored array, or else *symbolic*: a few
// sizes, of which some are names.
class Value {
 public:
  Value() = default;
  Value(Array array) : content_(std::move(array)) {}
  static Value of_sizes(const ArrayType& type, Dims elements);
  static Value sequence(Values items);

  bool is_absent() const { return content_.index() == 0; }
  bool is_sequence() const { return std::holds_alternative<Sequence>(content_); }
  bool is_tensor() const { return !is_absent() && !is_sequence(); }
  bool is_symbolic() const { return std::holds_alternative<Symbolic>(content_); }
  bool is_known() const;

  // These throw for a value of another kind.
  const Values& items() const;
  const ArrayType& type() const;
  // A symbolic value is computed in the current trace.
  Array array() const;

  // The elements of a known tensor, if they are few and are whole numbers that a Dim can hold.
  std::optional<Dims> sizes() const;

 private:
  struct Sizes {
    ArrayType type;
    Dims elements;
  };
  using Symbolic = std::shared_ptr<const Sizes>;
  using Sequence = std::shared_ptr<const Values>;

  std::variant<std::monostate, Array, Symbolic, Sequence> content_;
};

Arrays arrays_of(Span<Value> values);

}  // namespace lisse::onnx
