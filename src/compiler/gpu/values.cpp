#include "compiler/gpu/values.h"

#include <algorithm>
#include <cmath>

#include "compiler/gpu/scalar_ops.h"

namespace lisse::gpu {
namespace {

// Leaves room for the threads past the end of the last block.
constexpr double kMostNarrow = (1U << 31) - (1U << 20);

struct Bounds {
  double low = -INFINITY, high = INFINITY;
};

bool is_index(const ExprNode& node) {
  return node.kind == ExprKind::kAxis || node.kind == ExprKind::kPart || node.kind == ExprKind::kAffine ||
         node.kind == ExprKind::kQuotient;
}

// Enough to see through the clamping of a computed index.
Bounds scalar_bounds(const ExprNode& node, const std::vector<Bounds>& known) {
  const Bounds x = known[node.operands[0]], y = known[node.operands.back()];
  if (node.op == ScalarOp::kMax) return {std::max(x.low, y.low), std::max(x.high, y.high)};
  if (node.op == ScalarOp::kMin) return {std::min(x.low, y.low), std::min(x.high, y.high)};
  return {};
}

}  // namespace

bool needs_wide_indices(const Kernel& kernel, int64_t parts) {
  if (static_cast<double>(kernel.rows()) * static_cast<double>(kernel.row_length()) > kMostNarrow) return true;
  std::vector<Bounds> bounds(kernel.exprs.size());
  for (size_t id = 0; id < bounds.size(); ++id) {
    const ExprNode& node = kernel.exprs[id];
    const auto number = [&](size_t i) { return static_cast<double>(node.numbers[i]); };
    if (node.kind == ExprKind::kAxis) bounds[id] = {0, static_cast<double>(kernel.extents[node.slot] - 1)};
    if (node.kind == ExprKind::kPart) bounds[id] = {0, static_cast<double>(parts - 1)};
    if (node.kind == ExprKind::kScalar && node.dtype == int64) bounds[id] = scalar_bounds(node, bounds);
    // A dividend is negative only where the quotient goes unused, so its sums need only be harmless there.
    if (node.kind == ExprKind::kQuotient) bounds[id] = {0, std::max(bounds[node.operands[0]].high, 0.0) / number(0)};
    if (node.kind != ExprKind::kAffine) continue;
    Bounds& sum = bounds[id] = {number(node.operands.size()), number(node.operands.size())};
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Bounds term = bounds[node.operands[i]];
      sum.low += number(i) * (number(i) > 0 ? term.low : term.high);
      sum.high += number(i) * (number(i) > 0 ? term.high : term.low);
    }
    if (!(sum.low >= -kMostNarrow && sum.high <= kMostNarrow)) return true;
  }
  return false;
}

std::vector<bool> varying_from(const Kernel& kernel, int first_axis) {
  std::vector<bool> varies(kernel.exprs.size());
  for (size_t id = 0; id < varies.size(); ++id) {
    const ExprNode& node = kernel.exprs[id];
    if (node.kind == ExprKind::kRowReduce) continue;
    varies[id] = node.kind == ExprKind::kAxis && node.slot >= first_axis;
    for (const ExprId operand : node.operands) varies[id] = varies[id] || varies[operand];
  }
  return varies;
}

Values::Values(Source& source, const Kernel& kernel, int first_array)
    : source_(&source),
      kernel_(&kernel),
      first_array_(first_array),
      axes_(kernel.extents.size()),
      names_(kernel.exprs.size()),
      passed_(std::make_shared<decltype(passed_)::element_type>()) {}

void Values::place(int begin, int end, const std::string& offset) {
  if (begin == end) return;
  std::string rest = offset;
  for (int axis = end - 1; axis > begin; --axis) {
    const auto [quotient, remainder] = source_->split(rest, kernel_->extents[axis]);
    axes_[axis] = remainder;
    rest = quotient;
  }
  axes_[begin] = rest;
}

void Values::advance(const std::string& steps) {
  axes_.back() = source_->index(axes_.back() + " + " + steps, "i");
  const std::vector<bool> varies = varying_from(*kernel_, axes() - 1);
  for (size_t id = 0; id < names_.size(); ++id) {
    if (varies[id]) names_[id].clear();
  }
}

