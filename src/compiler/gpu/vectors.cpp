#include "compiler/gpu/vectors.h"

#include <algorithm>

namespace lisse::gpu {
namespace {

constexpr int kLanes = 4;
// A smaller kernel takes as long as its launch, and leaves threads idle as it is.
constexpr int64_t kLeastElements = 1 << 15;

// Which expressions these need, that have no name yet.
std::vector<bool> needed_for(const Values& values, Span<ExprId> wanted, Span<Store> stores) {
  const std::vector<ExprNode>& exprs = values.kernel().exprs;
  std::vector<bool> needed(exprs.size());
  for (const ExprId id : wanted) needed[id] = true;
  for (const Store& store : stores) needed[store.value] = true;
  for (auto id = static_cast<ExprId>(exprs.size()); id-- > 0;) {
    needed[id] = needed[id] && !values.has(id);
    if (!needed[id]) continue;
    for (const ExprId operand : exprs[id].operands) needed[operand] = true;
  }
  return needed;
}

}  // namespace

Vectors::Vectors(const Kernel& kernel, const Ints& sizes)
    : kernel_(kernel), sizes_(sizes), varies_(varying_from(kernel, static_cast<int>(kernel.extents.size()) - 1)) {
  if (kernel.rows() * kernel.row_length() < kLeastElements || kernel.row_length() == 1 ||
      kernel.extents.back() % kLanes != 0)
    return;
  if (std::any_of(kernel.exprs.begin(), kernel.exprs.end(), [&](const ExprNode& node) { return is_vector(node); }) ||
      std::any_of(kernel.stores.begin(), kernel.stores.end(), [&](const Store& store) { return is_vector(store); })) {
    lanes_ = kLanes;
  }
}

// An array begins at a multiple of 64 bytes or, as a step's slice of a larger one, at a multiple of its own size.
bool Vectors::is_aligned(int buffer, DType dtype, ExprId offset) const {
  const ExprNode& sum = kernel_.exprs[offset];
  if (sum.kind != ExprKind::kAffine || !varies_[offset] || itemsize(dtype) > 8) return false;
  for (size_t i = 0; i < sum.operands.size(); ++i) {
    const bool steps_by_one = kernel_.exprs[sum.operands[i]].kind == ExprKind::kAxis && sum.numbers[i] == 1;
    if (varies_[sum.operands[i]] ? !steps_by_one : sum.numbers[i] % kLanes != 0) return false;
  }
  return sum.numbers.back() % kLanes == 0 && sizes_[buffer] % kLanes == 0;
}

bool Vectors::is_vector(const ExprNode& load) const {
  return load.kind == ExprKind::kLoad && load.operands.size() == 1 &&
         is_aligned(load.slot, load.dtype, load.operands[0]);
}

bool Vectors::is_vector(const Store& store) const {
  return store.guard == kNoExpr && is_aligned(store.buffer, kernel_.exprs[store.value].dtype, store.offset);
}

// All the loads of a position come before its stores, as Kernel::can_overwrite expects.
void Vectors::visit(const Values& first, Span<ExprId> wanted, Span<Store> stores,
                    const std::function<void(Values&)>& use) const {
  Values values = first;
  Source& source = values.source();
  const auto vector_at = [&](int buffer, DType dtype, ExprId offset) {
    return fmt::format("*(GLOBAL {}*)&{}", source.vector_of(dtype, lanes_),
                       values.element(buffer, type_of(dtype), offset));
  };
  std::vector<std::pair<ExprId, std::string>> loaded;
  std::vector<std::string> stored(stores.size());
  if (lanes_ > 1) {
    const std::vector<bool> needed = needed_for(values, wanted, stores);
    for (ExprId id = 0; id < std::ssize(needed); ++id) {
      const ExprNode& node = kernel_.exprs[id];
      if (needed[id] && !varies_[id]) values.get(id);
      if (needed[id] && is_vector(node))
        loaded.emplace_back(
            id, source.let(source.vector_of(node.dtype, lanes_), vector_at(node.slot, node.dtype, node.operands[0])));
    }
    for (size_t i = 0; i < stores.size(); ++i) {
      if (!is_vector(stores[i])) continue;
      stored[i] = source.new_name("out");
      source.line("{} {};", source.vector_of(kernel_.exprs[stores[i].value].dtype, lanes_), stored[i]);
    }
    source.open("UNROLLED for (int lane = 0; lane < {}; ++lane)", lanes_);
  }

  Values each = values;
  if (lanes_ > 1) each.advance("lane");
  for (const auto& [id, vector] : loaded) each.set(id, vector + ".at[lane]");
  for (const ExprId id : wanted) each.get(id);
  for (const Store& store : stores) each.get(store.value);
  if (use) use(each);
  for (size_t i = 0; i < stores.size(); ++i) {
    stored[i].empty() ? each.store(stores[i]) : source.line("{}.at[lane] = {};", stored[i], each.get(stores[i].value));
  }

  if (lanes_ > 1) source.close();
  for (size_t i = 0; i < stores.size(); ++i) {
    if (!stored[i].empty())
      source.line("{} = {};", vector_at(stores[i].buffer, kernel_.exprs[stores[i].value].dtype, stores[i].offset),
                  stored[i]);
  }
}

}  // namespace lisse::gpu
