// Random numbers. ONNX fixes their distributions and not their bits.
#include "lisse/random.h"

#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "onnx/operator.h"

namespace lisse::onnx {
namespace {

// From the attributes, or like the operand.
ArrayType drawn_type(const Use& use) {
  if (use.name().ends_with("Like")) return {use.dtype("dtype", use.value(0).type().dtype), use.value(0).type().shape};
  const Ints sizes = use.integers("shape");
  return {use.dtype("dtype", float32), {sizes.begin(), sizes.end()}};
}

Results normal(const Use& use) {
  const ArrayType type = drawn_type(use);
  return random::normal(use.key(), type.shape, type.dtype) * use.real("scale", 1) + use.real("mean", 0);
}

Results uniform(const Use& use) {
  const ArrayType type = drawn_type(use);
  return random::uniform(use.key(), type.shape, type.dtype, use.real("low", 0), use.real("high", 1));
}

Results multinomial(const Use& use) {
  const Array logits = use.with_rank(0, 2);
  const Shape shape{use.integer("sample_size", 1), logits.dim(0)};
  return astype(transpose(random::categorical(use.key(), logits, -1, shape)), use.dtype("dtype", int32));
}

Results dropout(const Use& use) {
  const Array x = use[0];
  const bool is_known = !use.has(2) || use.value(2).is_known();
  if (is_known && (!use.has(2) || use.number(2) == 0)) {
    return {x, use.wants(1) ? ones_like(x, use.opset() < 10 ? x.dtype() : bool_) : Value()};
  }
  const Array kept = 1 - where(use.scalar(2), use.has(1) ? widened(use.scalar(1)) : cast(0.5, {float32}), 0);
  const Array mask = random::bernoulli(use.key(), kept, x.shape());
  return {cast_like(where(mask, x / kept, 0), x), mask};
}

constexpr Operator kRandomOperators[] = {
    {"Bernoulli",
     [](const Use& use) -> Results {
       return astype(random::bernoulli(use.key(), widened(use[0])), use.dtype("dtype", use[0].dtype()));
     },
     {.is_random = true}},
    {"Dropout", dropout, {.is_random = true}},
    {"Multinomial", multinomial, {.is_random = true}},
    {"RandomNormal", normal, {.is_random = true}},
    {"RandomNormalLike", normal, {.is_random = true}},
    {"RandomUniform", uniform, {.is_random = true}},
    {"RandomUniformLike", uniform, {.is_random = true}},
};

}  // namespace

Span<Operator> random_operators() { return {kRandomOperators, std::size(kRandomOperators)}; }

}  // namespace lisse::onnx
