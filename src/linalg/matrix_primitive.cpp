#include "linalg/matrix_primitive.h"

#include <algorithm>

#include "base/axes.h"
#include "base/format.h"
#include "linalg/openblas.h"
#include "runtime/thread_pool.h"

namespace lisse {

Shape MatrixPrimitive::leading_axes(Types in) const {
  if (in[0].ndim() < core_ndim()) {
    throw ShapeError(fmt::format("{} needs at least {} axes, but got {}", name(), core_ndim(), in[0]));
  }
  return {in[0].shape.begin(), in[0].shape.end() - core_ndim()};
}

std::vector<ArrayType> MatrixPrimitive::cores(Types in) const {
  const Shape leading = leading_axes(in);
  std::vector<ArrayType> types;
  for (const ArrayType& type : in) {
    if (type.shape.size() < leading.size() || !std::equal(leading.begin(), leading.end(), type.shape.begin())) {
      throw ShapeError(fmt::format("{} needs the same leading axes in {}", name(), describe(in)));
    }
    types.push_back({type.dtype, Shape(type.shape.begin() + leading.size(), type.shape.end())});
  }
  return types;
}

DimRule MatrixPrimitive::dims(Types in) const {
  const std::vector<ArrayType> operands = cores(in);
  DimRule rule;
  const Ints leading = rule.factors(in[0].ndim() - core_ndim());
  for (const ArrayType& type : operands) rule.operand(joined(leading, rule.factors(type.shape)));
  for (const ArrayType& type : infer_one(operands)) rule.result(joined(leading, rule.factors(type.shape)));
  return rule;
}

std::vector<ArrayType> MatrixPrimitive::infer(Types in) const {
  std::vector<ArrayType> results = infer_one(cores(in));
  for (ArrayType& type : results) type.shape = joined(leading_axes(in), type.shape);
  return results;
}

HostRoutine MatrixPrimitive::host_routine(Types in, Location /*where*/) const {
  const std::vector<ArrayType> operands = cores(in);
  Ints strides;
  for (const ArrayType& type : operands) strides.push_back(type.nbytes());
  for (const ArrayType& type : infer_one(operands)) strides.push_back(type.nbytes());
  constexpr int64_t kBytesPerTask = 4096;
  const int64_t bytes = *std::max_element(strides.begin(), strides.end());
  const int64_t count = bytes == 0 ? 0 : element_count(leading_axes(in)).value();
  const int64_t share = kBytesPerTask / (bytes + 1) + 1;
  return [=, one = routine(operands)](std::byte* const* data) {
    parallel_for((count + share - 1) / share, [&](int64_t task) {
      SmallVector<std::byte*> own(strides.size(), nullptr);
      const std::unique_lock seat = openblas::enter();
      for (int64_t item = task * share; item < std::min(count, (task + 1) * share); ++item) {
        for (size_t i = 0; i < own.size(); ++i) own[i] = data[i] + item * strides[i];
        one(own.data());
      }
    });
  };
}

lapack::Matrix MatrixPrimitive::matrix(const ArrayType& type) const {
  if (!is_inexact(type.dtype) || is_half(type.dtype)) {
    throw DTypeError(fmt::format("{} needs 32 or 64-bit floats or complex numbers, but got {}", name(), type));
  }
  if (type.ndim() != 2) throw ShapeError(fmt::format("{} needs a matrix, but got {}", name(), type));
  return {type.dtype, type.shape[0].value(), type.shape[1].value()};
}

lapack::Matrix MatrixPrimitive::square_matrix(const ArrayType& type) const {
  const lapack::Matrix a = matrix(type);
  if (a.rows != a.columns) throw ShapeError(fmt::format("{} needs a square matrix, but got {}", name(), type));
  return a;
}

}  // namespace lisse
