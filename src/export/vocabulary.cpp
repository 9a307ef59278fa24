#include "export/vocabulary.h"

#include <algorithm>
#include <cctype>

#include "base/format.h"
#include "export/translate.h"
#include "ir/verifier.h"
#include "lisse/custom_derivatives.h"
#include "transforms/attention/attention.h"
#include "transforms/masks.h"

namespace lisse::exporting {
namespace {

// clang-format off
constexpr std::string_view kVocabulary[] = {
    "abs", "acos", "acosh", "add", "and", "asin", "asinh", "assert", "atan", "atan2", "atanh", "attention",
    "attention_backward", "barrier", "bitcast", "broadcast", "cbrt", "ceil", "check", "cholesky", "clz", "complex",
    "concatenate", "cond", "conj", "constant", "conv", "convert", "cos", "cosh", "cumulative", "div", "dot_general",
    "eig", "eigh", "eq", "erf", "erf_inv", "erfc", "exp", "expm1", "fft", "floor", "gather", "imag", "inverse_power",
    "iota", "key_words", "le", "log", "log1p", "log_gamma", "logaddexp", "logistic", "lt", "lu", "lu_solve",
    "make_keys", "max", "min", "mul", "ne", "neg", "not", "or", "pad", "pivots_to_permutation", "population_count",
    "pow", "qr", "real", "reduce", "rem", "reshape", "reverse", "round", "rsqrt", "scan", "scatter", "select",
    "shift_left", "shift_right_arithmetic", "shift_right_logical", "sign", "sin", "sinh", "size_value", "slice",
    "slide", "sort_order", "sqrt", "square", "stop_gradient", "stored_rule", "sub", "svd", "tan", "tanh",
    "threefry2x32", "transpose", "triangular_solve", "tridiagonal_solve", "while", "window_max", "window_min", "xor",
};
// clang-format on

// A step multiplies a stride, which may be as large as kMostElements.
constexpr int64_t kLongestStep = int64_t{1} << 22;

Op make_unchecked(std::string_view name, const Attributes& attributes) {
  if (name != "stored_rule") return find_primitive(name)->make(attributes);
  const std::string& refusal = attributes.text("refusal");
  return make_op<StoredRule>(attributes.graph("body"), refusal.empty() ? attributes.graph("backward") : nullptr,
                             refusal);
}

int64_t limit_of(std::string_view operation, std::string_view attribute) {
  if (attribute == "behind" || attribute == "ahead") return AttentionRules::kUnbounded;
  if (operation == "size_value" || operation == "inverse_power") return INT64_MAX;
  const bool is_step = attribute.starts_with("stride") || attribute.ends_with("dilation") || attribute == "interior";
  return is_step ? kLongestStep : kMostElements;
}

void require_modest_attributes(std::string_view operation, const Attributes& attributes) {
  for (const Attribute& attribute : attributes.items()) {
    const auto require_modest = [&](int64_t number) {
      const int64_t limit = limit_of(operation, attribute.name);
      if (number > limit || number < -limit) {
        throw ValueError(fmt::format("{} has {}={}, but the limit is {}", operation, attribute.name, number, limit));
      }
    };
    if (const auto* number = std::get_if<int64_t>(&attribute.value)) require_modest(*number);
    if (const auto* sizes = std::get_if<Shape>(&attribute.value)) {
      if (std::ssize(*sizes) > kMostAxes)
        throw ValueError(fmt::format("{} has over {} items in {}", operation, kMostAxes, attribute.name));
      for (const Dim size : *sizes) require_modest(size.is_static() ? size.value() : 0);
    }
  }
}

// Only Lisse binds attention, so its own rules trust the roles.
void require_usual_roles(const AttentionPrimitive& attention) {
  using enum AttentionRole;
  const AttentionRoles &operands = attention.operand_roles(), &results = attention.result_roles();
  AttentionRoles usual_operands, usual_results{kOutput, kPeak, kTotal};
  for (const AttentionRole role : {kQuery, kKey, kValue, kBias, kScale, kMask, kQueryLengths, kKeyLengths}) {
    if (role <= kValue || role == kScale || operands.contains(role)) usual_operands.push_back(role);
  }
  if (attention.pass() == AttentionPrimitive::Pass::kBackward) {
    usual_operands.append({kPeak, kTotal, kOutputSlope, kDelta});
    usual_results.clear();
    for (const AttentionRole role : {kQuerySlope, kKeySlope, kValueSlope, kBiasSlope}) {
      if (results.contains(role)) usual_results.push_back(role);
    }
  }
  if (operands != usual_operands || results != usual_results || results.empty())
    throw ValueError(fmt::format("{} has operands or results in the wrong roles", attention.name()));
}

// A field such as {:999999999} would be formatted.
void require_narrow_fields(const std::string& message) {
  constexpr int kMostDigits = 3;
  bool is_in_field = false;
  int digits = 0;
  for (const char letter : message) {
    is_in_field = letter == '{' || (is_in_field && letter != '}');
    digits = is_in_field && std::isdigit(static_cast<unsigned char>(letter)) != 0 ? digits + 1 : 0;
    if (digits > kMostDigits) throw ValueError("the message of a check has a field that is too wide");
  }
}

void require_operand_count(std::string_view name, size_t count) {
  const PrimitiveEntry* entry = find_primitive(name);
  const int wanted = entry == nullptr ? PrimitiveEntry::kAnyOperands : entry->operands;
  if (wanted >= 0 ? count != static_cast<size_t>(wanted) : wanted == PrimitiveEntry::kSomeOperands && count == 0)
    throw ValueError(fmt::format("{} cannot take {} operands", name, count));
}

}  // namespace

Mask inexact_among(Types types) {
  Mask inexact;
  for (const ArrayType& type : types) inexact.push_back(is_inexact(type.dtype));
  return inexact;
}

Attributes StoredRule::attributes() const {
  Attributes attributes{{"body", body_}, {"refusal", refusal_}};
  if (backward_ != nullptr) attributes.add({"backward", backward_});
  return attributes;
}

std::vector<ArrayType> StoredRule::infer(Types in) const {
  const std::vector<ArrayType> results = Call(body_).infer(in);
  if (backward_ == nullptr) return results;
  const std::vector<ArrayType> wanted = selected(in.to_vector(), inexact_among(in));
  const std::vector<ArrayType> given =
      Call(backward_).infer(concatenated(in.to_vector(), selected(results, inexact_among(results))));
  const auto is_alike = [](const ArrayType& a, const ArrayType& b) { return a.dtype == b.dtype && a.shape == b.shape; };
  if (!std::equal(wanted.begin(), wanted.end(), given.begin(), given.end(), is_alike))
    throw ShapeError(fmt::format("a derivative gives {} for {}", describe(given), describe(wanted)));
  return results;
}

Arrays StoredRule::apply(Inputs in) const {
  const auto self = std::static_pointer_cast<const StoredRule>(shared_from_this());
  const auto forward = [self](const Arrays& primals, const Mask& /*perturbed*/) -> flat::ForwardPass {
    if (self->backward_ == nullptr) throw ValueError(self->refusal_);
    const auto backward = [self](const Arrays& residuals, const Arrays& cotangents) {
      const Arrays used = selected(cotangents, inexact_among(self->body_->types(self->body_->outputs())));
      return interleaved(inexact_among(types_of(residuals)), evaluate(*self->backward_, concatenated(residuals, used)));
    };
    return {self->apply(primals), primals, backward};
  };
  return flat::custom_vjp([this](const Arrays& operands) { return expand(operands); }, forward, in.to_vector(),
                          {.name = "an exported custom derivative", .rules_may_capture = false});
}

Span<std::string_view> vocabulary() { return {kVocabulary, std::size(kVocabulary)}; }

bool is_in_vocabulary(std::string_view name) {
  return std::binary_search(std::begin(kVocabulary), std::end(kVocabulary), name);
}

Op make_operation(std::string_view name, const Attributes& attributes) {
  if (!is_in_vocabulary(name)) throw ValueError(fmt::format("there is no operation called {}", name.substr(0, 80)));
  Op op = make_unchecked(name, attributes);
  // Each that the operation has was found by name, so any other makes the counts differ.
  if (op->attributes().items().size() != attributes.items().size())
    throw ValueError(fmt::format("{} has an attribute too many", name));
  return op;
}

void require_sound(const ArrayType& type) {
  if (type.ndim() > kMostAxes)
    throw ShapeError(fmt::format("an array has {} axes, but the limit is {}", type.ndim(), kMostAxes));
  int64_t count = 1;
  for (const Dim size : type.shape) {
    if (!size.is_static() || size == 0) continue;
    if (size.value() < 0) throw ShapeError(fmt::format("{} has a negative size", type));
    if (__builtin_mul_overflow(count, size.value(), &count) || count > kMostElements)
      throw ShapeError(fmt::format("{} is too large: the limit is {} elements", type, kMostElements));
  }
}

std::vector<ArrayType> checked_results(const Primitive& op, Types in) {
  const Attributes attributes = op.attributes();
  require_operand_count(op.name(), in.size());
  require_modest_attributes(op.name(), attributes);
  if (const auto* attention = op.as<AttentionPrimitive>()) require_usual_roles(*attention);
  if (op.name() == "assert") require_narrow_fields(attributes.text("message"));
  std::vector<ArrayType> results = op.infer(in);
  for (const ArrayType& type : results) require_sound(type);
  return results;
}

}  // namespace lisse::exporting
