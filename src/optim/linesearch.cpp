// Line searches. The zoom is algorithms 3.5 and 3.6 of Nocedal and Wright, Numerical Optimization, as one loop, with
// the approximate test of decrease of Hager and Zhang.
#include "lisse/control_flow.h"
#include "lisse/optim/lbfgs.h"
#include "optim/rule.h"

namespace lisse::optim {
namespace {

using Step = Optimizer::Step;

template <class T>
T either(const Array& condition, const T& x, const T& y) {
  return tree::map([&](const Array& a, const Array& b) { return where(condition, a, b); }, x, y);
}

// By how much a condition is missed. NaN misses by infinity.
Array shortfall(const Array& excess) { return where(isnan(excess), kInfinity, maximum(excess, 0)); }

struct Point {
  Array step, value, slope;
  LISSE_FIELDS(step, value, slope);
};

struct Trial {
  Point point;
  Tree grad;
  LISSE_FIELDS(point, grad);
};

// The loss along the updates.
class Line {
 public:
  Line(const char* name, const Tree& updates, const Tree& params, const ExtraArgs& extra)
      : name_(name), direction_(updates), params_(params), loss_(extra.value_fn), dtype_(widest_real_dtype(params)) {
    require_params(params, name);
    require_value(extra, name);
    if (extra.grad.is_null() || !extra.value_fn) {
      throw ValueError(fmt::format("{} needs the extra arguments `value`, `grad` and `value_fn`", name));
    }
    start_ = part_like(updates, params, name, kUpdatesAndParams);
    origin = trial(number(0), extra.value, part_like(updates, extra.grad, name, "the updates and `grad`").leaves());
  }

  Array number(const ArrayLike& x) const { return cast(x, {dtype_}); }
  Array value_at(const Array& step) const { return number(loss_of(moved(step))); }
  Trial at(const Array& step) const {
    const auto loss = [&](const Arrays& leaves) { return Arrays{loss_of(leaves)}; };
    const flat::ValueAndGrad found = flat::value_and_grad(loss, moved(step));
    return trial(step, found.outputs[0], found.gradients);
  }

  Trial origin;

 private:
  Arrays moved(const Array& step) const { return add_scaled(start_, step, direction_).leaves(); }
  Array loss_of(const Arrays& leaves) const {
    return loss_(merged(params_, start_.with_leaves(leaves), name_, kUpdatesAndParams));
  }
  Trial trial(const Array& step, const Array& value, const Arrays& gradients) const {
    const Tree grad = merged(start_, start_.with_leaves(gradients), name_, "the gradient and the parameters");
    const Array slope = real(tree_vdot(map_leaves(grad, [](const Array& g) { return conj(g); }), direction_));
    return {{step, number(value), number(slope)}, grad};
  }

