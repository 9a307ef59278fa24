// A user's own checks inside compiled code.

#include <array>
#include <cstring>

#include "base/elements_text.h"
#include "base/format.h"
#include "lisse/debug.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "primitives/rules.h"

namespace lisse {
namespace {

// The message, with value_text(number, spec) in each field. With no values it is plain text, braces and all.
std::string filled(const std::string& message, size_t values,
                   const std::function<std::string(size_t, const std::string&)>& value_text) {
  if (values == 0) return message;
  std::string text;
  size_t fields = 0;
  for (size_t i = 0; i < message.size(); ++i) {
    const char c = message[i];
    const size_t end = c == '{' ? message.find('}', i) : std::string::npos;
    if ((c == '{' || c == '}') && message[i + 1] == c) {
      text += message[++i];
    } else if (end != std::string::npos && (end == i + 1 || message[i + 1] == ':')) {
      if (fields++ < values) text += value_text(fields - 1, end == i + 1 ? "" : message.substr(i + 2, end - i - 2));
      i = end;
    } else {
      text += c;
    }
  }
  if (fields != values)
    throw ValueError(fmt::format("check got {} values for the {} fields of \"{}\"", values, fields, message));
  return text;
}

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
    filled(message_, in.size() - 1,
           [&](size_t i, const std::string& spec) { return element_text(in[i + 1].dtype, zero.data(), spec); });
    return {};
  }

  Op batched(Dim /*size*/) const override { return make_op<Assert>(message_, batch_axes_ + 1); }
  Lowering lowering() const override { return Lowering::kHost; }

  HostRoutine host_routine(Types in, Location where) const override {
    return [self = shared_from_this(), this, types = in.to_vector(), count = in[0].nbytes(),
            where](std::byte* const* data) {
      if (const auto* first = static_cast<const std::byte*>(std::memchr(data[0], 1, count)))
        fail(types, data, first - data[0], where);
    };
  }

 private:
  ArrayType example_of(const ArrayType& type) const {
    return {type.dtype, {type.shape.begin() + batch_axes_, type.shape.end()}};
  }

  [[noreturn]] void fail(Types in, std::byte* const* data, int64_t offset, Location where) const {
    const Shape shape = example_of(in[0]).shape;
    const int64_t size = element_count(shape).value(), example = offset / size;
    const auto value_text = [&](size_t i, const std::string& spec) {
      const ArrayType type = example_of(in[i + 1]);
      if (type.shape == shape) return element_text(type.dtype, data[i + 1] + offset * itemsize(type.dtype), spec);
      return elements_text(type, data[i + 1] + example * type.nbytes(), spec);
    };
    std::string detail = shape.empty() ? "" : " at index " + position_text(shape, offset % size);
    if (batch_axes_ > 0) {
      const Shape batch(in[0].shape.begin(), in[0].shape.begin() + batch_axes_);
      detail += " in example " + position_text(batch, example) + " of vmap";
    }
    throw CheckError(filled(message_, in.size() - 1, value_text),
                     {.detail = detail.empty() ? "" : "it first failed" + detail, .where = where});
  }

  std::string message_;
  int64_t batch_axes_;
};

const RegisterPrimitives kRegistered({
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
