// Making keys, and deriving keys from keys.
#include "base/format.h"
#include "jit/fused.h"
#include "lisse/config.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "random/draw.h"
#include "random/key_reuse.h"

namespace lisse::random {
namespace {

// Typed keys for DType::key, raw ones for uint32.
Array keys_from(const WordPair& words, DType kind) {
  if (kind == DType::key) return make_keys(words);
  const int64_t last = words.first.ndim();
  return lax::concatenate({lax::expand_dims(words.first, {last}), lax::expand_dims(words.second, {last})}, last);
}

Array converted_keys(const Array& keys, DType kind) {
  if (keys.dtype() == kind) return keys;
  return fused({keys}, [&](const Arrays& in) { return keys_from(words_of(in[0]), kind); });
}

void require_one_integer(std::string_view function, std::string_view role, const Array& x) {
  if (!is_integer(x.dtype())) {
    throw DTypeError(fmt::format("random.{} needs an integer {}, but got {}", function, role, x.type()));
  }
  if (x.ndim() != 0) {
    throw ShapeError(fmt::format("random.{} takes one {}, but got {}", function, role, x.type()),
                     {.hint = "use vmap to make a key from each"});
  }
}

// The key's words are the seed's upper and lower 32 bits. A narrower seed has no upper bits, even if it is negative.
Array seeded(std::string_view function, const ArrayLike& seed, DType kind) {
  require_one_integer(function, "seed", seed);
  Array value = seed;
  if (const std::optional<Scalar>& number = seed.number()) {
    const uint64_t bits = number->real() < 0 ? static_cast<uint64_t>(number->to_int64()) : number->to_uint64();
    value = Array::scalar(config::enable_x64() ? bits : bits & UINT32_MAX, {uint64});
  }
  return fused({value}, [&](const Arrays& in) {
    const Array upper = itemsize(in[0].dtype()) == 8 ? cast(in[0] >> 32, {uint32}) : Array::scalar(0, {uint32});
    return keys_from({upper, lax::convert_element_type(in[0], uint32)}, kind);
  });
}

}  // namespace

Array key(const ArrayLike& seed) { return note_keys_made(seeded("key", seed, DType::key)); }

Array PRNGKey(const ArrayLike& seed) { return note_keys_made(seeded("PRNGKey", seed, uint32)); }

Array key_data(const ArrayLike& keys) {
  shape_of_keys("key_data", keys);
  return converted_keys(keys, uint32);
}

Array wrap_key_data(const ArrayLike& data) {
  shape_of_keys("wrap_key_data", data);
  return note_keys_cloned(converted_keys(data, DType::key));
}

Array clone(const ArrayLike& keys) {
  shape_of_keys("clone", keys);
  return note_keys_cloned(fused({keys}, [](const Arrays& in) { return keys_from(words_of(in[0]), in[0].dtype()); }));
}

Array split(const ArrayLike& key, Dim num) { return split(key, Shape{num}); }

Array split(const ArrayLike& key, const Shape& shape) {
  return note_keys_made(sample("split", key, shape, key.dtype(), {}, [](const Draw& draw, Span<Array>) {
    return keys_from(hash_positions(draw.key, draw.shape), draw.dtype);
  }));
}

Array fold_in(const ArrayLike& key, const ArrayLike& data) {
  require_one_integer("fold_in", "value", data);
  return note_keys_made(
      sample("fold_in", key, {}, key.dtype(), {data.number() ? cast(data, {uint32}) : Array(data)},
             [](const Draw& draw, Span<Array> in) { return keys_from(draw.child(in[0]).key, draw.dtype); }));
}

}  // namespace lisse::random
