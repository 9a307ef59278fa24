#include "compiler/cpu/loops.h"

#include <algorithm>
#include <numeric>

#include "compiler/cpu/bands.h"
#include "compiler/cpu/scalar_ops.h"
#include "compiler/cpu/schedule.h"
#include "runtime/loop_step.h"

namespace lisse::cpu {
namespace {

using Values = Emitter::Values;

// Combines the halves of a vector until `lanes` are left.
Value fold_lanes(ScalarOp op, Value x, int lanes) {
  while (x.lanes > lanes) {
    const int half = x.lanes / 2;
    x = emit_scalar_op(op, {lanes_from(x, 0, half), lanes_from(x, half, half)}, x.dtype);
  }
  return x;
}

Value reversed(const Value& x) {
  if (x.is_null() || x.lanes == 1) return x;
  std::vector<int> picks(x.lanes);
  std::iota(picks.rbegin(), picks.rend(), 0);
  return pick_lanes(x, x, picks);
}

// Each lane combined with `start` and with all the lanes before it. A product goes lane by lane, since regrouped it
// could overflow ahead of a zero.
Value running_lanes(ScalarOp op, const Value& start, Value x) {
  const auto combine = [&](const Value& a, const Value& b) { return emit_scalar_op(op, {a, b}, x.dtype); };
  std::vector<int> picks(x.lanes);
  if (op == ScalarOp::kMul) {
    Value product = start, products = x;
    for (int lane = 0; lane < x.lanes; ++lane) {
      product = combine(product, extract_lane(x, lane));
      for (int i = 0; i < x.lanes; ++i) picks[i] = i == lane ? x.lanes : i;
      products = pick_lanes(products, splat(product, x.lanes), picks);
    }
    return products;
  }
  // In each block, the upper half takes in the last lane of the lower half.
  for (int half = 1; half < x.lanes; half *= 2) {
    for (int i = 0; i < x.lanes; ++i) picks[i] = (i & -(2 * half)) + half - 1;
    const Value combined = combine(pick_lanes(x, x, picks), x);
    for (int i = 0; i < x.lanes; ++i) picks[i] = (i & half) != 0 ? x.lanes + i : i;
    x = pick_lanes(x, combined, picks);
  }
  return combine(splat(start, x.lanes), x);
}

class LoopEmitter {
 public:
  LoopEmitter(Emitter& emitter, const Kernel& kernel, Coverage coverage)
      : emitter_(emitter),
        kernel_(kernel),
        schedule_(kernel),
        coverage_(coverage),
        values_(kernel.exprs.size()),
        run_sums_(kernel.exprs.size()),
        sums_(kernel.exprs.size()),
        numbers_(kernel.exprs.size()),
        indices_(kernel.extents.size()) {}

  void run() {
    emitter_.hide_loop_counters();
    read_arguments();
    emit_outer(kTaskLevel, 0);
    for_each_accumulator([&](const Store& store, const Pointer& cell) {
      cell.store(emitter_.constant(identity_of(*store.across_rows, cell.dtype), cell.dtype, step_.lanes));
    });
    emit_rows();
    for_each_accumulator([&](const Store& store, const Pointer& cell) { write(store, cell.load(step_.lanes)); });
    if (kernel_.streams) emitter_.fence();
  }

 private:
  // The vector that the innermost loop is at.
  struct VectorStep {
    int lanes = 1;
    Value mask{};  // null when every lane is inside the row
  };

  int axes() const { return static_cast<int>(kernel_.extents.size()); }
  int level_of_axis(int axis) const { return kFirstInnerLevel + axis - kernel_.row_axes; }
  bool is_vector(ExprId id) const { return schedule_.level[id] == schedule_.vector_level; }

  // ---- Arguments

