// The base of the primitives that run a routine on each matrix of a stack.
#pragma once

#include "ir/primitive.h"
#include "linalg/lapack.h"

namespace lisse {

// All the operands and results have the same leading axes. A subclass sees the types without them.
class MatrixPrimitive : public Primitive {
 public:
  DimRule dims(Types in) const final;
  std::vector<ArrayType> infer(Types in) const final;
  Op batched(Dim /*size*/) const final { return shared_from_this(); }
  Lowering lowering() const final { return Lowering::kHost; }
  HostRoutine host_routine(Types in, Location where) const final;

 protected:
  // How many axes of operand 0 the routine sees.
  virtual int64_t core_ndim() const { return 2; }
  // Throws if the operands don't suit.
  virtual std::vector<ArrayType> infer_one(Types core) const = 0;
  virtual lapack::Routine routine(Types core) const = 0;

  // Throws unless it is a matrix that LAPACK takes.
  lapack::Matrix matrix(const ArrayType& type) const;
  lapack::Matrix square_matrix(const ArrayType& type) const;

 private:
  Shape leading_axes(Types in) const;
  std::vector<ArrayType> cores(Types in) const;
};

}  // namespace lisse
