#include "compiler/simplify/products.h"

#include <algorithm>
#include <array>
#include <bit>

#include "primitives/dot.h"
#include "primitives/elementwise.h"
#include "primitives/rules.h"
#include "primitives/sliding.h"

namespace lisse {

std::optional<Arrays> convert_before_sliding(Rewriter& graph, const Primitive& op, Inputs in) {
  const auto* sliding = in.size() == 1 ? graph.made_by<Slide>(in[0]) : nullptr;
  if (sliding == nullptr || (op.as<Convert>() == nullptr && !scalar_op_of(op))) return std::nullopt;
  const Array whole = graph.operand_of(in[0]);
  if (whole.size().value() > in[0].size().value()) return std::nullopt;
  return Arrays{slide(op.bind_one({whole}), sliding->axis(), sliding->windows())};
}

std::optional<Arrays> split_deep_products(Rewriter& graph, const Primitive& op, Inputs in) {
  constexpr int64_t kLeastDepth = 4096, kLeastPartDepth = 768, kMostParts = 64, kMostPartialSums = 1 << 19;
  constexpr int64_t kLeastDepthPerSide = 8;
  const auto* dot = op.as<DotGeneral>();
  if (dot == nullptr || !is_floating(in[0].dtype())) return std::nullopt;
  const std::array sides{dot->side(0, in[0].ndim()), dot->side(1, in[1].ndim())};
  const auto count = [&](int number, const Axes& axes) {
    return element_count(pick(in[number].shape(), axes)).value();
  };
  const int64_t depth = count(0, sides[0].contracting), rows = count(0, sides[0].free),
                columns = count(1, sides[1].free);
  if (depth < kLeastDepth || depth / kLeastDepthPerSide < std::max(rows, columns)) return std::nullopt;

  size_t outer = 0;
  while (in[0].dim(sides[0].contracting[outer]) == 1) ++outer;
  const int64_t length = in[0].dim(sides[0].contracting[outer]).value();
  const int64_t most = std::min(
      {kMostParts, length, depth / kLeastPartDepth, kMostPartialSums / (count(0, sides[0].batch) * rows * columns)});
  if (most < 4) return std::nullopt;
  // A power of two shares out evenly among the usual numbers of threads. What it leaves over is a product of its own.
  const auto parts = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(most)));
  const int64_t each = length / parts;

  Arrays split, rest;
  std::array<Axes, 2> batch, contracting;
  for (const int number : {0, 1}) {
    const int64_t axis = sides[number].contracting[outer];
    Shape shape = in[number].shape();
    shape[axis] = each;
    shape.insert(shape.begin() + axis, parts);
    split.push_back(lax::reshape(every(in[number], axis, 0, parts * each), shape));
    if (length % parts != 0) rest.push_back(every(in[number], axis, parts * each, length % parts));
    batch[number] = {axis};
    for (const int64_t other : sides[number].batch) batch[number].push_back(other < axis ? other : other + 1);
    for (const int64_t other : sides[number].contracting)
      contracting[number].push_back(other < axis ? other : other + 1);
  }
  const Op by_parts = make_op<DotGeneral>(lax::DotDimensions{contracting[0], contracting[1], batch[0], batch[1]});
  const Array total = lax::reduce_sum(graph.record(*by_parts, split)[0], {0});
  return Arrays{rest.empty() ? total : total + op.bind_one(rest)};
}

}  // namespace lisse