  void read_arguments() {
    Pointer parameter = emitter_.parameter(0, int64);
    const auto next = [&] { return std::exchange(parameter, parameter + 1); };
    for (int axis = 0; axis < axes(); ++axis) extents_.push_back(next().load());
    for (size_t id = 0; id < kernel_.exprs.size(); ++id) {
      const ExprNode& node = kernel_.exprs[id];
      if (node.kind == ExprKind::kLiteral) continue;
      if (node.kind == ExprKind::kParameter) values_[id] = parameter.as(node.dtype).load();
      if (node.kind == ExprKind::kLoad) buffer(node.slot, node.dtype);
      if (node.kind == ExprKind::kRunning && node.operands.size() == 1) {
        running_ = emitter_.local(node.dtype);
        running_id_ = static_cast<ExprId>(id);
      }
      for (size_t i = 0; i < node.numbers.size(); ++i) numbers_[id].push_back(next().load());
    }
    for (const Store& store : kernel_.stores) buffer(store.buffer, uint8);

    const auto field = [&](size_t offset) { return (emitter_.parameter(2, uint8) + offset).as(int64).load(); };
    row_begin_ = field(offsetof(Box, row_begin));
    row_end_ = field(offsetof(Box, row_end));
    column_begin_ = field(offsetof(Box, column_begin));
    column_end_ = field(offsetof(Box, column_end));
    part_ = field(offsetof(Box, part));

    if (kernel_.in_bands) band_row_ = emitter_.local(int64);
    if (schedule_.scratch_arrays == 0) return;
    Value elements = emitter_.constant(1);
    for (int axis = kernel_.row_axes; axis < axes(); ++axis) elements = elements * scratch_extent(axis);
    for (int array = 0; array < schedule_.scratch_arrays; ++array) {
      scratch_.push_back(emitter_.parameter(3, uint8) + (elements + kScratchPadding) * (array * kScratchElementBytes));
    }
  }

  // The first call for each buffer must be made before any loop.
  Pointer buffer(int number, DType dtype) {
    if (number >= std::ssize(buffers_)) buffers_.resize(number + 1);
    if (buffers_[number].ref == nullptr) buffers_[number] = (emitter_.parameter(1, int64) + number).load_pointer(uint8);
    return buffers_[number].as(dtype);
  }

  Value begin_of(int axis) const { return axis == kernel_.row_axes ? column_begin_ : emitter_.constant(0); }
  Value end_of(int axis) const { return axis == kernel_.row_axes ? column_end_ : extents_[axis]; }

  // ---- Scratch memory. Its rows are padded, so that it needs no masks.

  Value scratch_extent(int axis) const {
    const Value extent = end_of(axis) - begin_of(axis);
    return axis == axes() - 1 ? (extent + (kScratchPadding - 1)) & -kScratchPadding : extent;
  }

  Pointer scratch_cell(size_t array, DType dtype) const {
    const auto line = [&] {
      Value start = emitter_.constant(0) - column_begin_;
      for (int axis = kernel_.row_axes + 1; axis < axes(); ++axis)
        start = (start + indices_[axis - 1]) * scratch_extent(axis);
      return scratch_[array].as(dtype) + start;
    };
    return emitter_.ahead_of_loop(line) + indices_.back();
  }

  Pointer saved_cell(ExprId id) const {
    const auto array = std::find(schedule_.saved.begin(), schedule_.saved.end(), id) - schedule_.saved.begin();
    return scratch_cell(array, kernel_.exprs[id].dtype);
  }

  void with_accumulators(const std::function<void(const Store&, const Pointer& cell)>& visit) const {
    size_t array = schedule_.saved.size();
    for (const Store& store : kernel_.stores) {
      if (store.across_rows) visit(store, scratch_cell(array++, kernel_.exprs[store.value].dtype));
    }
  }

  // Visits each vector of the accumulators of the stores across rows, with the stores' offsets at hand.
  void for_each_accumulator(const std::function<void(const Store&, const Pointer& cell)>& visit) {
    Sweep sweep;
    for (const Store& store : kernel_.stores) {
      if (!store.across_rows) continue;
      for (const ExprId term : kernel_.exprs[store.offset].operands) sweep.exprs.push_back(term);
      sweep.exprs.push_back(store.offset);
    }
    if (sweep.exprs.empty()) return;
    emit_inner(sweep, kernel_.row_axes, {}, [&](const Values& none) {
      with_accumulators(visit);
      return none;
    });
  }

  // ---- Loops

