// Builds expressions of the loop IR. This is what a primitive's lowering rule is written with.
#pragma once

#include <functional>
#include <optional>

#include "base/id_table.h"
#include "loops/expr.h"

namespace lisse {

class LoopBuilder;

struct Expr {
  LoopBuilder* loops = nullptr;
  ExprId id = kNoExpr;

  bool is_null() const { return id == kNoExpr; }
  DType dtype() const;
  friend bool operator==(Expr a, Expr b) { return a.id == b.id; }
};

// One index expression for each axis of an array.
using Index = SmallVector<Expr>;

// Arithmetic on indices. Results are kept as sums of multiples, and simplified using the ranges of their terms, so
// that a chain of reshapes, transposes and slices usually ends as one strided offset.
Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator+(Expr a, int64_t b);
Expr operator-(Expr a, int64_t b);
Expr operator*(Expr a, int64_t b);
Expr operator/(Expr a, int64_t divisor);
Expr operator%(Expr a, int64_t divisor);

// An operand as a lowering rule sees it. `load` may well compute the element rather than read it.
class Operand {
 public:
  Operand(const ArrayType& type, std::function<Expr(const Index&)> load) : type_(&type), load_(std::move(load)) {}

  const ArrayType& type() const { return *type_; }
  Ints extents() const { return static_sizes(type_->shape); }
  Expr load(const Index& at) const { return load_(at); }
  // The element that NumPy's broadcasting pairs with position `at` of the result.
  Expr load_broadcast(const Index& at) const;

 private:
  const ArrayType* type_;
  std::function<Expr(const Index&)> load_;
};

// One write of an update.
struct Update {
  Index destination;
  Expr value;
  Expr guard;  // the write happens only where this is true
};

// Equal expressions are shared, and each follows its operands in the list.
class LoopBuilder {
 public:
  Expr axis(int number, int64_t extent);
  Expr part();
  Expr index(int64_t value);
  // Compiled into the kernel.
  Expr literal(const Scalar& value, DType dtype);
  // One element of `dtype`. Unless it is as common as 0 or 1 it is passed at run time, so a kernel serves any value.
  Expr constant(const void* element, DType dtype);

  // The result has the dtype of the last operand, except for comparisons and kReal, kImag and kComplex.
  Expr apply(ScalarOp op, Span<Expr> operands);
  Expr apply(ScalarOp op, Span<Expr> operands, DType result);
  Expr convert(Expr x, DType dtype);
  Expr select(Expr condition, Expr on_true, Expr on_false);
  Expr both(Expr a, Expr b);
  Expr row_reduce(ScalarOp op, Expr x);
  // Along the row, unless there is a `restart`.
  Expr running(ScalarOp op, Expr x, Expr restart = {});

  // Whether begin <= index < end.
  Expr within(Expr index, int64_t begin, int64_t end);
  Expr clamp(Expr index, int64_t low, int64_t high);
  // Between a position and its row-major offset.
  Expr linearize(const Index& at, const Ints& extents);
  Index delinearize(Expr offset, const Ints& extents);

  // Reads memory, under the current guard.
  Expr load(int buffer, DType dtype, Expr offset);
  // compute(), whose loads happen only where `condition` is true, so their indices may be out of range elsewhere.
  Expr guarded(Expr condition, const std::function<Expr()>& compute);
  Expr guard() const { return guard_; }

  const std::vector<ExprNode>& nodes() const { return nodes_; }

 private:
  friend class Affine;
  struct Range {
    int64_t low, high;
  };

  Expr intern(ExprNode node, std::optional<Range> range = {});
  Expr append(ExprNode node, std::optional<Range> range = {});
  std::optional<bool> known_truth(Expr condition) const;

  std::vector<ExprNode> nodes_;
  std::vector<std::optional<Range>> ranges_;  // of integer expressions, where one is known
  IdTable by_hash_;
  Expr guard_;
};

}  // namespace lisse
