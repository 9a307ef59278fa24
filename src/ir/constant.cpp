#include "ir/constant.h"

#include "ir/sharded.h"

namespace lisse {
namespace {

const RegisterPrimitives kConstantPrimitives({
    {"constant", [](const Attributes& a) { return make_op<Constant>(a.array("value")); }, 0,
     "constant{value=f32[2](0.5,-1)}"},
});

}  // namespace

Constant::Constant(const Array& value) : value_(new_handle(value)) {}

Array Constant::share() const { return new_handle(value_); }

DimRule Constant::dims(Types /*in*/) const {
  DimRule rule;
  return rule.result(rule.factors(value_.shape()));
}

const Array* constant_of(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value);
  if (node == nullptr || node->op->lowering() != Lowering::kConstant) return nullptr;
  return &static_cast<const Constant&>(*node->op).value();
}

}  // namespace lisse
