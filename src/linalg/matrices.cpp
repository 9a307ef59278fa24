#include "linalg/matrices.h"

#include <limits>

#include "jit/fused.h"

namespace lisse {

void require_matrices(const ArrayType& type, std::string_view operation) {
  if (type.ndim() < 2) {
    throw ShapeError(fmt::format("{} needs a matrix or a stack of them, but got {}", operation, type));
  }
}

void require_square(const ArrayType& type, std::string_view operation) {
  if (type.ndim() < 2 || type.shape.back() != type.shape[type.ndim() - 2]) {
    throw ShapeError(fmt::format("{} needs a square matrix or a stack of them, but got {}", operation, type));
  }
}

void require_system(const ArrayType& a, const ArrayType& b, std::string_view operation) {
  require_square(a, operation);
  const auto fail = [&](const std::string& detail) {
    throw ShapeError(fmt::format("{} cannot solve {} for {}", operation, a, b), {.detail = detail});
  };
  if (b.ndim() == 0 || b.shape[std::max<int64_t>(b.ndim() - 2, 0)] != a.shape.back()) {
    fail(fmt::format("the right-hand side needs {} rows", a.shape.back()));
  }
  for (int64_t back = 3; back <= std::min(a.ndim(), b.ndim()); ++back) {
    const Dim left = a.shape[a.ndim() - back], right = b.shape[b.ndim() - back];
    if (left != right && left != 1 && right != 1) fail(fmt::format("batch sizes {} and {} differ", left, right));
  }
}

Arrays on_floats_all(Span<Array> arguments, const std::function<Arrays(const Arrays&)>& f) {
  const DType dtype = inexact_element(common_element(arguments)).dtype, working = working_dtype(dtype);
  if (!is_inexact(dtype))
    throw DTypeError(fmt::format("linear algebra needs numbers, but got {}", arguments[0].type()));
  return fused_all(arguments.to_vector(), [&](Arrays in) {
    for (Array& argument : in) argument = cast(argument, {working});
    Arrays results = f(in);
    for (Array& result : results) {
      if (result.dtype() == working) result = cast(result, {dtype});
    }
    return results;
  });
}

Array on_floats(Span<Array> arguments, const std::function<Array(const Arrays&)>& f) {
  return on_floats_all(arguments, [&](const Arrays& in) { return Arrays{f(in)}; })[0];
}

double epsilon_of(DType dtype) {
  return real_dtype(dtype) == float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
}

Shape stack_shape(const Array& x, int64_t core) { return {x.shape().begin(), x.shape().end() - core}; }

Array stacked_as(const Array& x, const Shape& stack, int64_t core) {
  return broadcast_to(x, joined(stack, Shape(x.shape().end() - core, x.shape().end())));
}

int64_t shorter_side(const Array& a) { return std::min(a.dim(-2).value(), a.dim(-1).value()); }
int64_t longer_side(const Array& a) { return std::max(a.dim(-2).value(), a.dim(-1).value()); }

Array relative_to_largest(const Array& s, const Array& factor) {
  return as_column(factor) * (s.dim(-1) == 0 ? s : first_columns(s, 1));
}

Array adjoint(const Array& a) { return conj(matrix_transpose(a)); }
Array diagonal_of(const Array& a) { return diagonal(a, 0, -2, -1); }
Array identity_like(const Array& a) { return cast(on_diagonal(a.dim(-1)), {a.dtype()}); }
Array on_diagonal(Dim n) { return positions_along(n, 0, 2) == positions_along(n, 1, 2); }
Array as_row(const Array& v) { return expand_dims(v, -2); }
Array as_column(const Array& v) { return expand_dims(v, -1); }
Array first_rows(const Array& a, Dim count) { return span_of(a, a.ndim() - 2, 0, count); }
Array first_columns(const Array& a, Dim count) { return span_of(a, a.ndim() - 1, 0, count); }

Array padded_to(const Array& a, Dim rows, Dim columns) {
  std::vector<lax::Padding> padding(a.ndim());
  padding[a.ndim() - 2].high = (rows - a.dim(-2)).value();
  padding[a.ndim() - 1].high = (columns - a.dim(-1)).value();
  return lax::pad(a, Array::scalar(0, a.type().element()), padding);
}

Array rows_in_order(const Array& a, const Array& order) {
  if (a.size() == 0) return a;
  return take_along_axis(a, as_column(order), -2, {.mode = OutOfBounds::kPromiseInBounds});
}

Array hermitian_part(const Array& a) { return a * 0.5 + adjoint(a) * 0.5; }

Array hermitian_from_lower(const Array& a) {
  const Array mirrored = where(tri(a.dim(-1), {}, 0, bool_), a, adjoint(a));
  return is_complex(a.dtype()) ? where(on_diagonal(a.dim(-1)), real(a), mirrored) : mirrored;
}

}  // namespace lisse
