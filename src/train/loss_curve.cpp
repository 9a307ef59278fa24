#include "train/loss_curve.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "train/canvas.h"

namespace lisse::train {
namespace {

constexpr int64_t kWidth = 900, kHeight = 540;
constexpr double kLeft = 100, kRight = 850, kTop = 50, kBottom = 470;
constexpr Colour kInk{50, 50, 50}, kGrid{228, 228, 228};
constexpr Colour kBlue{20, 100, 190}, kPaleBlue{175, 205, 238}, kOrange{230, 120, 10};

// Round numbers that enclose a range of values.
class Axis {
 public:
  Axis(double low, double high, double least_spacing) {
    constexpr double kMostIntervals = 8;
    const double least = std::max({(high - low) / kMostIntervals, least_spacing, 1e-5 * std::abs(high), 1e-300});
    const double power = std::pow(10, std::floor(std::log10(least)));
    for (const double multiple : {10, 5, 2, 1}) {
      if (multiple * power >= least) spacing_ = multiple * power;
    }
    first_ = std::floor(low / spacing_);
    intervals_ = std::max(static_cast<int>(std::ceil(high / spacing_) - first_), 1);
  }

  int intervals() const { return intervals_; }
  double tick(int i) const { return (first_ + i) * spacing_; }
  double place(double value, double start, double end) const {
    return start + (end - start) * (value / spacing_ - first_) / intervals_;
  }

 private:
  double spacing_ = 1, first_;
  int intervals_;
};

// The mean of each run of neighbours, so that there are no more than `most`.
std::vector<Point> thinned(const std::vector<Point>& points, size_t most) {
  const size_t count = std::min(points.size(), most);
  std::vector<Point> means(count);
  for (size_t run = 0; run < count; ++run) {
    const size_t start = run * points.size() / count, end = (run + 1) * points.size() / count;
    for (size_t i = start; i < end; ++i) {
      means[run].x += points[i].x / static_cast<double>(end - start);
      means[run].y += points[i].y / static_cast<double>(end - start);
    }
  }
  return means;
}

}  // namespace

Array loss_curve(std::vector<Point> training, std::vector<Point> validation) {
  constexpr size_t kMostPoints = 1500, kSmoothPoints = 75;
  Point low{HUGE_VAL, HUGE_VAL}, high{-HUGE_VAL, -HUGE_VAL};
  for (std::vector<Point>* series : {&training, &validation}) {
    std::erase_if(*series, [](Point p) { return !(std::abs(p.y) < 1e300); });
    *series = thinned(*series, kMostPoints);
    for (const Point p : *series) {
      low = {std::min(low.x, p.x), std::min(low.y, p.y)};
      high = {std::max(high.x, p.x), std::max(high.y, p.y)};
    }
  }
  if (low.x > high.x) low = {0, 0}, high = {1, 1};
  const bool is_log = low.y > 0 && high.y > 100 * low.y;
  const auto scaled = [&](double loss) { return is_log ? std::log10(loss) : loss; };
  const Axis steps(low.x, high.x, 1), losses(scaled(low.y), scaled(high.y), is_log ? 1 : 0);

  Canvas canvas(kWidth, kHeight);
  for (int i = 0; i <= steps.intervals(); ++i) {
    const double x = std::round(steps.place(steps.tick(i), kLeft, kRight));
    canvas.line({{x, kTop}, {x, kBottom}}, kGrid, 1);
    canvas.text(fmt::format("{:.0f}", steps.tick(i)), {x, kBottom + 20}, 0.5, kInk);
  }
  for (int i = 0; i <= losses.intervals(); ++i) {
    const double y = std::round(losses.place(losses.tick(i), kBottom, kTop));
    canvas.line({{kLeft, y}, {kRight, y}}, kGrid, 1);
    canvas.text(fmt::format("{:g}", is_log ? std::pow(10, losses.tick(i)) : losses.tick(i)), {kLeft - 10, y}, 1, kInk);
  }
  canvas.line({{kLeft, kTop}, {kLeft, kBottom}, {kRight, kBottom}}, kInk, 1);
  canvas.text("step", {(kLeft + kRight) / 2, kBottom + 48}, 0.5, kInk);
  canvas.text("loss", {kLeft - 10, kTop - 26}, 1, kInk);

  const auto draw = [&](std::vector<Point> points, Colour colour, double thickness) {
    for (Point& p : points) p = {steps.place(p.x, kLeft, kRight), losses.place(scaled(p.y), kBottom, kTop)};
    canvas.line(points, colour, points.size() == 1 ? 4 * thickness : thickness);
  };
  const auto name = [&](std::string_view word, Colour colour, double left) {
    canvas.line({{left, kTop - 25}, {left + 24, kTop - 25}}, colour, 2);
    canvas.text(word, {left + 32, kTop - 26}, 0, kInk);
  };
  draw(training, kPaleBlue, 1);
  draw(thinned(training, kSmoothPoints), kBlue, 2);
  draw(validation, kOrange, 2);
  name("training", kBlue, kRight - (validation.empty() ? 112 : 274));
  if (!validation.empty()) name("validation", kOrange, kRight - 132);
  return canvas.picture();
}

}  // namespace lisse::train
