// The primitive that raises an error from compiled code.

#include "base/error.h"
#include "primitives/indexing.h"
#include "primitives/rules.h"
#include "runtime/checks.h"

namespace lisse {
namespace {

// The operands are where the check failed, and the numbers to report.
class Check final : public Primitive {
 public:
  Check(ErrorKind kind, std::string summary, std::string hint)
      : kind_(kind), summary_(std::move(summary)), hint_(std::move(hint)) {}

  std::string_view name() const override { return "check"; }
  Attributes attributes() const override {
    return {{"error", std::string(name_of(kind_))}, {"summary", summary_}, {"hint", hint_}};
  }
  bool has_effect() const override { return true; }

  DimRule dims(Types in) const override {
    DimRule rule;
    const Ints factors = rule.factors(in[0].ndim());
    return rule.operand(factors).operand(factors);
  }

  ElementType element(Types in) const override {
    if (in[0].dtype != bool_ || !is_integer(in[1].dtype)) {
      throw DTypeError(fmt::format("check needs bool and integer operands, but got {}", describe(in)));
    }
    return {};
  }

  Op batched(Dim /*size*/) const override { return shared_from_this(); }
  Lowering lowering() const override { return Lowering::kHost; }

  HostRoutine host_routine(Types in, Location where) const override {
    return CheckRoutine{kind_, summary_, hint_, in[0].nbytes(), in[1].dtype, where};
  }

 private:
  ErrorKind kind_;
  std::string summary_, hint_;
};

Op parse_check(const Attributes& a) {
  for (int i = 0; i <= static_cast<int>(ErrorKind::kInternal); ++i) {
    const auto kind = static_cast<ErrorKind>(i);
    if (a.text("error") == name_of(kind)) return make_op<Check>(kind, a.text("summary"), a.text("hint"));
  }
  throw ValueError(fmt::format("there is no error called `{}`", a.text("error")));
}

const RegisterPrimitives kCheckPrimitives({
    {"check", parse_check, 2, R"(check{error="IndexError", summary="{} is too large", hint=""} bool[0] i64[0])"},
});

}  // namespace

void check(const Array& failed, const Array& culprit, ErrorKind kind, const std::string& summary,
           const std::string& hint) {
  make_op<Check>(kind, summary, hint)
      ->bind({failed, is_integer(culprit.dtype()) ? culprit : lax::convert_element_type(culprit, int64)});
}

}  // namespace lisse
