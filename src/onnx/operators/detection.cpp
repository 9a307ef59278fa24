// NonMaxSuppression. The size of its result depends on the boxes, so it reads them on the host.
#include <algorithm>
#include <array>
#include <cmath>

#include "onnx/operator.h"

namespace lisse::onnx {
namespace {

// In float32, so that an overlap which equals the threshold is found to.
struct Box {
  std::array<float, 2> low, high;

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

// From two opposite corners, or from the centre and the size.
Box box_of(const float* numbers, bool is_centred) {
  Box box{};
  for (const int axis : {0, 1}) {
    const float first = numbers[axis], second = numbers[2 + axis];
    box.low[axis] = is_centred ? first - second / 2 : std::min(first, second);
    box.high[axis] = is_centred ? first + second / 2 : std::max(first, second);
  }
  return box;
}

float overlap(const Box& a, const Box& b) {
  float shared = 1;
  for (const int axis : {0, 1})
    shared *= std::max(std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]), 0.0F);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

Results suppress(const Use& use) {
  const Shape shape = use.with_rank(1, 3).shape();
  use.require(use[0].shape() == Shape{shape[0], shape[2], 4}, "cannot pair the boxes {} with the scores {}",
              use[0].type(), use[1].type());
  const std::vector<float> corners = use.concrete(0).to_vector<float>(), scores = use.concrete(1).to_vector<float>();
  const int64_t classes = shape[1].value(), count = shape[2].value(), most = use.has(2) ? use.size(2).value() : 0;
  const double most_overlap = use.has(3) ? use.number(3) : 0, least_score = use.has(4) ? use.number(4) : -HUGE_VAL;
  const bool is_centred = use.flag("center_point_box");
  std::vector<int64_t> selected;
  for (int64_t row = 0; row * count < std::ssize(scores); ++row) {
    const float* score = &scores[row * count];
    std::vector<int64_t> candidates;
    for (int64_t i = 0; i < count; ++i) {
      if (score[i] > least_score) candidates.push_back(i);
    }
    std::ranges::stable_sort(candidates, [&](int64_t a, int64_t b) { return score[a] > score[b]; });
    std::vector<Box> kept;
    for (auto i = candidates.begin(); i != candidates.end() && std::ssize(kept) < most; ++i) {
      const Box box = box_of(&corners[(row / classes * count + *i) * 4], is_centred);
      if (std::ranges::any_of(kept, [&](const Box& other) { return overlap(box, other) > most_overlap; })) continue;
      kept.push_back(box);
      selected.insert(selected.end(), {row / classes, row % classes, *i});
    }
  }
  return Array::from_vector(selected, Shape{std::ssize(selected) / 3, 3});
}

constexpr Operator kDetectionOperators[] = {
    {"NonMaxSuppression", suppress, {.read = Positions::all()}},
};

}  // namespace

Span<Operator> detection_operators() { return {kDetectionOperators, std::size(kDetectionOperators)}; }

}  // namespace lisse::onnx
