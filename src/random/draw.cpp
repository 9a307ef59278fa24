#include "random/draw.h"

#include <numbers>

#include "base/axes.h"
#include "base/format.h"
#include "jit/fused.h"
#include "lisse/control_flow.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "random/key_reuse.h"

namespace lisse::random {
namespace {

Array word(uint32_t value) { return Array::scalar(value, {uint32}); }

Array join_words(const WordPair& words) { return (cast(words.first, {uint64}) << 32) | cast(words.second, {uint64}); }

// The two halves of a sample of shape [2, ...].
std::pair<Array, Array> halves(const Array& both) {
  return {lax::squeeze(lax::slice_in_dim(both, 0, 1), {0}), lax::squeeze(lax::slice_in_dim(both, 1, 2), {0})};
}

// Gumbel numbers from 64 bits each. A fraction above a half is taken from 1 while it is still an integer, so both
// tails get the precision that floats have near 0.
Array gumbel_from_64_bits(const Draw& draw) {
  const Array whole = join_words(halves(draw.with(joined({2}, draw.shape)).with(uint32).bits()));
  const Array in_lower_half = lax::bitcast_convert_type(whole, int64) >= 0;
  const Array distance = cast(lax::select(in_lower_half, whole, ~whole + 1), {draw.dtype}) * 0x1p-64;
  return -lax::log(-lax::select(in_lower_half, lax::log1p(-distance), lax::log(distance)));
}

}  // namespace

Shape shape_of_keys(std::string_view function, const Array& keys) {
  Shape shape = keys.shape();
  if (keys.dtype() == DType::key) return shape;
  if (keys.dtype() != uint32 || shape.empty() || shape.back() != 2) {
    const bool is_seed = is_integer(keys.dtype()) && shape.empty();
    throw DTypeError(
        fmt::format("random.{} needs a key, but got {}", function, keys.type()),
        {.detail = "a key has the dtype key, or is a pair of uint32",
         .hint = is_seed
                     ? "make a key from a seed with random.key(seed)"
                     : "there is no global generator: pass a key first, from random.key(seed) or random.split(key)"});
  }
  shape.pop_back();
  return shape;
}

void require_one_key(std::string_view function, const Array& key) {
  const Shape shape = shape_of_keys(function, key);
  if (shape.empty()) return;
  throw ShapeError(fmt::format("random.{} takes one key, but got keys of shape {}", function, shape),
                   {.hint = "pick one of them, or use vmap to call it with each"});
}

WordPair words_of(const Array& keys) {
  if (keys.dtype() == DType::key) return key_words(keys);
  const int64_t last = keys.ndim() - 1;
  const auto column = [&](int64_t i) { return lax::squeeze(lax::slice_in_dim(keys, i, i + 1, 1, last), {last}); };
  return {column(0), column(1)};
}

WordPair hash_positions(const WordPair& key, const Shape& shape) {
  if (shape.empty()) return threefry2x32(key, {word(0), word(0)});
  const Dim count = element_count(shape);
  if (count.is_static() && count.value() <= int64_t{UINT32_MAX}) {
    return threefry2x32(key, {word(0), lax::reshape(lax::iota(uint32, count), shape)});
  }
  const Array positions = lax::reshape(lax::iota(uint64, count), shape);
  return threefry2x32(key, {cast(positions >> 32, {uint32}), cast(positions, {uint32})});
}

Draw Draw::child(const ArrayLike& index) const {
  return {threefry2x32(key, {word(0), cast(index, {uint32})}), shape, dtype};
}

Array Draw::bits() const {
  const WordPair words = hash_positions(key, shape);
  return dtype == uint64 ? join_words(words) : cast(words.first ^ words.second, {dtype});
}

Array Draw::unit() const {
  // Random fraction bits under the exponent of 1 give a float in [1, 2). A byte has enough of them for bfloat16.
  const DType container = unsigned_dtype(itemsize(dtype));
  const DType source = dtype == bfloat16 ? uint8 : container;
  const int spare_bits = static_cast<int>(8 * itemsize(source)) - FloatFormat(dtype).fraction_bits;
  const Array fraction = cast(with(source).bits() >> spare_bits, {container});
  uint64_t one = 0;
  Scalar(1).store(dtype, &one);
  return lax::bitcast_convert_type(fraction | Array::from_bytes({container}, &one), dtype) - 1;
}

Array Draw::positive_unit() const {
  const Array u = unit();
  return lax::select(u == 0, 1, u);
}

std::pair<Array, Array> Draw::unit_in_two_parts() const {
  const auto [coarse, fine] = halves(with(joined({2}, shape)).unit());
  return {coarse, fine * FloatFormat(dtype).epsilon()};
}

Array Draw::between(const ArrayLike& low, const ArrayLike& high) const {
  const Array start = cast(low, {dtype});
  return lax::max(start, unit() * (cast(high, {dtype}) - start) + start);
}

Array Draw::normal() const {
  if (is_complex(dtype)) {
    const Draw part = with(real_dtype(dtype));
    return lax::complex(part.child(0).normal() / std::numbers::sqrt2, part.child(1).normal() / std::numbers::sqrt2);
  }
  // Starts one step above -1, where erf_inv is infinite.
  const double lowest = FloatFormat(dtype).epsilon() / 2 - 1;
  return std::numbers::sqrt2 * lax::erf_inv(unit() * 2 + lowest);
}

Array Draw::exponential() const { return -lax::log1p(-unit()); }

Array Draw::gumbel(Mode mode) const {
  const double tiny = FloatFormat(dtype).tiny();
  if (mode == Mode::kLow) return -lax::log(-lax::log(unit() + tiny));
  if (mode == Mode::kHighest && dtype == float32) return gumbel_from_64_bits(*this);
  const auto [coarse, fine] = unit_in_two_parts();
  // From a half up, floats are too far apart to hold the fine part, and rounding could reach 1.
  const Array fraction = lax::select(coarse < 0.5, coarse + fine + tiny, coarse);
  return -lax::log(-lax::log1p(-fraction));
}

Array Draw::sign() const { return cast(with(default_float()).unit() < 0.5, {dtype}) * 2 - 1; }

Array first_accepted(const Draw& draw, const std::function<Attempt(const Draw&)>& attempt) {
  const Arrays start{Array::scalar(0, {uint32}), lax::full(draw.shape, 0, draw.dtype),
                     lax::full(draw.shape, true, bool_)};
  const auto is_unfinished = [](const Arrays& state) {
    return lax::reduce_or(state[2], axis_range(0, state[2].ndim()));
  };
  const auto round = [&](const Arrays& state) -> Arrays {
    const auto [candidate, accepted] = attempt(draw.child(state[0]));
    return {state[0] + 1, lax::select(state[2], candidate, state[1]), state[2] & ~accepted};
  };
  return flat::while_loop(is_unfinished, round, start)[1];
}

DType float_dtype(std::string_view sampler, OptionalDType dtype) {
  if (dtype && !is_floating(*dtype)) {
    throw DTypeError(fmt::format("random.{} gives real floats, but was asked for {}", sampler, *dtype));
  }
  return dtype.value_or(default_float());
}

DType integer_dtype(std::string_view sampler, OptionalDType dtype) {
  if (dtype && !is_integer(*dtype)) {
    throw DTypeError(fmt::format("random.{} gives integers, but was asked for {}", sampler, *dtype));
  }
  return dtype.value_or(default_int());
}

Shape sample_shape(std::string_view sampler, const SampleShape& shape, Span<Shape> parameters) {
  Shape common = shape.value_or(Shape{});
  for (const Shape& parameter : parameters) {
    if (!shape && parameter.size() > common.size()) {
      common = joined(Shape(parameter.size() - common.size(), 1), common);
    }
    bool fits = parameter.size() <= common.size();
    for (size_t i = 0; fits && i < parameter.size(); ++i) {
      Dim& size = common[common.size() - parameter.size() + i];
      if (!shape && size == 1) size = parameter[i];
      fits = parameter[i] == size || parameter[i] == 1;
    }
    if (fits) continue;
    if (shape) {
      throw ShapeError(
          fmt::format("random.{} cannot broadcast a parameter of shape {} to the shape {}", sampler, parameter, *shape),
          {.hint = "the shape of the sample must end with that of the parameters"});
    }
    throw ShapeError(fmt::format("random.{} cannot broadcast its parameters together: their shapes are {}", sampler,
                                 join(parameters, ", ", [](const Shape& each) { return to_string(each); })));
  }
  return common;
}

Array sample(std::string_view name, const Array& key, const Shape& shape, DType dtype, Arrays parameters,
             const Sampler& sampler) {
  require_one_key(name, key);
  for (const Dim size : shape) {
    if (size.is_static() && size.value() < 0) {
      throw ShapeError(fmt::format("random.{} got a negative size in the shape {}", name, shape));
    }
  }
  if (name != "fold_in") note_key_used(name, key);  // one key may be folded with many numbers
  parameters.push_back(key);
  return fused(parameters, [&](const Arrays& in) {
    return sampler({words_of(in.back()), shape, dtype}, {in.data(), in.size() - 1});
  });
}

Array sample_floats(std::string_view name, const Array& key, const SampleShape& shape, OptionalDType dtype,
                    Span<ArrayLike> parameters, const Sampler& sampler) {
  const DType result = float_dtype(name, dtype);
  Arrays converted;
  std::vector<Shape> shapes;
  for (const ArrayLike& parameter : parameters) {
    if (is_complex(parameter.dtype()) || parameter.dtype() == DType::key) {
      throw DTypeError(fmt::format("random.{} needs real parameters, but got {}", name, parameter.type()));
    }
    converted.push_back(cast(parameter, {result}));
    shapes.push_back(parameter.shape());
  }
  return sample(name, key, sample_shape(name, shape, shapes), result, std::move(converted), sampler);
}

}  // namespace lisse::random
