#include "compiler/fuse/matrices.h"

#include <algorithm>

#include "base/axes.h"
#include "primitives/dot.h"

namespace lisse {

Disorder disorder_of(const Kernel& kernel) {
  const int last = static_cast<int>(kernel.extents.size()) - 1;
  Mask varies(kernel.exprs.size());
  Disorder worst = Disorder::kNone;
  for (size_t id = 0; id < kernel.exprs.size(); ++id) {
    const ExprNode& node = kernel.exprs[id];
    varies[id] = node.kind == ExprKind::kAxis && node.slot == last;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (!varies[node.operands[i]]) continue;
      varies[id] = true;
      if (node.kind == ExprKind::kQuotient) return Disorder::kDivides;
      if (node.kind == ExprKind::kAffine &&
          (node.numbers[i] != 1 || kernel.exprs[node.operands[i]].kind != ExprKind::kAxis)) {
        worst = Disorder::kGathers;
      }
    }
  }
  return worst;
}

Matrices::Matrices(const Graph& graph, const Node& dot, int number, std::function<Elements()> new_elements)
    : graph_(graph), value_(dot.inputs[number]), new_elements_(std::move(new_elements)) {
  const ArrayType& type = graph.type(value_);
  const DotGeneral::Side side = dot.op->as<DotGeneral>()->side(number, type.ndim());
  batch_axes_ = side.batch;
  free_axes_ = side.free;
  depth_axes_ = side.contracting;
  batch_ = element_count(pick(type.shape, side.batch)).value();
  free_ = element_count(pick(type.shape, side.free)).value();
  depth_ = element_count(pick(type.shape, side.contracting)).value();
}

Matrices Matrices::with_last_depth_first() const {
  Matrices turned = *this;
  Axes& axes = turned.depth_axes_;
  if (!axes.empty()) std::rotate(axes.begin(), axes.end() - 1, axes.end());
  return turned;
}

Expr Matrices::element(Elements& elements, Expr offset, bool along_depth) const {
  const Axes order =
      joined(batch_axes_, along_depth ? joined(free_axes_, depth_axes_) : joined(depth_axes_, free_axes_));
  const Index at = elements.loops().delinearize(offset, pick(static_sizes(graph_.type(value_).shape), order));
  return elements.element(value_, pick(at, inverse_permutation(order)));
}

std::optional<Matrices::Strided> Matrices::strided() const {
  Nest nest(Ints{batch_, free_, depth_});
  while (true) {
    Elements elements = new_elements_();
    const ExprId value = element(elements, nest.element(elements.loops()), true).id;
    Kernel kernel{.extents = nest.extents(), .exprs = {}, .stores = {{0, value, value}}};
    keep_needed(elements.loops().nodes(), kernel);
    const ExprNode& load = kernel.exprs[kernel.stores[0].value];
    if (load.kind != ExprKind::kLoad || load.operands.size() > 1) return std::nullopt;
    if (nest.refine(kernel, nest.axes())) continue;

    const ExprNode& offset = kernel.exprs[load.operands[0]];
    Ints strides(nest.extents().size(), 0);
    for (size_t i = 0; i < offset.operands.size(); ++i) {
      const ExprNode& term = kernel.exprs[offset.operands[i]];
      if (term.kind != ExprKind::kAxis) return std::nullopt;
      strides[term.slot] = offset.numbers[i];
    }
    Strided strided{elements.buffers()[load.slot], {offset.numbers.back(), {}, {}, {}}};
    MatrixView& view = strided.view;
    int64_t covered = 1;
    for (size_t axis = 0; axis < strides.size(); covered *= nest.extents()[axis++]) {
      Walk& walk = covered < batch_ ? view.batch : covered < batch_ * free_ ? view.free : view.depth;
      walk.append(nest.extents()[axis], strides[axis]);
    }
    return strided;
  }
}

Matrices::Produced Matrices::produced_along(bool along_depth, int64_t block_stride) const {
  Nest nest(batch_ * (along_depth ? free_ : depth_), along_depth ? depth_ : free_);
  while (true) {
    Elements elements = new_elements_();
    LoopBuilder& loops = elements.loops();
    const int block = elements.buffer_for(kNoTensor);
    const Expr value = element(elements, nest.element(loops), along_depth);
    const Expr offset = nest.row(loops) * block_stride + nest.column(loops);
    Kernel kernel{nest.extents(), nest.row_axes(), false, {}, {{block, offset.id, value.id}}};
    keep_needed(loops.nodes(), kernel);
    if (nest.refine(kernel, nest.row_axes())) continue;
    return {std::move(kernel),
            {elements.buffers().begin() + 1, elements.buffers().end()},
            {0, {}, {free_, along_depth ? block_stride : 1}, {depth_, along_depth ? 1 : block_stride}}};
  }
}

std::optional<Matrices::Produced> Matrices::produced(int64_t width, int64_t depth) const {
  Produced best = produced_along(true, depth);
  if (disorder_of(best.kernel) != Disorder::kNone) {
    Produced other = produced_along(false, width);
    if (disorder_of(other.kernel) <= disorder_of(best.kernel)) best = std::move(other);
  }
  if (disorder_of(best.kernel) == Disorder::kDivides) return std::nullopt;
  return best;
}

}  // namespace lisse