  const char* name_;
  Tree direction_, params_, start_;
  std::function<Array(const Tree&)> loss_;
  DType dtype_;
};

// The minimum of the cubic through three points, with the slope at `low`, if that lies well between `low` and `high`;
// else that of the parabola through those two; else their middle.
Array interpolated(const Point& low, const Point& high, const Point& third) {
  const Array width = high.step - low.step, reach = third.step - low.step;
  // With t counted from `low`, the cubic is value + slope t + (b + a t) t^2, and `bend` gives b + a t.
  const auto bend = [&](const Point& p, const Array& t) { return (p.value - low.value - low.slope * t) / square(t); };
  const Array near = bend(high, width), a = (near - bend(third, reach)) / (width - reach), b = near - a * width;
  const Array cubic = (sqrt(square(b) - 3 * a * low.slope) - b) / (3 * a), parabola = -low.slope / (2 * near);
  const auto is_inside = [&](const Array& t, double margin) { return abs(t / width - 0.5) < 0.5 - margin; };
  return low.step + where(is_inside(cubic, 0.2), cubic, where(is_inside(parabola, 0.1), parabola, width / 2));
}

struct Zoom {
  Array count, is_bracketed, is_done, has_failed, decrease_error, curvature_error;
  Trial last, safe;        // `safe` lowers the loss enough, whatever its slope
  Point low, high, third;  // once bracketed, a good step lies between the first two
  LISSE_FIELDS(count, is_bracketed, is_done, has_failed, decrease_error, curvature_error, last, safe, low, high, third);
};

Array decrease_error(const Point& origin, const Point& p, const ZoomLinesearchOptions& o) {
  const Array rise = p.value - origin.value, armijo = rise - o.slope_rtol * p.step * origin.slope;
  if (o.approx_dec_rtol.is_null()) return shortfall(armijo);
  const Array by_slope = p.slope - (2 * o.slope_rtol - 1) * origin.slope;
  return shortfall(minimum(armijo, maximum(by_slope, rise - o.approx_dec_rtol * abs(origin.value))));
}

Zoom zoomed_in(const Zoom& z, const Line& line, const Array& guess, const ZoomLinesearchOptions& o) {
  const ArrayLike limit = o.max_learning_rate.is_null() ? ArrayLike(kInfinity) : o.max_learning_rate;
  const Array is_first = z.count == 0, width = z.high.step - z.low.step;
  const Array longer = where(is_first, guess, o.increase_factor * z.low.step);
  Zoom next;
  next.last = line.at(line.number(where(z.is_bracketed, interpolated(z.low, z.high, z.third), minimum(longer, limit))));
  const Point &p = next.last.point, &origin = line.origin.point;
  next.decrease_error = line.number(decrease_error(origin, p, o));
  next.curvature_error = line.number(shortfall(abs(p.slope) - o.curv_rtol * abs(origin.slope)));
  const Array is_safe = next.decrease_error <= o.tol;
  next.safe = either(is_safe & (~z.is_bracketed | (p.value < z.safe.point.value)), next.last, z.safe);

  const Array overshot = (next.decrease_error > 0) | (~is_first & (p.value >= z.low.value));
  const Array turned = ~overshot & (p.slope * where(z.is_bracketed, width, 1) >= 0);
  next.low = either(overshot, z.low, p);
  next.high = either(overshot, p, either(turned, z.low, z.high));
  next.third = either(z.is_bracketed, either(overshot | turned, z.high, z.low), next.low);
  next.is_bracketed = z.is_bracketed | overshot | turned;

  next.count = z.count + 1;
  next.is_done = (is_safe & (next.curvature_error <= o.tol)) | (~next.is_bracketed & (longer >= limit));
  const Array is_stuck = z.is_bracketed & (abs(width) <= o.stepsize_precision) & (next.safe.point.step > 0);
  next.has_failed = ~next.is_done & (is_stuck | (next.count >= o.max_linesearch_steps));
  return next;
}

struct Backtrack {
  Array count, step, value, decrease_error;
  LISSE_FIELDS(count, step, value, decrease_error);
};

Tree first_state(const char* name, const Tree& params, bool stores_grad, const char* info,
                 std::initializer_list<const char*> errors) {
  const DType dtype = widest_real_dtype(params);
  std::vector<std::pair<std::string, Tree>> report{{"num_linesearch_steps", new_count()}};
  for (const char* error : errors) report.emplace_back(error, full({}, kInfinity, dtype));
  return Tree::record(name, {{"learning_rate", ones({}, dtype)},
                             {"value", full({}, kInfinity, dtype)},
                             {"grad", stores_grad ? map_leaves(params, moment("").init) : Tree()},
                             {"info", Tree::record(info, report)}});
}

}  // namespace

Optimizer scale_by_zoom_linesearch(const ZoomLinesearchOptions& options) {
  const auto init = [](const Tree& params) {
    return first_state("ScaleByZoomLinesearchState", params, true, "ZoomLinesearchInfo",
                       {"decrease_error", "curvature_error"});
  };
  const auto update = [options](const Tree& updates, const Tree& state, const Tree& params, const ExtraArgs& extra) {
    constexpr const char* kName = "scale_by_zoom_linesearch";
    const std::vector<Tree> fields = fields_of(state, 4, kName);
    const Line line(kName, updates, params, extra);
    const Array guess = options.start_from_one ? line.number(1) : fields[0].array();
    const Array no = zeros({}, bool_), unknown = line.number(kInfinity);
    const Point& origin = line.origin.point;
    const Zoom z = lax::while_loop(
        [](const Zoom& now) { return ~(now.is_done | now.has_failed); },
        [&](const Zoom& now) { return zoomed_in(now, line, guess, options); },
        Zoom{new_count(), no, no, no, unknown, unknown, line.origin, line.origin, origin, origin, origin});
    // Where the loss isn't finite, even no step is better.
    const Trial found = either(z.has_failed & ((z.safe.point.step > 0) | isinf(z.decrease_error)), z.safe, z.last);
    const Tree next = state.with_children({found.point.step, found.point.value, found.grad,
                                           fields[3].with_children({z.count, z.decrease_error, z.curvature_error})});
    return Step(scaled(updates, found.point.step), merged(state, next, kName, kUpdatesAndState));
  };
  return {init, update};
}

Optimizer scale_by_backtracking_linesearch(const BacktrackingLinesearchOptions& options) {
  const auto init = [stores_grad = options.store_grad](const Tree& params) {
    return first_state("ScaleByBacktrackingLinesearchState", params, stores_grad, "BacktrackingLinesearchInfo",
                       {"decrease_error"});
  };
  const auto update = [o = options](const Tree& updates, const Tree& state, const Tree& params,
                                    const ExtraArgs& extra) {
    constexpr const char* kName = "scale_by_backtracking_linesearch";
    const std::vector<Tree> fields = fields_of(state, 4, kName);
    const Line line(kName, updates, params, extra);
    const Point& origin = line.origin.point;
    const auto shortened = [&](const Backtrack& now) {
      const Array step = line.number(where(now.count == 0, now.step, o.decrease_factor * now.step));
      const Array value = line.value_at(step);
      const Array excess = value - (1 + o.rtol) * origin.value - o.slope_rtol * step * origin.slope;
      return Backtrack{now.count + 1, step, value, line.number(shortfall(excess))};
    };
    const Array longest = line.number(minimum(o.increase_factor * fields[0].array(), o.max_learning_rate));
    const Backtrack last = lax::while_loop(
        [&](const Backtrack& now) { return (now.decrease_error > o.atol) & (now.count <= o.max_backtracking_steps); },
        shortened, Backtrack{new_count(), longest, origin.value, line.number(kInfinity)});
    const Array step = where(isinf(last.decrease_error), 0, last.step);
    const Tree next = state.with_children({step, last.value, o.store_grad ? line.at(last.step).grad : fields[2],
                                           fields[3].with_children({last.count, last.decrease_error})});
    return Step(scaled(updates, step), merged(state, next, kName, kUpdatesAndState));
  };
  return {init, update};
}

std::pair<Array, Tree> value_and_grad_from_state(const std::function<Array(const Tree&)>& f, const Tree& params,
                                                 const Array& stored_value, const Tree& stored_grad) {
  constexpr const char* kName = "value_and_grad_from_state";
  if (stored_value.is_null() || stored_grad.is_null()) {
    throw ValueError(fmt::format("{} needs a state that holds a `value` and a `grad`", kName),
                     {.hint = "use the zoom line search, or the backtracking one with store_grad"});
  }
  const Tree stored = Tree::tuple({stored_value, stored_grad});
  const Tree varied = part_like(stored_grad, params, kName, "the state and the parameters");
  const auto loss = [&](const Arrays& leaves) {
    return Arrays{f(merged(params, varied.with_leaves(leaves), kName, "the state and the parameters"))};
  };
  const auto evaluate = [&](const Arrays& /*operands*/) {
    const flat::ValueAndGrad found = flat::value_and_grad(loss, varied.leaves(), {.allow_int = true});
    const Tree fresh = Tree::tuple({found.outputs[0], varied.with_leaves(found.gradients)});
    return merged(stored, fresh, kName, "the gradient and the state").leaves();
  };
  const Tree both = stored.with_leaves(
      flat::cond(isfinite(stored_value), [&](const Arrays& /*operands*/) { return stored.leaves(); }, evaluate, {}));
  return {both[0].array(), both[1]};
}

}  // namespace lisse::optim
