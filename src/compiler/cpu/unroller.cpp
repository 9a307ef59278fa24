#include "compiler/cpu/unroller.h"

#include <algorithm>
#include <numeric>

#include "base/axes.h"
#include "base/extents.h"
#include "base/integers.h"
#include "loops/builder.h"
#include "primitives/dot.h"
#include "primitives/reduce.h"
#include "runtime/allocator.h"

namespace lisse::cpu {
namespace {

using Offsets = std::vector<int64_t>;

constexpr int64_t kMostMultiplications = 4 * kMostUnrolledElements;

Offsets counting(int64_t count) {
  if (count > kMostUnrolledElements) throw CannotUnroll();
  Offsets offsets(count);
  std::iota(offsets.begin(), offsets.end(), 0);
  return offsets;
}

// The row-major offsets of the elements along these axes of an array.
Offsets offsets_along(const Ints& extents, const Axes& axes) {
  Offsets offsets{0};
  for (const int64_t axis : axes) {
    const int64_t stride = product_of({extents.begin() + axis + 1, extents.end()});
    Offsets finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < extents[axis]; ++i) finer.push_back(offset + i * stride);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

std::vector<ArrayType> types_of(const Helds& arrays) {
  std::vector<ArrayType> types;
  types.reserve(arrays.size());
  for (const Held& array : arrays) types.push_back(array.type);
  return types;
}

// Operand i is buffer i.
std::vector<Operand> operands_of(LoopBuilder& loops, Types types) {
  std::vector<Operand> operands;
  for (const ArrayType& type : types) {
    operands.emplace_back(type, [&loops, &type, buffer = static_cast<int>(operands.size())](const Index& at) {
      return loops.load(buffer, type.dtype, loops.linearize(at, static_sizes(type.shape)));
    });
  }
  return operands;
}

// Evaluates expressions at a few consecutive positions of their only axis.
class Evaluator {
 public:
  Evaluator(Emitter& emitter, Unroller& unroller, const LoopBuilder& loops, Helds& buffers, int64_t first,
            int64_t count)
      : emitter_(emitter),
        unroller_(unroller),
        nodes_(loops.nodes()),
        buffers_(buffers),
        first_(first),
        count_(count),
        values_(nodes_.size()) {}

  const Lanes& value(ExprId id) {
    if (values_[id].empty()) values_[id] = compute(id);
    return values_[id];
  }

  void write(const Held& array, ExprId offset, ExprId element, ExprId guard) {
    const Sum at = sum(offset);
    const Lanes &lanes = value(element), allowed = guard == kNoExpr ? repeated(true, bool_) : value(guard);
    const auto write_lanes = [&](int first, size_t count) {
      const auto move = [&] {
        const Pointer base = array.address() + (at.base.is_null() ? Term(0) : Term(extract_lane(at.base, first)));
        store_lanes(base, Span(at.steps).from(first).first(count), Span(lanes).from(first).first(count));
      };
      const std::optional<int64_t> truth = known_value(allowed[first]);
      if (!truth) emitter_.when(as_vector({allowed[first]}), move);
      if (truth == 1) move();
    };
    if (at.base.lanes == 1 && is_uniform(allowed)) return write_lanes(0, count_);
    for (int lane = 0; lane < count_; ++lane) write_lanes(lane, 1);
  }

 private:
  // An index in each lane: what is known, plus what isn't, which is null, one element or a vector.
  struct Sum {
    Offsets steps;
    Value base{};
  };

  Lanes repeated(const Scalar& number, DType dtype) const { return Lanes(count_, {emitter_.constant(number, dtype)}); }

  Lanes constants(const Offsets& numbers) const {
    Lanes lanes;
    for (const int64_t number : numbers) lanes.push_back({emitter_.constant(number)});
    return lanes;
  }

  static std::optional<Offsets> known_values(const Lanes& lanes) {
    Offsets numbers;
    for (const Lane& lane : lanes) {
      const std::optional<int64_t> number = known_value(lane);
      if (!number) return std::nullopt;
      numbers.push_back(*number);
    }
    return numbers;
  }

  Sum sum(ExprId id) {
    const ExprNode& node = nodes_[id];
    Sum total{Offsets(count_, node.numbers.back())};
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Lanes& term = value(node.operands[i]);
      if (const std::optional<Offsets> numbers = known_values(term)) {
        for (int64_t lane = 0; lane < count_; ++lane) {  // wraps, as it would at run time
          const uint64_t step = static_cast<uint64_t>((*numbers)[lane]) * static_cast<uint64_t>(node.numbers[i]);
          total.steps[lane] = static_cast<int64_t>(static_cast<uint64_t>(total.steps[lane]) + step);
        }
        continue;
      }
      const Value scaled = as_vector(Span(term).first(is_uniform(term) ? 1 : count_)) * node.numbers[i];
      total.base = total.base.is_null() ? scaled : total.base + scaled;
    }
    return total;
  }

  Lanes compute(ExprId id) {
    const ExprNode& node = nodes_[id];
    switch (node.kind) {
      case ExprKind::kAxis: {
        Offsets positions(count_);
        std::iota(positions.begin(), positions.end(), first_);
        return constants(positions);
      }
      case ExprKind::kLiteral:
      case ExprKind::kParameter: return Lanes(count_, {emitter_.constant_from_bits(node.numbers.data(), node.dtype)});
      case ExprKind::kAffine: {
        const Sum total = sum(id);
        const Lanes steps = constants(total.steps);
        if (total.base.is_null()) return steps;
        const Lanes base = total.base.lanes == 1 ? Lanes(count_, {total.base}) : lanes_of({total.base});
        return apply_to_lanes(ScalarOp::kAdd, {base, steps}, int64);
      }
      case ExprKind::kQuotient: return lanes_of({as_vector(value(node.operands[0])) / node.numbers[0]});
      case ExprKind::kLoad: return read(node);
      case ExprKind::kScalar: return apply(node);
      default: throw CannotUnroll();
    }
  }

  Lanes apply(const ExprNode& node) {
    if (const auto truths = node.op == ScalarOp::kSelect ? known_values(value(node.operands[0])) : std::nullopt) {
      Lanes chosen;
      for (const int64_t truth : *truths) chosen.push_back(value(node.operands[truth != 0 ? 1 : 2])[chosen.size()]);
      return chosen;
    }
    std::vector<Span<Lane>> operands;
    for (const ExprId operand : node.operands) operands.emplace_back(value(operand));
    return apply_to_lanes(node.op, operands, node.dtype);
  }

  Lanes read(const ExprNode& node) {
    Held& array = buffers_[node.slot];
    const Sum at = sum(node.operands[0]);
    const auto allowed = node.operands.size() > 1 ? known_values(value(node.operands[1])) : Offsets(count_, 1);
    if (!allowed || (node.operands.size() > 1 && !at.base.is_null())) throw CannotUnroll();
    Offsets wanted;
    for (int64_t lane = 0; lane < count_; ++lane) {
      if ((*allowed)[lane] != 0) wanted.push_back(at.steps[lane]);
    }

    Lanes found;
    if (!at.base.is_null()) {
      array = unroller_.in_memory(std::move(array));
      if (at.base.lanes == 1) return load_lanes(array.address() + at.base, wanted);
      return lanes_of({(array.address() + (at.base + as_vector(constants(wanted)))).gather(at.base.lanes)});
    }
    if (!array.lanes.empty()) {
      for (const int64_t offset : wanted) found.push_back(array.lanes.at(offset));
    } else if (!wanted.empty()) {
      found = load_lanes(array.address(), wanted);
    }
    const Lane zero{emitter_.constant(0, node.dtype)};
    for (int64_t lane = 0; lane < count_; ++lane) {
      if ((*allowed)[lane] == 0) found.insert(found.begin() + lane, zero);
    }
    return found;
  }

  Emitter& emitter_;
  Unroller& unroller_;
  const std::vector<ExprNode>& nodes_;
  Helds& buffers_;
  int64_t first_, count_;
  std::vector<Lanes> values_;
};

// Sums start from +0, as they do in kernels, so that a sum of negative zeros is the same in both.
Lanes summed(Lanes terms, int64_t length, int64_t inner) {
  const Value& any = terms[0].vector;
  const Lane zero{any.emitter->constant(0, any.dtype)};
  const Lanes sums = reduce_lanes(ScalarOp::kAdd, std::move(terms), length, inner);
  return apply_to_lanes(ScalarOp::kAdd, {sums, Lanes(sums.size(), zero)}, zero.vector.dtype);
}

Lanes reduced(const Reduce& reduce, const Held& x) {
  const Ints extents = static_sizes(x.type.shape);
  const int64_t length = product_of(pick(extents, reduce.axes()));
  const int64_t inner = product_of({extents.begin() + reduce.axes().back() + 1, extents.end()});
  return reduce.op() == ScalarOp::kAdd ? summed(lanes_of(x), length, inner)
                                       : reduce_lanes(reduce.op(), lanes_of(x), length, inner);
}

// All the products, in an order that keeps the operands' vectors whole, and then their sums.
Lanes multiplied(const DotGeneral& dot, const Held& lhs, const Held& rhs, DType dtype) {
  if (lhs.type.dtype != dtype || is_half(dtype)) throw CannotUnroll();
  const Lanes left = lanes_of(lhs), right = lanes_of(rhs);
  const DotGeneral::Side l = dot.side(0, lhs.type.ndim()), r = dot.side(1, rhs.type.ndim());
  const Ints left_extents = static_sizes(lhs.type.shape), right_extents = static_sizes(rhs.type.shape);
  const Offsets left_batch = offsets_along(left_extents, l.batch), right_batch = offsets_along(right_extents, r.batch),
                left_depth = offsets_along(left_extents, l.contracting),
                right_depth = offsets_along(right_extents, r.contracting), rows = offsets_along(left_extents, l.free),
                columns = offsets_along(right_extents, r.free);
  const size_t depth = left_depth.size(), area = rows.size() * columns.size();
  if (left.size() * columns.size() > kMostMultiplications) throw CannotUnroll();
  const Offsets& lead = columns.size() > 1 ? right_depth : left_depth;
  const bool is_depth_inner = depth > 1 && lead[1] == 1;

  Lanes x(left.size() * columns.size()), y(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    const size_t batch = i / (depth * area), k = is_depth_inner ? i % depth : i / area % depth;
    const size_t cell = is_depth_inner ? i / depth % area : i % area;
    x[i] = left[left_batch[batch] + rows[cell / columns.size()] + left_depth[k]];
    y[i] = right[right_batch[batch] + columns[cell % columns.size()] + right_depth[k]];
  }
  return summed(apply_to_lanes(ScalarOp::kMul, {x, y}, dtype), static_cast<int64_t>(depth),
                is_depth_inner ? 1 : static_cast<int64_t>(area));
}

// LLVM follows sums of a loop's counter, and takes seconds over those of one hash that feeds another.
Helds hidden_from_analysis(Emitter& emitter, Helds arrays) {
  for (Held& array : arrays) {
    for (Lane& lane : array.lanes) {
      if (lane.vector.lanes == 1) lane.vector.ref = LLVMBuildFreeze(emitter.builder(), lane.vector.ref, "");
    }
  }
  return arrays;
}

}  // namespace

Held held_at(const ArrayType& type, const Memory& memory) { return {type, {}, std::make_shared<Memory>(memory)}; }

Lanes lanes_of(const Held& array) {
  return std::ssize(array.lanes) == array.size() ? array.lanes : load_lanes(array.address(), counting(array.size()));
}

void store(const Held& home, Span<Lane> lanes) { store_lanes(home.address(), counting(home.size()), lanes); }

Held Unroller::new_array(const ArrayType& type) {
  constexpr int64_t kMostScratch = int64_t{1} << 48;
  if (type.nbytes() > kMostScratch - scratch_bytes_) throw CannotUnroll();
  const int64_t room = round_up(type.nbytes(), kAlignment);
  return held_at(type, {scratch_, std::exchange(scratch_bytes_, scratch_bytes_ + room), true});
}

Held Unroller::in_memory(Held array) {
  if (array.memory != nullptr) return array;
  array.memory = new_array(array.type).memory;
  store(array, array.lanes);
  return array;
}

Held Unroller::owned(Held array) {
  if (array.can_overwrite()) return {array.type, {}, std::move(array.memory)};
  Held copy = new_array(array.type);
  store(copy, lanes_of(array));
  return copy;
}

Helds Unroller::compute(const Primitive& op, Helds in, Types results) {
  const ArrayType& type = results[0];
  if (in.size() == 1 && in[0].type.dtype == type.dtype && op.keeps_layout({in[0].type})) {
    in[0].type = type;
    return in;
  }
  if (op.name() == "threefry2x32") return hidden_from_analysis(emitter_, pointwise(op, in, results));
  if (op.lowering() == Lowering::kView || op.lowering() == Lowering::kPointwise) return pointwise(op, in, results);
  if (op.lowering() == Lowering::kUpdate) return {update(op, in)};
  note_work(in[0].size());
  if (const auto* reduce = op.as<Reduce>()) return {{type, reduced(*reduce, in[0])}};
  if (const auto* dot = op.as<DotGeneral>()) return {{type, multiplied(*dot, in[0], in[1], type.dtype)}};
  throw CannotUnroll();
}

Helds Unroller::pointwise(const Primitive& op, Helds& in, Types results) {
  const Ints extents = static_sizes(results[0].shape);
  const int64_t size = product_of(extents), step = emitter_.target().lanes();
  if (size > kMostUnrolledElements) throw CannotUnroll();
  LoopBuilder loops;
  const std::vector<ArrayType> types = types_of(in);
  const std::vector<Operand> operands = operands_of(loops, types);
  const Index at = loops.delinearize(loops.axis(0, size), extents);
  Helds out;
  Index elements;
  for (const ArrayType& type : results) {
    elements.push_back(op.lower(loops, operands, at, static_cast<int>(out.size())));
    out.push_back({type});
  }
  for (int64_t first = 0; first < size; first += step) {
    note_work(step);
    Evaluator evaluator(emitter_, *this, loops, in, first, std::min(step, size - first));
    for (size_t i = 0; i < out.size(); ++i) {
      const Lanes& lanes = evaluator.value(elements[i].id);
      out[i].lanes.insert(out[i].lanes.end(), lanes.begin(), lanes.end());
    }
  }
  return out;
}

Held Unroller::update(const Primitive& op, Helds& in) {
  const std::vector<ArrayType> types = types_of(in);
  const UpdateDomain domain = op.update_domain(types);
  const int64_t size = product_of(domain.extents);
  if (size == 0) return std::move(in[0]);
  if (size > kMostUnrolledElements) throw CannotUnroll();
  in[0] = owned(std::move(in[0]));
  LoopBuilder loops;
  const Update write =
      op.lower_update(loops, operands_of(loops, types), loops.delinearize(loops.axis(0, size), domain.extents));
  const Expr offset = loops.linearize(write.destination, static_sizes(types[0].shape));
  // Only the elements of one ordered step may share a vector.
  const int64_t row = product_of({domain.extents.begin() + domain.ordered_axes, domain.extents.end()});
  for (int64_t first = 0, count = 0; first < size; first += count) {
    count = std::min<int64_t>(emitter_.target().lanes(), row - first % row);
    note_work(emitter_.target().lanes());
    Evaluator(emitter_, *this, loops, in, first, count).write(in[0], offset.id, write.value.id, write.guard.id);
  }
  return std::move(in[0]);
}

void Unroller::check_length() const {
  if (emitter_.instruction_count() > most_instructions_) throw CannotUnroll();
}

void Unroller::note_work(int64_t elements) {
  constexpr int64_t kWorkBetweenChecks = 256;
  if ((unchecked_work_ += elements) < kWorkBetweenChecks) return;
  unchecked_work_ = 0;
  check_length();
}

}  // namespace lisse::cpu
