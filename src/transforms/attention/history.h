// Looking back at how arrays were made, with their axes followed through transposes, reshapes and broadcasts.
#pragma once

#include <deque>

#include "ir/primitive.h"
#include "loops/scalar_op.h"

namespace lisse {

// The operation that made an array. `op` is null if that isn't known.
struct Origin {
  const Primitive* op = nullptr;
  Arrays operands{};
  const void* identity = nullptr;  // the same for all the handles of one result
};

class History {
 public:
  virtual ~History() = default;
  virtual Origin origin(const Array& array) const = 0;
};

// The history of a trace that records no graph: its last few operations.
class RecentHistory final : public History {
 public:
  void add(const Primitive& op, Inputs in, Inputs results);
  Origin origin(const Array& array) const override;

 private:
  struct Entry {
    Op op;
    Arrays operands;
    Array result;
  };
  std::deque<Entry> entries_;
};

// An array with a label on each axis, as in einsum. Axes of size 1 have kNoLabel.
struct Aligned {
  static constexpr int64_t kNoLabel = -1;

  Aligned(Array array, Ints labels);
  // The array with these axes, in this order. Those that it lacks have a size of 1.
  Array arranged(const Ints& order) const;

  Array array;
  Ints labels;
};

// A labelled array, traced back past whatever only moves its axes or rounds it between float32 and 16 bits.
class Source : public Aligned {
 public:
  Source(const History& history, Aligned start);

  const Primitive* op() const { return origin_.op; }
  bool is(ScalarOp wanted) const;
  bool is_same(const Source& other) const;
  // Of an elementwise operation.
  Aligned operand(size_t number) const;
  Source source(size_t number) const { return {*history_, operand(number)}; }
  const Array& raw_operand(size_t number) const { return origin_.operands[number]; }
  // The operand, if this is its reduction by `op` along just the axis that has this label.
  std::optional<Source> reduced(ScalarOp op, int64_t label) const;
  // The value, if all the elements are one constant.
  std::optional<double> number() const;

 private:
  bool step_back();

  const History* history_;
  Origin origin_;
};

}  // namespace lisse
