// Smooth lines and a little text, on a white picture.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "train/logs.h"

namespace lisse::train {

using Colour = std::array<uint8_t, 3>;

class Canvas {
 public:
  static constexpr double kLetterWidth = 10;

  Canvas(int64_t width, int64_t height) : width_(width), height_(height), pixels_(3 * width * height, 255) {}

  // Through points that are measured in pixels from the top left. One point makes a dot.
  void line(const std::vector<Point>& points, Colour colour, double thickness);
  // Level with `at`, which is this `share` of the way along it. Only numbers and a chart's few words have glyphs.
  void text(std::string_view text, Point at, double share, Colour colour);
  Array picture() const { return Array::from_vector(pixels_, Shape{height_, width_, 3}, {nullptr}); }

 private:
  int64_t width_, height_;
  std::vector<uint8_t> pixels_;
};

}  // namespace lisse::train
