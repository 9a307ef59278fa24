// What every sampler is written with: a key as a source of bits, and the checks of a sampler's arguments.
#pragma once

#include <functional>
#include <string_view>

#include "base/float_format.h"
#include "lisse/random.h"
#include "primitives/random_bits.h"

namespace lisse::random {

// Throws unless `keys` are typed or raw keys. Returns the shape that they are arranged in.
Shape shape_of_keys(std::string_view function, const Array& keys);
void require_one_key(std::string_view function, const Array& key);
// The two words of typed or raw keys.
WordPair words_of(const Array& keys);
// The hash, under `key`, of each row-major position in `shape`.
WordPair hash_positions(const WordPair& key, const Shape& shape);

// One array of random numbers, yet to be given a distribution. Its methods all use the same bits: for independent
// numbers, take children.
struct Draw {
  WordPair key;
  Shape shape;
  DType dtype;

  // With key `index` of a split of this one.
  Draw child(const ArrayLike& index) const;
  Draw with(const Shape& other_shape) const { return {key, other_shape, dtype}; }
  Draw with(DType other_dtype) const { return {key, shape, other_dtype}; }

  Array bits() const;
  Array unit() const;           // in [0, 1)
  Array positive_unit() const;  // the same, with 1 in place of 0
  // A number in [0, 1), and a finer one to fill the gap between such numbers.
  std::pair<Array, Array> unit_in_two_parts() const;
  Array between(const ArrayLike& low, const ArrayLike& high) const;
  Array normal() const;
  Array exponential() const;
  Array gumbel(Mode mode) const;
  Array sign() const;
};

struct Attempt {
  Array candidate, accepted;
};
// Each element's first accepted candidate. Every round has its own key, so no element depends on another.
// The caller must replace parameters that are out of range, with which nothing might ever be accepted.
Array first_accepted(const Draw& draw, const std::function<Attempt(const Draw&)>& attempt);

// The dtype asked for, or the default. Throws unless it is of that kind.
DType float_dtype(std::string_view sampler, OptionalDType dtype);
DType integer_dtype(std::string_view sampler, OptionalDType dtype);
// The shape asked for, or else the one that the parameters broadcast to. Throws if they don't fit.
Shape sample_shape(std::string_view sampler, const SampleShape& shape, Span<Shape> parameters);

using Sampler = std::function<Array(const Draw& draw, Span<Array> parameters)>;
// Checks the key and the shape, and runs `sampler` as one program.
Array sample(std::string_view name, const Array& key, const Shape& shape, DType dtype, Arrays parameters,
             const Sampler& sampler);
// The same for a float result, whose parameters are given its dtype and must broadcast to its shape.
Array sample_floats(std::string_view name, const Array& key, const SampleShape& shape, OptionalDType dtype,
                    Span<ArrayLike> parameters, const Sampler& sampler);

}  // namespace lisse::random