  // The indices of a run are found by division once, and then counted up like an odometer.
  void emit_rows() {
    const int last = kernel_.row_axes - 1;
    if (last < 1) return emit_run(emitter_.constant(0), row_begin_, row_end_);
    const Value length = extents_[last], first_run = row_begin_ / length;
    Values digits(last);
    Value rest = first_run;
    for (size_t axis = digits.size(); axis-- > 0; rest = rest / extents_[axis]) digits[axis] = rest % extents_[axis];
    emitter_.loop(first_run, (row_end_ + length - 1) / length, 1, digits, [&](const Value& run, Values at) {
      std::copy(at.begin(), at.end(), indices_.begin());
      emit_outer(kRunLevel, 0);
      for (size_t id = 0; id < kernel_.exprs.size(); ++id) {
        if (kernel_.exprs[id].kind == ExprKind::kAffine && schedule_.level[id] > kRunLevel)
          run_sums_[id] = add_terms(static_cast<ExprId>(id), numbers_[id].back(), kTaskLevel, kRowLevel);
      }
      const Value start = run * length;
      emit_run(start, greater(row_begin_ - start, 0), lesser(row_end_ - start, length));
      Value carry = emitter_.constant(true, bool_);
      for (size_t axis = at.size(); axis-- > 0;) {
        const Value next = at[axis] + convert(carry, int64);
        carry = next == extents_[axis];
        at[axis] = select(carry, 0, next);
      }
      return at;
    });
    run_sums_.assign(run_sums_.size(), Value());
  }

  void emit_run(const Value& first_row, const Value& begin, const Value& end) {
    emitter_.loop(begin, end, 1, [&](const Value& position) {
      if (kernel_.row_axes > 0) indices_[kernel_.row_axes - 1] = position;
      if (kernel_.in_bands) advance_bands(first_row + position);
      emit_row();
    });
  }

  // Bands start at multiples of their height along the last row axis, and at the task's first row.
  void advance_bands(const Value& row) {
    const Value position = indices_[kernel_.row_axes - 1], skipped = position & (kBandRows - 1);
    const Value starts = (skipped == 0) | (row == row_begin_);
    row_in_band_ = select(starts, 0, band_row_.load() + 1);
    band_row_.store(row_in_band_);
    emitter_.when(starts, [&] {
      const Value rows = lesser(lesser(kBandRows - skipped, extents_[kernel_.row_axes - 1] - position), row_end_ - row);
      for (const auto& [id, array] : schedule_.kept) {
        const ExprNode& load = kernel_.exprs[id];
        const ExprNode& sum = kernel_.exprs[load.operands[0]];
        const Values& numbers = numbers_[load.operands[0]];
        Value first = numbers.back(), stride;
        for (size_t i = 0; i < sum.operands.size(); ++i) {
          const int axis = kernel_.exprs[sum.operands[i]].slot;
          first = first + numbers[i] * (axis < kernel_.row_axes ? indices_[axis] : column_begin_);
          if (axis == kernel_.row_axes) stride = numbers[i];
        }
        emit_band_copy(buffer(load.slot, load.dtype) + first, stride, rows, column_end_ - column_begin_,
                       scratch_[array].as(load.dtype), band_pitch());
      }
    });
  }

  // A little more than a row, so that the rows of a band fall in different cache sets.
  Value band_pitch() const { return scratch_extent(kernel_.row_axes) + kScratchPadding / 4; }

  std::optional<Pointer> kept_cell(ExprId id) const {
    for (const auto& [kept, array] : schedule_.kept) {
      if (kept == id) return scratch_cell(array, kernel_.exprs[id].dtype);
    }
    return std::nullopt;
  }

  void emit_row() {
    if (running_id_ != kNoExpr) running_.store(neutral(running_id_, 1));
    emit_outer(kRowLevel, 0);
    for (size_t number = 0; number < schedule_.sweeps.size(); ++number) {
      emit_sweep(schedule_.sweeps[number], number + 1 == schedule_.sweeps.size());
      emit_outer(kRowLevel, static_cast<int>(number) + 1);
    }
    for (const Store& store : kernel_.stores) {
      if (schedule_.level[store.offset] < kFirstInnerLevel) write(store, values_[store.value]);
    }
  }

  void emit_sweep(const Sweep& sweep, bool is_last) {
    Values totals;
    for (const ExprId id : sweep.reductions) totals.push_back(identity(id, emitter_.target().lanes()));
    totals = emit_inner(sweep, kernel_.row_axes, totals, [&](Values partial) {
      for (const ExprId id : sweep.saved) saved_cell(id).store(values_[id]);
      for (size_t i = 0; i < partial.size(); ++i) {
        const ExprNode& node = kernel_.exprs[sweep.reductions[i]];
        Value term = operand(node.operands[0], step_.lanes);
        if (!step_.mask.is_null()) term = select(step_.mask, term, identity(sweep.reductions[i], step_.lanes));
        partial[i] = emit_scalar_op(node.op, {term, partial[i]}, node.dtype);
      }
      for (const Stream& stream : sweep.prefetched) {
        if (step_.mask.is_null()) prefetch(stream);
      }
      if (is_last) emit_stores();
      return partial;
    });
    for (size_t i = 0; i < totals.size(); ++i) {
      values_[sweep.reductions[i]] = fold_lanes(kernel_.exprs[sweep.reductions[i]].op, totals[i], 1);
    }
  }

