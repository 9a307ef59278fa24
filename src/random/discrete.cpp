// Samplers of integers and booleans, and those that pick from an array.
#include <algorithm>
#include <cmath>

#include "base/axes.h"
#include "base/format.h"
#include "lisse/lax.h"
#include "lisse/numpy.h"

#include "primitives/sizes.h"
#include "random/draw.h"

namespace lisse::random {
namespace {

using Parameters = Span<Array>;

// A bound of randint, in an integer dtype that holds it.
Array integer_bound(const ArrayLike& bound) {
  if (!bound.number()) return is_integer(bound.dtype()) ? Array(bound) : cast(bound, {default_int()});
  const Scalar number = bound.number()->real() < 0 ? Scalar(bound.number()->to_int64()) : bound.number()->to_uint64();
  return Array::scalar(number, {number.fits(int32) ? int32 : number.fits(int64) ? int64 : uint64});
}

// The integer of `dtype` that is nearest to x.
Array saturated(Array x, DType dtype) {
  if (!Scalar::lowest(x.dtype()).fits(dtype)) x = lax::max(x, Array::scalar(Scalar::lowest(dtype), {x.dtype()}));
  if (!Scalar::highest(x.dtype()).fits(dtype)) x = lax::min(x, Array::scalar(Scalar::highest(dtype), {x.dtype()}));
  return lax::convert_element_type(x, dtype);
}

// Two random words taken as one long number, modulo the count of values, so that the bias is small.
Array draw_integers(const Draw& draw, const Array& minval, const Array& maxval) {
  const DType word = itemsize(draw.dtype) == 8 ? uint64 : uint32;
  const Array low = saturated(minval, draw.dtype), high = saturated(maxval, draw.dtype);
  // A bound past the dtype's range takes in its greatest value. A count of every value wraps to 0, and x % 0 is x.
  const Array includes_high = maxval > lax::convert_element_type(high, maxval.dtype());
  const Array count = lax::select(low < high, cast(high, {word}) - cast(low, {word}) + cast(includes_high, {word}),
                                  Array::scalar(1, {word}));
  const auto reduced = [&](const Array& x) { return lax::rem(x, count); };
  const Array root_of_base = reduced(Array::scalar(uint64_t{1} << (4 * itemsize(word)), {word}));
  const Array upper = reduced(draw.child(0).with(word).bits()), lower = reduced(draw.child(1).with(word).bits());
  return low + cast(reduced(upper * reduced(root_of_base * root_of_base) + lower), {draw.dtype});
}

// Sorts by random keys, as many times over as it takes to make a tie in all of them unlikely.
Array shuffled(Draw draw, Array x, int64_t axis) {
  const double size = static_cast<double>(std::max<int64_t>(x.size().value(), 1));
  const int rounds = static_cast<int>(std::ceil(3 * std::log(size) / std::log(double{UINT32_MAX})));
  draw = draw.with(x.shape()).with(uint32);
  for (int round = 0; round < rounds; ++round) {
    x = lax::sort({draw.child(1).bits(), x}, axis)[1];
    draw = draw.child(0);
  }
  return x;
}

Array shuffled_range(const Draw& draw, Dim size) { return shuffled(draw, lax::iota(default_int(), size), 0); }

Array entries_at(const Array& x, const Array& positions, int64_t axis) {
  return take(x, positions, axis, {.mode = OutOfBounds::kPromiseInBounds, .wrap_negative_indices = false});
}

// The positions of the `count` greatest scores along `axis`, greatest first.
Array best_positions(const Array& scores, int64_t axis, Dim count) {
  return lax::slice_in_dim(argsort(-scores, axis), 0, count, 1, axis);
}

// What a 0-d array stands for in permutation and choice.
int64_t range_size(std::string_view sampler, const ArrayLike& n) {
  if (!is_integer(n.dtype())) {
    throw DTypeError(fmt::format("random.{} needs an array or an integer, but got {}", sampler, n.type()));
  }
  const int64_t size = (n.number() ? *n.number() : n.item()).to_int64();
  if (size < 0) throw ValueError(fmt::format("random.{} got a negative size, {}", sampler, size));
  return size;
}

void require_enough(std::string_view sampler, Dim wanted, Dim available, bool replace) {
  if (!wanted.is_static() || !available.is_static() || wanted == 0) return;
  if (available == 0) throw ValueError(fmt::format("random.{} cannot pick {} of 0 items", sampler, wanted));
  if (!replace && wanted.value() > available.value()) {
    throw ValueError(
        fmt::format("random.{} cannot pick {} of {} items without replacement", sampler, wanted, available));
  }
}

Array as_floats(std::string_view sampler, std::string_view role, const ArrayLike& x) {
  const DType dtype = inexact_dtype(x.dtype());
  if (!is_floating(dtype)) {
    throw DTypeError(fmt::format("random.{} needs real {}, but got {}", sampler, role, x.type()));
  }
  return cast(x, {dtype});
}

// The positions that `choice` picks. Null `weights` are equal.
Array chosen_positions(const Draw& draw, Dim size, const Array& weights, bool replace, Mode mode) {
  const Dim count = element_count(draw.shape);
  if (count == 0) return lax::full(draw.shape, 0, draw.dtype);
  if (weights.is_null()) {
    if (replace) return draw_integers(draw, integer_bound(0), integer_bound(size_operand(size)));
    return lax::reshape(lax::slice_in_dim(shuffled_range(draw, size), 0, count), draw.shape);
  }
  const Draw floats = draw.with(weights.dtype());
  if (!replace) {
    return lax::reshape(best_positions(floats.with(Shape{size}).gumbel(mode) + lax::log(weights), 0, count),
                        draw.shape);
  }
  const Array running = lax::cumsum(weights);

  return cast(searchsorted(running, running[-1] * (1 - floats.unit())), {draw.dtype});
}

}  // namespace

Array bits(const ArrayLike& key, const Shape& shape, OptionalDType dtype) {
  if (dtype && !is_unsigned(*dtype)) {
    throw DTypeError(fmt::format("random.bits gives unsigned integers, but was asked for {}", *dtype));
  }
  return sample("bits", key, shape, dtype.value_or(default_uint()), {},
                [](const Draw& draw, Parameters) { return draw.bits(); });
}

Array randint(const ArrayLike& key, const Shape& shape, const ArrayLike& minval, const ArrayLike& maxval,
              OptionalDType dtype) {
  return sample("randint", key, sample_shape("randint", shape, {minval.shape(), maxval.shape()}),
                integer_dtype("randint", dtype), {integer_bound(minval), integer_bound(maxval)},
                [](const Draw& draw, Parameters in) { return draw_integers(draw, in[0], in[1]); });
}

Array bernoulli(const ArrayLike& key, const ArrayLike& p, const SampleShape& shape, Mode mode) {
  const Array chance = as_floats("bernoulli", "probabilities", p);
  return sample_floats("bernoulli", key, shape, chance.dtype(), {chance}, [&](const Draw& draw, Parameters in) {
    if (mode == Mode::kLow) return draw.unit() < in[0];
    const auto [coarse, fine] = draw.unit_in_two_parts();
    return fine < in[0] - coarse;
  });
}

Array rademacher(const ArrayLike& key, const Shape& shape, OptionalDType dtype) {
  if (dtype && !is_signed(*dtype) && !is_inexact(*dtype)) {
    throw DTypeError(fmt::format("random.rademacher gives -1 and 1, but was asked for {}", *dtype));
  }
  return sample("rademacher", key, shape, dtype.value_or(default_int()), {},
                [](const Draw& draw, Parameters) { return draw.sign(); });
}

Array geometric(const ArrayLike& key, const ArrayLike& p, const SampleShape& shape, OptionalDType dtype) {
  const DType result = integer_dtype("geometric", dtype);
  const Array chance = as_floats("geometric", "probabilities", p);
  return sample_floats("geometric", key, shape, chance.dtype(), {chance}, [&](const Draw& draw, Parameters in) {
    return cast(lax::floor(lax::log(draw.positive_unit()) / lax::log1p(-in[0])) + 1, {result});
  });
}

Array permutation(const ArrayLike& key, const ArrayLike& x, int64_t axis, bool independent) {
  if (x.ndim() == 0) {
    const int64_t size = range_size("permutation", x);
    normalize_axis(axis, {x.dtype(), {size}}, "random.permutation");
    return sample("permutation", key, {}, uint32, {},
                  [&](const Draw& draw, Parameters) { return shuffled_range(draw, size); });
  }
  axis = normalize_axis(axis, x.type(), "random.permutation");
  return sample("permutation", key, {}, uint32, {x}, [&](const Draw& draw, Parameters in) {
    if (in[0].size() == 0) return in[0];
    if (independent) return shuffled(draw, in[0], axis);
    return entries_at(in[0], shuffled_range(draw, in[0].dim(axis)), axis);
  });
}

Array choice(const ArrayLike& key, const ArrayLike& a, const Shape& shape, bool replace, const ArrayLike& p,
             int64_t axis, Mode mode) {
  const bool from_range = a.ndim() == 0;
  if (!from_range) axis = normalize_axis(axis, a.type(), "random.choice");
  const Dim size = from_range ? range_size("choice", a) : a.dim(axis);
  require_enough("choice", element_count(shape), size, replace);
  Arrays inputs;
  if (!from_range) inputs.push_back(a);
  if (!p.is_null()) {
    if (p.shape() != Shape{size}) {
      throw ShapeError(fmt::format("random.choice needs a weight for each of {} items, but p is {}", size, p.type()));
    }
    inputs.push_back(as_floats("choice", "weights", p));
  }
  return sample("choice", key, shape, default_int(), std::move(inputs), [&](const Draw& draw, Parameters in) {
    const Array positions = chosen_positions(draw, size, p.is_null() ? Array() : in.back(), replace, mode);
    return from_range ? positions : entries_at(in[0], positions, axis);
  });
}

Array categorical(const ArrayLike& key, const ArrayLike& logits, int64_t axis, const SampleShape& shape, bool replace,
                  Mode mode) {
  axis = normalize_axis(axis, logits.type(), "random.categorical");
  const Dim classes = logits.dim(axis);
  const Shape batch = pick(logits.shape(), other_axes({axis}, logits.ndim()));
  const Shape result = sample_shape("categorical", shape, {batch});
  const Shape leading(result.begin(), result.end() - batch.size());
  require_enough("categorical", element_count(leading), classes, replace);
  if (!replace && joined(leading, batch) != result) {
    throw ShapeError(fmt::format("random.categorical without replacement needs a shape that ends with {}, but got {}",
                                 batch, result));
  }
  // Adding Gumbel noise to logits makes each the greatest with its softmax probability.
  const Array scores = as_floats("categorical", "logits", logits);
  return sample("categorical", key, result, scores.dtype(), {scores}, [&](const Draw& draw, Parameters in) {
    if (!replace) {
      const Array best = best_positions(draw.with(in[0].shape()).gumbel(mode) + in[0], axis, element_count(leading));
      return lax::reshape(lax::transpose(best, moving_axis(axis, 0, best.ndim())), result);
    }
    const int64_t class_axis = static_cast<int64_t>(leading.size()) + axis;
    Shape noise_shape = result;
    noise_shape.insert(noise_shape.begin() + class_axis, classes);
    return lax::argmax(draw.with(noise_shape).gumbel(mode) + in[0], class_axis, default_int());
  });
}

}  // namespace lisse::random
