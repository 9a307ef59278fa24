#include "compiler/simplify/outer_products.h"

#include <algorithm>

#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "primitives/views.h"

namespace lisse {
namespace {

// A narrower product is faster as the multiply and sum that it is.
constexpr int64_t kLeastSide = 8;
constexpr int kMostVisits = 24;

// The axes whose size isn't 1.
Axes walked_axes(const Shape& shape) {
  Axes axes;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

Axes those_in(const Axes& axes, const Axes& others, bool wanted = true) {
  Axes found;
  for (const int64_t axis : axes) {
    if (others.contains(axis) == wanted) found.push_back(axis);
  }
  return found;
}

struct Factor {
  Array array;
  Axes places;  // for each of its walked axes, which of the whole product's that is
  bool divides = false;

  bool lies_within(const Factor& other) const { return those_in(places, other.places).size() == places.size(); }
};

// Takes a product apart, through views, for as long as the parts are smaller than what they make.
class Factorizer {
 public:
  explicit Factorizer(Rewriter& graph) : graph_(graph) {}

  std::vector<Factor> factors_of(const Factor& whole) {
    std::vector<Factor> factors;
    for (const Factor& part : parts_of(whole)) {
      for (const Factor& factor : factors_of(part)) factors.push_back(factor);
    }
    const auto is_as_large = [&](const Factor& factor) { return factor.places.size() == whole.places.size(); };
    if (factors.empty() || std::any_of(factors.begin(), factors.end(), is_as_large)) return {whole};
    return factors;
  }

 private:
  std::vector<Factor> parts_of(const Factor& whole) {
    const Array& x = whole.array;
    const Node* node = graph_.producer(x);
    if (node == nullptr || whole.divides || ++visits_ > kMostVisits) return {};
    const Axes walked = walked_axes(x.shape());
    // The operand, given which axis of x each of its own is.
    const auto part = [&](size_t number, const Axes& axes_in_x) {
      Factor factor{graph_.operand_of(x, number), {}};
      for (const int64_t axis : walked_axes(factor.array.shape()))
        factor.places.push_back(whole.places[walked.index_of(axes_in_x[axis])]);
      return factor;
    };
    if (const auto* broadcast = node->op->as<Broadcast>()) return {part(0, broadcast->axes())};
    if (const auto* transpose = node->op->as<Transpose>()) return {part(0, inverse_permutation(transpose->order()))};
    if (node->op->as<Reshape>() != nullptr) {
      const Array source = graph_.operand_of(x);
      if (pick(source.shape(), walked_axes(source.shape())) != pick(x.shape(), walked)) return {};
      return {{source, whole.places}};
    }
    const std::optional<ScalarOp> op = scalar_op_of(*node->op);
    if (op != ScalarOp::kMul && op != ScalarOp::kDiv) return {};
    std::vector<Factor> parts;
    for (const size_t number : {0, 1})
      parts.push_back(part(number, axis_range(x.ndim() - graph_.operand_of(x, number).ndim(), x.ndim())));
    parts[1].divides = op == ScalarOp::kDiv;
    return parts;
  }

  Rewriter& graph_;
  int visits_ = 0;
};

// Removes the largest factor that doesn't divide, and all that lie within it.
std::vector<Factor> take_side(std::vector<Factor>& factors) {
  const auto rank = [](const Factor& factor) { return factor.divides ? -1 : factor.array.size().value(); };
  std::stable_sort(factors.begin(), factors.end(), [&](const Factor& a, const Factor& b) { return rank(a) > rank(b); });
  if (factors.empty() || factors[0].divides) return {};
  std::vector<Factor> side, rest;
  for (const Factor& factor : factors) (factor.lies_within(factors[0]) ? side : rest).push_back(factor);
  factors = std::move(rest);
  return side;
}

// It has the walked axes of the first factor.
Array product_of(const std::vector<Factor>& side, const Shape& shape) {
  Array product;
  for (const auto& [array, places, divides] : side) {
    Axes order;
    Shape aligned;
    for (const int64_t place : side[0].places) {
      if (places.contains(place)) order.push_back(places.index_of(place));
      aligned.push_back(places.contains(place) ? shape[place] : 1);
    }
    const Array factor = lax::reshape(lax::transpose(lax::reshape(array, pick(shape, places)), order), aligned);
    product = product.is_null() ? factor : divides ? product / factor : product * factor;
  }
  return product;
}

Axes positions_in(const Axes& list, const Axes& items) {
  Axes positions;
  for (const int64_t item : items) positions.push_back(list.index_of(item));
  return positions;
}

}  // namespace

std::optional<Arrays> contract_outer_products(Rewriter& graph, const Primitive& op, Inputs in) {
  const auto* reduce = op.as<Reduce>();
  if (reduce == nullptr || reduce->op() != ScalarOp::kAdd || in[0].ndim() < 3 || !is_floating(in[0].dtype()))
    return std::nullopt;
  const Shape& shape = in[0].shape();
  const Axes walked = walked_axes(shape), summed = those_in(walked, reduce->axes());
  if (summed.empty() || walked.size() < summed.size() + 2) return std::nullopt;
  std::vector<Factor> factors = Factorizer(graph).factors_of({in[0], walked});
  std::vector<Factor> left = take_side(factors), right = take_side(factors);
  if (right.empty() || !factors.empty()) return std::nullopt;

  const Axes rows = sorted(those_in(left[0].places, right[0].places, false));
  const Axes columns = sorted(those_in(right[0].places, left[0].places, false));
  const Axes shared = sorted(those_in(left[0].places, right[0].places)), batch = those_in(shared, summed, false);
  if (shared.size() != batch.size() + summed.size() || shared.size() + rows.size() + columns.size() != walked.size() ||
      std::min(element_count(pick(shape, rows)).value(), element_count(pick(shape, columns)).value()) < kLeastSide) {
    return std::nullopt;
  }
  if (columns[0] < rows[0]) std::swap(left, right);  // spares a transpose of the result
  const Axes &l = left[0].places, &r = right[0].places;
  const Array product = lax::dot_general(
      product_of(left, shape), product_of(right, shape),
      {positions_in(l, summed), positions_in(r, summed), positions_in(l, batch), positions_in(r, batch)});
  const Axes places = joined(joined(batch, those_in(l, shared, false)), those_in(r, shared, false));
  return Arrays{lax::reshape(lax::transpose(product, positions_in(places, sorted(places))),
                             pick(shape, other_axes(reduce->axes(), in[0].ndim())))};
}

}  // namespace lisse
