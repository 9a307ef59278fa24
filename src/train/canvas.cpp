#include "train/canvas.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace lisse::train {
namespace {

// The strokes of each glyph, between spaces. A stroke is pairs of digits: x from 0 to 4, and y from 0 at the top of a
// numeral, through 2 at the top of a small letter, to 6 on the line.
constexpr std::pair<char, std::string_view> kGlyphs[] = {
    {'0', "103041453616050110"},
    {'1', "112026 1636"},
    {'2', "01103041420646"},
    {'3', "01103041423323 334445361605"},
    {'4', "36300444"},
    {'5', "40000312324345361605"},
    {'6', "30200205163645443303"},
    {'7', "004016"},
    {'8', "13020110304142331304051636454433"},
    {'9', "16264441301001021343"},
    {'.', "2526"},
    {'-', "0343"},
    {'+', "0343 2125"},
    {'a', "12324346 441405163645"},
    {'d', "4046 4332120305163645"},
    {'e', "044443321203051636"},
    {'g', "42473818 4332120305163645"},
    {'i', "122226 1636 20"},
    {'l', "102026 1636"},
    {'n', "0206 0312324346"},
    {'o', "123243453616050312"},
    {'p', "0208 0312324345361605"},
    {'r', "1216 14233242"},
    {'s', "4212031434453606"},
    {'t', "10152636 0232"},
    {'v', "022642"},
};

double distance(Point p, Point a, Point b) {
  const double dx = b.x - a.x, dy = b.y - a.y, squared = dx * dx + dy * dy;
  const double along = squared == 0 ? 0 : std::clamp(((p.x - a.x) * dx + (p.y - a.y) * dy) / squared, 0.0, 1.0);
  return std::hypot(p.x - a.x - along * dx, p.y - a.y - along * dy);
}

}  // namespace

void Canvas::line(const std::vector<Point>& points, Colour colour, double thickness) {
  const double reach = (thickness + 1) / 2;
  const auto span = [&](double a, double b, int64_t size) {
    const auto last = static_cast<double>(size - 1);
    return std::pair<int64_t, int64_t>(std::clamp(std::min(a, b) - reach, 0.0, last),
                                       std::clamp(std::max(a, b) + reach, 0.0, last));
  };
  std::map<int64_t, double> coverage;  // so that joints aren't inked twice
  for (size_t i = 0; i < points.size(); ++i) {
    const Point a = points[i == 0 ? 0 : i - 1], b = points[i];
    const auto [left, right] = span(a.x, b.x, width_);
    const auto [top, bottom] = span(a.y, b.y, height_);
    for (int64_t y = top; y <= bottom; ++y) {
      for (int64_t x = left; x <= right; ++x) {
        const double cover = std::min(reach - distance({static_cast<double>(x), static_cast<double>(y)}, a, b), 1.0);
        if (cover > 0) coverage[y * width_ + x] = std::max(coverage[y * width_ + x], cover);
      }
    }
  }
  for (const auto& [pixel, cover] : coverage) {
    for (size_t channel = 0; channel < colour.size(); ++channel) {
      uint8_t& level = pixels_[3 * pixel + channel];
      level = std::lround(level + cover * (colour[channel] - level));
    }
  }
}

void Canvas::text(std::string_view text, Point at, double share, Colour colour) {
  constexpr double kAcross = 1.6, kDown = 2, kThickness = 1.4;
  double left = std::round(at.x - share * kLetterWidth * static_cast<double>(text.size()));
  for (const char letter : text) {
    const auto* glyph = std::ranges::find(kGlyphs, letter, [](const auto& row) { return row.first; });
    for (std::string_view rest = glyph == std::end(kGlyphs) ? "" : glyph->second; !rest.empty();) {
      std::vector<Point> stroke;
      for (; !rest.empty() && rest[0] != ' '; rest.remove_prefix(2)) {
        stroke.push_back({left + 2 + kAcross * (rest[0] - '0'), std::round(at.y) + kDown * (rest[1] - '3')});
      }
      line(stroke, colour, kThickness);
      if (!rest.empty()) rest.remove_prefix(1);
    }
    left += kLetterWidth;
  }
}

}  // namespace lisse::train
