// The operations that an exported function is made of, and the limits on them. Files name them, so each keeps its
// name, its attributes and its meaning for good. If a primitive changes, make_operation must translate.
#pragma once

#include <string_view>

#include "transforms/call.h"

namespace lisse::exporting {

inline constexpr int64_t kMostAxes = 64;
inline constexpr int kDeepestNesting = 64;
inline constexpr int64_t kMostElements = int64_t{1} << 40;

// A function that had a custom derivative. `backward` takes its operands and the cotangents of its inexact results,
// and gives those of its inexact operands. Where it is null, `refusal` says why.
class StoredRule final : public InlinedPrimitive {
 public:
  StoredRule(GraphPtr body, GraphPtr backward, std::string refusal)
      : body_(std::move(body)), backward_(std::move(backward)), refusal_(std::move(refusal)) {}

  // Binds it in a form that the transforms know.
  Arrays apply(Inputs in) const;

  std::string_view name() const override { return "stored_rule"; }
  Attributes attributes() const override;
  bool has_effect() const override { return body_->has_effect(); }
  std::vector<ArrayType> infer(Types in) const override;
  Arrays expand(Inputs in) const override { return evaluate(*body_, in); }

 private:
  GraphPtr body_, backward_;
  std::string refusal_;
};

Mask inexact_among(Types types);

Span<std::string_view> vocabulary();
bool is_in_vocabulary(std::string_view name);
// Throws ValueError unless these are exactly the attributes of that operation.
Op make_operation(std::string_view name, const Attributes& attributes);

// Throws unless the compiler can count its bytes, and multiply its sizes.
void require_sound(const ArrayType& type);
// The types of the results. Unlike Primitive::infer, this takes nothing on trust.
std::vector<ArrayType> checked_results(const Primitive& op, Types in);

}  // namespace lisse::exporting
