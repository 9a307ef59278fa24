// A user's own checks inside compiled code.

#include <array>

#include "base/elements_text.h"
#include "base/format.h"
#include "lisse/debug.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "primitives/rules.h"
#include "runtime/checks.h"

namespace lisse {
namespace {

// The operands are where it failed, and then the values to show. All begin with the `batch_axes` that vmap added.
class Assert final : public Primitive {
 public:
  Assert(std::string message, int64_t batch_axes) : message_(std::move(message)), batch_axes_(batch_axes) {}

  std::string_view name() const override { return "assert"; }
  Attributes attributes() const override { return {{"message", message_}, {"batch_axes", batch_axes_}}; }
  bool has_effect() const override { return true; }

  DimRule dims(Types in) const override {
    DimRule rule;
    for (const ArrayType& type : in) {
      if (batch_axes_ < 0 || type.ndim() < batch_axes_)
        throw ShapeError(fmt::format("assert has {} batch axes, but got {}", batch_axes_, describe(in)));
    }
    const Ints batch = rule.factors(batch_axes_);
    for (const ArrayType& type : in) {
      Ints factors = batch;
      while (std::ssize(factors) < type.ndim()) factors.push_back(rule.factor());
      rule.operand(factors);
    }
    return rule;
  }

  // A fault in the message shows now, and not only on the day that the check fails.
  ElementType element(Types in) const override {
    if (in[0].dtype != bool_) {
      throw DTypeError(fmt::format("a check needs a boolean condition, but got {}", in[0]),
                       {.hint = "compare it with something, as in `x > 0`"});
    }
    const std::array<std::byte, 16> zero{};
    filled_message(message_, in.size() - 1,
                   [&](size_t i, const std::string& spec) { return element_text(in[i + 1].dtype, zero.data(), spec); });
    return {};
  }

  Op batched(Dim /*size*/) const override { return make_op<Assert>(message_, batch_axes_ + 1); }
  Lowering lowering() const override { return Lowering::kHost; }

  HostRoutine host_routine(Types in, Location where) const override {
    return AssertRoutine{message_, batch_axes_, in.to_vector(), where};
  }

 private:
  std::string message_;
  int64_t batch_axes_;
};

const RegisterPrimitives kAssertionsPrimitives({
    {"assert", [](const Attributes& a) { return make_op<Assert>(a.text("message"), a.integer("batch_axes")); },
     PrimitiveEntry::kSomeOperands, R"(assert{message="{} is too large", batch_axes=0} bool[0] i32[0])"},
});

}  // namespace

void check(const ArrayLike& condition, const std::string& message, const Arrays& values) {
  const Array& holds = condition;
  Arrays operands{holds.dtype() == bool_ ? ~holds : holds};
  operands.insert(operands.end(), values.begin(), values.end());
  make_op<Assert>(message, 0)->bind(operands);
}

void detail::fail_if(const ArrayLike& failed, const ArrayLike& index, const std::vector<std::string>& messages) {
  if (messages.empty()) throw ValueError("branched_error_if needs at least one message");
  if (!is_integer(index.dtype()) || index.ndim() != 0)
    throw DTypeError(fmt::format("branched_error_if needs one integer as its index, but got {}", index.type()));
  const Array anywhere = failed.dtype() == bool_ ? Array(failed) : failed != 0;
  // The last message that the index reaches is the first to be tried, so an index out of range is clamped.
  for (auto i = std::ssize(messages); i-- > 0;)
    make_op<Assert>(messages[i], 0)->bind({i == 0 ? anywhere : anywhere & (index >= i)});
}

}  // namespace lisse