  // With several sweeps, the same place in the next row; with one, a little further along. But what lies further along
  // than a block is another thread's, so there it is two rows down. Buffer 0, the block itself, is in cache.
  void prefetch(const Stream& stream) {
    constexpr int kBytesAhead = 2048;
    const auto bytes = static_cast<int>(itemsize(stream.dtype));
    if (coverage_ == Coverage::kBlocks && stream.buffer == 0) return;
    const int rows_ahead = coverage_ == Coverage::kBlocks ? 2 : schedule_.sweeps.size() > 1 ? 1 : 0;
    const bool by_rows = rows_ahead > 0;
    const ExprNode& sum = kernel_.exprs[stream.offset];
    const auto moved = [&](Pointer at, bool along_last_axis) {
      for (size_t i = 0; i < sum.operands.size(); ++i) {
        const int axis = kernel_.exprs[sum.operands[i]].slot;
        if ((axis == axes() - 1) == along_last_axis) at = at + scaled(stream.offset, i, indices_[axis]);
      }
      return at;
    };
    const Pointer line = emitter_.ahead_of_loop([&] {
      Value ahead = emitter_.constant(by_rows ? rows_ahead : kBytesAhead / bytes);
      for (int axis = kernel_.row_axes; by_rows && axis < axes(); ++axis) ahead = ahead * extents_[axis];
      return moved(buffer(stream.buffer, stream.dtype) + ahead + numbers_[stream.offset].back(), false);
    });
    const Pointer at = moved(line, true);
    for (int byte = 0; byte < step_.lanes * bytes; byte += kLineBytes) (at + byte / bytes).prefetch();
  }

  void emit_stores() {
    for (const Store& store : kernel_.stores) {
      if (!store.across_rows && schedule_.level[store.offset] >= kFirstInnerLevel)
        write(store, operand(store.value, step_.lanes));
    }
    with_accumulators([&](const Store& store, const Pointer& cell) {
      cell.store(
          emit_scalar_op(*store.across_rows, {operand(store.value, step_.lanes), cell.load(step_.lanes)}, cell.dtype));
    });
  }

  Value identity(ExprId reduction, int lanes) const {
    const ExprNode& node = kernel_.exprs[reduction];
    return emitter_.constant(identity_of(node.op, node.dtype), node.dtype, lanes);
  }

  // The inner loops from `axis` on. `totals` has a vector for each of the sweep's reductions.
  Values emit_inner(const Sweep& sweep, int axis, Values totals, const std::function<Values(Values)>& body) {
    for (const ExprId id : sweep.exprs) {
      if (kernel_.exprs[id].kind == ExprKind::kAffine && is_vector(id) && axis == axes() - 1)
        sums_[id] = scalar_terms(id);
    }
    if (axis < axes() - 1) {
      return emitter_.loop(begin_of(axis), end_of(axis), 1, totals, [&](const Value& i, const Values& carried) {
        indices_[axis] = i;
        emit_level(sweep, level_of_axis(axis));
        return emit_inner(sweep, axis + 1, carried, body);
      });
    }
    const auto run_vectors = [&](const Value& from, const Value& to, int lanes, bool masked, const Values& start) {
      return emitter_.loop(from, to, lanes, start, [&](const Value& i, const Values& carried) {
        indices_[axis] = i;
        step_ = {lanes, masked ? emitter_.lane_numbers(int32, lanes) < convert(to - i, int32) : Value()};
        for (const ExprId id : sweep.restored) values_[id] = saved_cell(id).load(lanes);
        emit_level(sweep, schedule_.vector_level);
        Values next = body(carried);
        step_ = {};
        return next;
      });
    };
    const int lanes = emitter_.target().lanes(), wide = sweep.registers * lanes;
    const Value begin = begin_of(axis), end = end_of(axis), whole_end = begin + ((end - begin) & -wide);
    for (size_t i = 0; wide > lanes && i < totals.size(); ++i) {
      std::vector<int> picks(wide);
      std::iota(picks.begin(), picks.end(), 0);
      totals[i] = pick_lanes(totals[i], identity(sweep.reductions[i], lanes), picks);
    }
    totals = run_vectors(begin, whole_end, wide, false, totals);
    for (size_t i = 0; i < totals.size(); ++i)
      totals[i] = fold_lanes(kernel_.exprs[sweep.reductions[i]].op, totals[i], lanes);
    return run_vectors(whole_end, end, lanes, true, totals);
  }

