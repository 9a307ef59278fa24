#include "scipy/family.h"

namespace lisse::scipy::stats::detail {
namespace {

// One member of a family, without location and scale.
class Standard {
 public:
  Standard(const Family& family, Parameters parameters, DType dtype) : family_(family), parameters_(parameters) {
    if (family.support != nullptr) std::tie(low_, high_) = family.support(parameters);
    if (family.low > -kInfinity) low_ = Array::scalar(family.low, {dtype});
    if (family.high < kInfinity) high_ = Array::scalar(family.high, {dtype});
  }

  Array log_density(const Array& z) const {
    if (low_.is_null()) return family_.log_density(z, parameters_);
    Array outside = (z < low_) | (z == kInfinity);
    if (!high_.is_null()) outside = outside | (z > high_);
    if (family_.is_discrete) outside = outside | (z > lax::floor(z));
    return lax::select(outside, -kInfinity, family_.log_density(lax::select(outside, inner_point(), z), parameters_));
  }

  Array tail(const Array& z, bool upper, bool logarithm) const {
    if (low_.is_null()) return inner_tail(z, upper, logarithm);
    const Array before = family_.is_discrete ? z < low_ : z <= low_;
    const Array after = high_.is_null() ? z == kInfinity : z >= high_;
    const Array inner = lax::select(before | after, inner_point(), family_.is_discrete ? lax::floor(z) : z);
    const Array value = lax::select(upper ? before : after, logarithm ? 0 : 1, inner_tail(inner, upper, logarithm));
    return lax::select(upper ? after : before, logarithm ? -kInfinity : 0, value);
  }

  Array quantile(const Array& probability, bool upper) const {
    return lax::select((probability < 0) | (probability > 1), kNan, family_.quantile(probability, parameters_, upper));
  }

 private:
  // A point at which the rules and their derivatives are finite.
  Array inner_point() const {
    if (family_.is_discrete) return low_;
    if (high_.is_null()) return low_ + 1;
    return lax::stop_gradient(family_.support != nullptr ? lax::clamp(low_, 0, high_) : 0.5 * (low_ + high_));
  }

  Array inner_tail(const Array& z, bool upper, bool logarithm) const {
    if (!logarithm) {
      return family_.tail != nullptr ? family_.tail(z, parameters_, upper)
                                     : lax::exp(family_.log_tail(z, parameters_, upper));
    }
    if (family_.log_tail != nullptr) return family_.log_tail(z, parameters_, upper);
    // The logarithm of a probability near 1 needs the digits of the other tail.
    const Array own = family_.tail(z, parameters_, upper), large = own > 0.5;
    return lax::select(large, lax::log1p(-lax::select(large, family_.tail(z, parameters_, !upper), 0)), lax::log(own));
  }

  const Family& family_;
  Parameters parameters_;
  Array low_, high_;  // null where there is no bound; a support that has a high one has a low one too
};

Array quantity_of(const Standard& standard, Quantity quantity, const Array& x, const Array& loc, const Array& scale) {
  using enum Quantity;
  if (quantity == kPpf || quantity == kIsf) return loc + scale * standard.quantile(x, quantity == kIsf);
  const Array z = (x - loc) / scale;
  if (quantity == kLogPdf) return standard.log_density(z) - lax::log(scale);
  if (quantity == kPdf) return lax::exp(standard.log_density(z)) / scale;
  return standard.tail(z, quantity == kSf || quantity == kLogSf, quantity == kLogCdf || quantity == kLogSf);
}

}  // namespace

Array evaluate(const Family& family, Quantity quantity, Span<ArrayLike> arguments) {
  return (family.cancels ? fused_wide : fused_real)(family.name, arguments, [&](const Arrays& in) {
    const Parameters parameters = Parameters(in).from(3);
    Array valid = (in[2] > 0) & ~is_nan(in[0]);
    if (family.is_valid != nullptr) {
      valid = valid & family.is_valid(parameters);
    } else {
      for (const Array& parameter : parameters) valid = valid & (parameter > 0);
    }
    return lax::select(valid, quantity_of({family, parameters, in[0].dtype()}, quantity, in[0], in[1], in[2]), kNan);
  });
}

}  // namespace lisse::scipy::stats::detail
