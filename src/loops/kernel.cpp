#include "loops/kernel.h"

#include "base/format.h"

namespace lisse {
namespace {

template <class T>
void append_bytes(std::string& text, T value) {
  text.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// Copies expressions in the order that they are needed, so that the result doesn't depend on what else was built.
class ExprCopier {
 public:
  ExprCopier(const std::vector<ExprNode>& built, std::vector<ExprNode>& kept)
      : built_(built), kept_(kept), copies_(built.size(), kNoExpr) {}

  // The depth is bounded by the size of a fusion group.
  ExprId copy(ExprId id) {
    if (id == kNoExpr || copies_[id] != kNoExpr) return id == kNoExpr ? id : copies_[id];
    ExprNode node = built_[id];
    for (ExprId& operand : node.operands) operand = copy(operand);
    kept_.push_back(std::move(node));
    const auto made = static_cast<ExprId>(kept_.size() - 1);
    // Each use gets its own sum. Two offsets that are equal only at this shape must not change the kernel.
    if (kept_.back().kind != ExprKind::kAffine) copies_[id] = made;
    return made;
  }

 private:
  const std::vector<ExprNode>& built_;
  std::vector<ExprNode>& kept_;
  std::vector<ExprId> copies_;
};

std::string operand_text(const Kernel& kernel, ExprId id) {
  const ExprNode& node = kernel.exprs[id];
  switch (node.kind) {
    case ExprKind::kAxis: return fmt::format("i{}", node.slot);
    case ExprKind::kPart: return "part";
    case ExprKind::kLiteral: return to_string(Scalar::load(node.dtype, node.numbers.data()));
    case ExprKind::kParameter: return "$" + to_string(Scalar::load(node.dtype, node.numbers.data()));
    case ExprKind::kAffine: break;
    default: return fmt::format("v{}", id);
  }
  std::vector<std::string> terms;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const std::string term = operand_text(kernel, node.operands[i]);
    terms.push_back(node.numbers[i] == 1 ? term : fmt::format("${}*{}", node.numbers[i], term));
  }
  if (terms.empty() || node.numbers.back() != 0) terms.push_back(fmt::format("${}", node.numbers.back()));
  return join(terms, " + ", [](const std::string& term) { return term; });
}

// Empty for the expressions that are written where they are used.
std::string definition_text(const Kernel& kernel, const ExprNode& node) {
  const auto text = [&](ExprId id) { return operand_text(kernel, id); };
  switch (node.kind) {
    case ExprKind::kQuotient: return fmt::format("({}) / ${}", text(node.operands[0]), node.numbers[0]);
    case ExprKind::kLoad:
      return fmt::format("b{}[{}]{}", node.slot, text(node.operands[0]),
                         node.operands.size() > 1 ? " if " + text(node.operands[1]) : "");
    case ExprKind::kScalar: return fmt::format("{}({})", name_of(node.op), join(node.operands, ", ", text));
    case ExprKind::kRowReduce: return fmt::format("{} over the row of {}", name_of(node.op), text(node.operands[0]));
    case ExprKind::kRunning:
      return fmt::format("running {} of {}{}", name_of(node.op), text(node.operands[0]),
                         node.operands.size() > 1 ? ", down from " + text(node.operands[1]) : "");
    default: return "";
  }
}

}  // namespace

int64_t Kernel::rows() const {
  int64_t rows = 1;
  for (int axis = 0; axis < row_axes; ++axis) rows *= extents[axis];
  return rows;
}

int64_t Kernel::row_length() const {
  int64_t length = 1;
  for (size_t axis = row_axes; axis < extents.size(); ++axis) length *= extents[axis];
  return length;
}

int64_t Kernel::cost() const {
  auto cost = static_cast<int64_t>(2 * stores.size());
  for (const ExprNode& node : exprs) {
    if (node.kind == ExprKind::kScalar || node.kind == ExprKind::kRowReduce) cost += cost_of(node.op);
    if (node.kind == ExprKind::kLoad) cost += 2;
    if (node.kind == ExprKind::kQuotient || node.kind == ExprKind::kRunning) cost += 20;
  }
  return cost;
}

std::optional<int> Kernel::crossed_axis(const ExprNode& load) const {
  constexpr size_t kLargestElement = 8;
  if (load.kind != ExprKind::kLoad || load.operands.size() > 1 || itemsize(load.dtype) > kLargestElement ||
      row_axes + 1 != std::ssize(extents)) {
    return std::nullopt;
  }
  const ExprNode& sum = exprs[load.operands[0]];
  std::optional<int> crossed;
  bool strides_along_row = false;
  for (size_t i = 0; i < sum.operands.size(); ++i) {
    const ExprNode& term = exprs[sum.operands[i]];
    if (term.kind != ExprKind::kAxis) return std::nullopt;
    if (term.slot < row_axes && sum.numbers[i] == 1) crossed = term.slot;
    if (term.slot == row_axes) strides_along_row = sum.numbers[i] != 1 && sum.numbers[i] != -1;
  }
  return strides_along_row ? crossed : std::nullopt;
}

void arrange_in_bands(Kernel& kernel) {
  for (const ExprNode& load : kernel.exprs) {
    const std::optional<int> crossed = kernel.crossed_axis(load);
    if (!crossed || kernel.extents[*crossed] < kBandRows / 2) continue;  // gathers are faster for so few rows
    const int last = kernel.row_axes - 1;
    std::swap(kernel.extents[*crossed], kernel.extents[last]);
    for (ExprNode& node : kernel.exprs) {
      if (node.kind == ExprKind::kAxis && (node.slot == *crossed || node.slot == last))
        node.slot = *crossed + last - node.slot;
    }
    kernel.in_bands = true;
    return;
  }
}

std::string Kernel::key() const {
  std::string key =
      fmt::format("loops {} {} {} {} {} {};", extents.size(), row_axes, ordered, in_bands, streams, exprs.size());
  for (const ExprNode& node : exprs) {
    append_bytes(key, node.kind);
    append_bytes(key, node.dtype);
    append_bytes(key, node.op);
    append_bytes(key, node.slot);
    append_bytes(key, static_cast<int32_t>(node.operands.size()));
    for (size_t i = 0; i < node.operands.size(); ++i) {
      append_bytes(key, node.operands[i]);
      if (node.kind != ExprKind::kAffine) continue;
      key += node.numbers[i] == 1 ? '+' : node.numbers[i] == -1 ? '-' : '*';
    }
    if (node.kind != ExprKind::kLiteral) continue;
    for (const int64_t bits : node.numbers) append_bytes(key, bits);
  }
  for (const Store& store : stores) {
    for (const int32_t number : {store.buffer, store.offset, store.value, store.guard}) append_bytes(key, number);
    append_bytes(key, store.across_rows.value_or(ScalarOp::kNeg));
  }
  return key;
}

std::vector<int64_t> Kernel::parameters() const {
  std::vector<int64_t> parameters(extents.begin(), extents.end());
  for (const ExprNode& node : exprs) {
    if (node.kind != ExprKind::kLiteral) parameters.insert(parameters.end(), node.numbers.begin(), node.numbers.end());
  }
  return parameters;
}

// A step makes all its loads before its stores, so it is enough that both touch the same element.
bool Kernel::can_overwrite(int input, int output) const {
  for (const Store& store : stores) {
    if (store.buffer != output) continue;
    if (store.across_rows) return false;
    for (const ExprNode& node : exprs) {
      if (node.kind != ExprKind::kLoad || node.slot != input) continue;
      if (exprs[node.operands[0]] != exprs[store.offset]) return false;
      if (itemsize(node.dtype) != itemsize(exprs[store.value].dtype)) return false;
    }
  }
  return true;
}

void keep_needed(const std::vector<ExprNode>& built, Kernel& kernel) {
  ExprCopier copier(built, kernel.exprs);
  kernel.exprs.reserve(built.size());
  for (Store& store : kernel.stores) {
    for (ExprId* id : {&store.value, &store.offset, &store.guard}) *id = copier.copy(*id);
  }
}

std::string to_string(const Kernel& kernel) {
  const auto axes = [&](size_t begin, size_t end) {
    std::string text;
    for (size_t axis = begin; axis < end; ++axis) text += fmt::format(" i{} < ${}", axis, kernel.extents[axis]);
    return text.empty() ? " one" : text;
  };
  std::string text = fmt::format("  {}rows:{}; each row:{}\n",
                                 kernel.ordered    ? "ordered "
                                 : kernel.in_bands ? "banded "
                                                   : "",
                                 axes(0, kernel.row_axes), axes(kernel.row_axes, kernel.extents.size()));
  for (size_t id = 0; id < kernel.exprs.size(); ++id) {
    const std::string definition = definition_text(kernel, kernel.exprs[id]);
    if (!definition.empty())
      text += fmt::format("  v{}: {} = {}\n", id, short_name(kernel.exprs[id].dtype), definition);
  }
  for (const Store& store : kernel.stores) {
    text += fmt::format("  b{}[{}] = {}{}{}\n", store.buffer, operand_text(kernel, store.offset),
                        store.across_rows ? std::string(name_of(*store.across_rows)) + " across rows of " : "",
                        operand_text(kernel, store.value),
                        store.guard == kNoExpr ? "" : " if " + operand_text(kernel, store.guard));
  }
  return text;
}

}  // namespace lisse