  // ---- Expressions

  void emit_outer(int level, int finished_sweeps) {
    for (size_t id = 0; id < kernel_.exprs.size(); ++id) {
      if (schedule_.level[id] == level && schedule_.wait[id] == finished_sweeps) emit(static_cast<ExprId>(id));
    }
  }

  void emit_level(const Sweep& sweep, int level) {
    for (const ExprId id : sweep.exprs) {
      if (schedule_.level[id] == level) emit(id);
    }
  }

  Value operand(ExprId id, int lanes) const { return splat(values_[id], lanes); }

  void emit(ExprId id) {
    const ExprNode& node = kernel_.exprs[id];
    const int lanes = is_vector(id) ? step_.lanes : 1;
    Value& value = values_[id];
    switch (node.kind) {
      case ExprKind::kAxis:
        value = lanes == 1 ? indices_[node.slot] : indices_[node.slot] + emitter_.lane_numbers(int64, lanes);
        break;
      case ExprKind::kPart: value = part_; break;
      case ExprKind::kLiteral: value = emitter_.constant_from_bits(node.numbers.data(), node.dtype); break;
      case ExprKind::kAffine: value = lanes == 1 ? scalar_terms(id) : vector_terms(id); break;
      case ExprKind::kQuotient: value = values_[node.operands[0]] / numbers_[id][0]; break;
      case ExprKind::kLoad: {
        const std::optional<Pointer> band = kept_cell(id);
        value = band ? (*band + row_in_band_ * band_pitch()).load(lanes) : read(node, lanes);
        break;
      }
      case ExprKind::kRunning: value = continue_running(id, lanes); break;
      case ExprKind::kScalar: value = compute(node, lanes); break;
      case ExprKind::kParameter:
      case ExprKind::kRowReduce: break;  // set when the arguments are read, and when its sweep ends
    }
  }

  // Adding 0 would change a -0.
  Value neutral(ExprId id, int lanes) const {
    return kernel_.exprs[id].op == ScalarOp::kAdd ? -identity(id, lanes) : identity(id, lanes);
  }

  Value continue_running(ExprId id, int lanes) const {
    const ExprNode& node = kernel_.exprs[id];
    const Value x = operand(node.operands[0], lanes);
    if (const std::optional<Pointer> above = kept_cell(id)) {
      const Value combined = emit_scalar_op(node.op, {above->load(lanes), x}, node.dtype);
      const Value result = select(values_[node.operands[1]], x, combined);
      above->store(result);
      return result;
    }
    const Value inside = step_.mask.is_null() ? x : select(step_.mask, x, neutral(id, lanes));
    const Value result = running_lanes(node.op, running_.load(), inside);
    running_.store(extract_lane(result, lanes - 1));
    return result;
  }

  Value compute(const ExprNode& node, int lanes) const {
    // An iota is narrowed before it is spread over the lanes, which spares 64-bit vectors.
    if (node.op == ScalarOp::kConvert && is_integer(node.dtype) && is_contiguous(node.operands[0])) {
      return convert(first_lane(node.operands[0]), node.dtype) + emitter_.lane_numbers(node.dtype, lanes);
    }
    SmallVector<Value, 3> operands;
    for (const ExprId id : node.operands) operands.push_back(operand(id, lanes));
    return emit_scalar_op(node.op, operands, node.dtype);
  }

  Value scaled(ExprId sum, size_t term, const Value& x) const {
    return kernel_.exprs[sum].numbers[term] == 1 ? x : x * numbers_[sum][term];
  }

  // Adds the terms of a sum whose levels are from `begin` up to `end`.
  Value add_terms(ExprId id, Value total, int begin, int end) const {
    const ExprNode& node = kernel_.exprs[id];
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const int level = schedule_.level[node.operands[i]];
      if (level >= begin && level < end) total = total + scaled(id, i, values_[node.operands[i]]);
    }
    return total;
  }