void Values::set_loads(int buffer, const std::string& name) {
  for (size_t id = 0; id < names_.size(); ++id) {
    if (kernel_->exprs[id].kind == ExprKind::kLoad && kernel_->exprs[id].slot == buffer) names_[id] = name;
  }
}

// The depth is bounded by the size of a fusion group.
std::string Values::get(ExprId id) {
  if (!has(id)) names_[id] = declare(id);
  return names_[id];
}

std::string Values::declare(ExprId id) {
  const ExprNode& node = kernel_->exprs[id];
  const std::string type = type_of(node.dtype);
  switch (node.kind) {
    case ExprKind::kAxis: return axes_[node.slot];
    case ExprKind::kPart: return part_;
    case ExprKind::kLiteral: return literal_text(node.dtype, node.numbers.data());
    case ExprKind::kParameter:
      return passed(id, 0, [&] {
        std::vector<std::string> bits;
        for (const int64_t word : node.numbers)
          bits.push_back(itemsize(node.dtype) <= 4 ? source_->word(static_cast<uint32_t>(word))
                                                   : source_->long_word(word));
        return element_of_bits(node.dtype, bits);
      });
    case ExprKind::kAffine: return sum_text(id);
    case ExprKind::kQuotient: return source_->index(source_->divide(get(node.operands[0]), node.numbers[0]), "q");
    case ExprKind::kLoad: {
      const std::string memory = element(node.slot, type, node.operands[0]);
      if (node.operands.size() == 1) return source_->let(type, memory);
      return source_->let(
          type, fmt::format("{} ? {} : {}", get(node.operands[1]), memory, literal_text(node.dtype, Scalar(0))));
    }
    case ExprKind::kScalar: return source_->let(type, scalar_text(node));
    default: throw InternalError("a GPU schedule left a reduction without a value");
  }
}

// Unsigned, since arithmetic on a position that is masked out may overflow.
std::string Values::sum_text(ExprId id) {
  const ExprNode& node = kernel_->exprs[id];
  const char* wrapping = source_->is_wide() ? "(u64)" : "(u32)";
  const auto number = [&](size_t i) {
    return passed(id, i, [&] {
      return source_->is_wide() ? source_->long_word(node.numbers[i])
                                : source_->word(static_cast<uint32_t>(node.numbers[i]));
    });
  };
  const bool has_constant = node.numbers.back() != 0;
  if (node.operands.size() == 1 && node.numbers[0] == 1 && !has_constant && is_index(kernel_->exprs[node.operands[0]]))
    return get(node.operands[0]);
  std::string sum = has_constant ? number(node.operands.size()) : "";
  for (size_t i = 0; i < node.operands.size(); ++i) {
    sum += (sum.empty() ? "" : " + ") + (wrapping + get(node.operands[i]));
    if (node.numbers[i] != 1) sum += " * " + number(i);
  }
  return sum.empty() ? "((index)0)" : source_->index("(index)(" + sum + ")", "i");
}

std::string Values::scalar_text(const ExprNode& node) {
  std::vector<std::string> operands;
  for (const ExprId operand : node.operands) operands.push_back(get(operand));
  return gpu::scalar_text(node.op, operands, kernel_->exprs[node.operands.back()].dtype, node.dtype);
}

std::string Values::element(int buffer, const std::string& type, ExprId offset) {
  const std::string position = get(offset);
  return fmt::format("AT({}, {}, {})", type, source_->array(first_array_ + buffer), position);
}

void Values::store(const Store& store) { this->store(store, get(store.value)); }

void Values::store(const Store& store, const std::string& value) {
  const std::string memory = element(store.buffer, type_of(kernel_->exprs[store.value].dtype), store.offset);
  const std::string condition = store.guard == kNoExpr ? "" : fmt::format("if ({}) ", get(store.guard));
  source_->line("{}{} = {};", condition, memory, value);
}

const std::string& Values::passed(ExprId id, size_t number, const std::function<std::string()>& make) {
  std::string& text = (*passed_)[{id, number}];
  if (text.empty()) text = make();
  return text;
}

}  // namespace lisse::gpu
