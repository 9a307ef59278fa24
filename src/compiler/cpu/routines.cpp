#include "compiler/cpu/routines.h"

#include "base/array_types.h"
#include "compiler/cpu/scalar_ops.h"

namespace lisse::cpu {

Value widened(const Value& x) { return is_half(x.dtype) ? emit_scalar_op(ScalarOp::kConvert, {x}, float32) : x; }

std::pair<Value, Value> unzipped(const Value& a, const Value& b) {
  std::vector<int> even, odd;
  for (int lane = 0; lane < a.lanes; ++lane) {
    even.push_back(2 * lane);
    odd.push_back(2 * lane + 1);
  }
  return {pick_lanes(a, b, even), pick_lanes(a, b, odd)};
}

Value across_lanes(Value x, Value (*combine)(const Term&, const Term&)) {
  for (int count = x.lanes; count > 1; count /= 2) {
    const auto [even, odd] = unzipped(x, x);
    x = combine(even, odd);
  }
  return x;
}

Value lanes_before(const Value& first, const Value& end, int lanes) {
  return first.emitter->lane_numbers(int32, lanes) < convert(lesser(end - first, lanes), int32);
}

Emitter::Values add_outer_product(Emitter::Values sums, int rows, const std::function<Value(int)>& left,
                                  const std::function<Value(int)>& right,
                                  Value (*add_product)(const Value&, const Term&, const Term&)) {
  const int columns = static_cast<int>(sums.size()) / rows;
  Emitter::Values lefts(rows), rights(columns);
  for (int n = 0; n < rows * columns; ++n) {
    const int i = rows < columns ? n % rows : n / columns, j = rows < columns ? n / rows : n % columns;
    if (lefts[i].is_null()) lefts[i] = left(i);
    if (rights[j].is_null()) rights[j] = right(j);
    sums[j * rows + i] = add_product(lefts[i], rights[j], sums[j * rows + i]);
  }
  return sums;
}

void in_streams(const Value& count, int streams, const std::function<void(const Emitter::Values&)>& visit) {
  const Value share = (count + (streams - 1)) / streams;
  count.emitter->loop(0, share, 1, [&](const Value& first) {
    Emitter::Values numbers;
    for (int stream = 0; stream < streams; ++stream) numbers.push_back(first + share * stream);
    visit(numbers);
  });
}

}  // namespace lisse::cpu