  // The part of a sum that is the same in every lane.
  Value scalar_terms(ExprId id) const {
    return run_sums_[id].is_null() ? add_terms(id, numbers_[id].back(), kTaskLevel, schedule_.vector_level)
                                   : add_terms(id, run_sums_[id], kRowLevel, schedule_.vector_level);
  }

  Value vector_terms(ExprId id) const {
    const ExprNode& node = kernel_.exprs[id];
    Value total = sums_[id];
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const ExprId term = node.operands[i];
      if (!is_vector(term)) continue;
      // The steps between lanes don't change along the axis, so their product can leave the loop.
      total = kernel_.exprs[term].kind == ExprKind::kAxis
                  ? total + scaled(id, i, indices_.back()) + scaled(id, i, emitter_.lane_numbers(int64, step_.lanes))
                  : total + scaled(id, i, values_[term]);
    }
    return total;
  }

  // Whether an offset changes by `step`, which is 1 or -1, from each lane to the next.
  bool is_contiguous(ExprId id, int step = 1) const {
    const ExprNode& node = kernel_.exprs[id];
    if (node.kind != ExprKind::kAffine || !is_vector(id)) return false;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const ExprId term = node.operands[i];
      if (is_vector(term) && (kernel_.exprs[term].kind != ExprKind::kAxis || node.numbers[i] != step)) return false;
    }
    return true;
  }

  Value first_lane(ExprId contiguous) const { return sums_[contiguous] + indices_.back(); }

  Pointer first_address(const Pointer& base, ExprId contiguous) const {
    return emitter_.ahead_of_loop([&] { return base + sums_[contiguous]; }) + indices_.back();
  }

  Value last_lane(ExprId falling) const { return sums_[falling] - indices_.back() - (step_.lanes - 1); }

  // The lanes that are inside the row and pass the guard. Null if that is all of them.
  Value active_lanes(ExprId guard, int lanes) const {
    const Value inside = lanes == 1 ? Value() : step_.mask;
    if (guard == kNoExpr) return inside;
    return inside.is_null() ? values_[guard] : inside & values_[guard];
  }

  Value read(const ExprNode& node, int lanes) {
    const ExprId offset = node.operands[0];
    const Pointer base = buffer(node.slot, node.dtype);
    const Value mask = active_lanes(node.operands.size() > 1 ? node.operands[1] : kNoExpr, lanes);
    if (is_contiguous(offset)) return first_address(base, offset).load(lanes, mask);
    if (is_contiguous(offset, -1)) return reversed((base + last_lane(offset)).load(lanes, reversed(mask)));
    if (is_vector(offset)) return (base + values_[offset]).gather(lanes, mask);
    return splat((base + values_[offset]).load(1, mask.is_null() ? mask : any_lane(mask)), lanes);
  }

  void write(const Store& store, const Value& value) {
    const Pointer base = buffer(store.buffer, value.dtype);
    const Value mask = active_lanes(store.guard, value.lanes);
    if (kernel_.streams && mask.is_null() && !store.across_rows && is_contiguous(store.offset))
      return (base + first_lane(store.offset)).stream(value);
    if (is_contiguous(store.offset, -1)) return (base + last_lane(store.offset)).store(reversed(value), reversed(mask));
    if (is_vector(store.offset) && !is_contiguous(store.offset))
      return (base + values_[store.offset]).scatter(value, mask);
    (is_vector(store.offset) ? first_address(base, store.offset) : base + values_[store.offset]).store(value, mask);
  }

  Emitter& emitter_;
  const Kernel& kernel_;
  const Schedule schedule_;
  const Coverage coverage_;
  Values values_;                // of each expression, where the code now is
  Values run_sums_;              // of each sum, inside a run: the terms that are the same all through it
  Values sums_;                  // of each sum in the innermost loop: its scalar_terms
  std::vector<Values> numbers_;  // of each expression: its parameters
  Values indices_;               // along each axis; along the last, that of lane 0
  Values extents_;
  std::vector<Pointer> buffers_, scratch_;
  Value row_begin_, row_end_, column_begin_, column_end_, part_;
  VectorStep step_;
  ExprId running_id_ = kNoExpr;  // what runs along the row
  Pointer running_;              // holds its last value
  Value row_in_band_;
  Pointer band_row_;  // holds that from one row to the next
};

}  // namespace

void emit_loops(Emitter& emitter, const Kernel& kernel, Coverage coverage) {
  LoopEmitter(emitter, kernel, coverage).run();
}

}  // namespace lisse::cpu
