#include "lisse/optim/muon.h"

#include <cmath>

#include "lisse/indexing.h"
#include "lisse/linalg.h"
#include "lisse/numpy/products.h"
#include "lisse/numpy/shapes.h"
#include "lisse/optim/optimizers.h"
#include "lisse/optim/wrappers.h"
#include "optim/rule.h"

namespace lisse::optim {
namespace {

constexpr const char* kMuon = "scale_by_muon";

using Layouts = std::vector<std::optional<MuonDimensionNumbers>>;

Layouts layouts_of(const MuonLayout& layout, const Tree& tree) {
  if (!layout.is_null()) return layout.choose(tree);
  Layouts layouts(tree.leaves().size());
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (tree.leaves()[i].ndim() == 2) layouts[i].emplace();
  }
  return layouts;
}

// A weight, seen as a stack of matrices.
class Matrices {
 public:
  Matrices(const Array& weight, const std::optional<MuonDimensionNumbers>& layout) {
    if (!layout) {
      throw ShapeError(fmt::format("{} needs matrices, but got {}", kMuon, weight.type()),
                       {.hint = "name its rows and columns with MuonDimensionNumbers"});
    }
    Axes used = layout->reduction_axis;
    used.append(layout->output_axis);
    used = resolve_axes(used, weight.type(), kMuon);
    for (int64_t axis = 0; axis < weight.ndim(); ++axis) {
      if (!used.contains(axis)) order_.push_back(axis);
    }
    const auto size_of = [&](const Axes& axes) { return element_count(pick(weight.shape(), axes)).value(); };
    count_ = size_of(order_);
    rows = size_of({used.begin(), used.begin() + layout->reduction_axis.size()});
    columns = size_of({used.begin() + layout->reduction_axis.size(), used.end()});
    order_.append(used);
    permuted_ = pick(weight.shape(), order_);
  }

  // Each is made wide, so that its Gram matrix is the smaller one.
  Array stack(const Array& weight) const {
    return widened(reshape(transpose(weight, order_), {count_, rows, columns}));
  }
  Array unstack(const Array& matrices) const {
    return moveaxis(reshape(widened(matrices), permuted_), axis_range(0, static_cast<int64_t>(order_.size())), order_);
  }

  int64_t rows = 0, columns = 0;

 private:
  Array widened(const Array& x) const { return rows > columns ? matrix_transpose(x) : x; }

  int64_t count_ = 0;
  Axes order_;
  Shape permuted_;
};

Array gram_of(const Array& x) { return matmul(x, conj(matrix_transpose(x))); }
Array frobenius(const Array& x) { return sqrt(sum(abs_sq(x), {-2, -1}, {.keepdims = true})); }

Array orthogonalized(Array x, const Array& coefficients, const ScaleByMuonOptions& options) {
  const Preconditioning how = options.preconditioning;
  if (how == Preconditioning::kFrobenius) x /= frobenius(x) + options.eps;
  if (how == Preconditioning::kSpectral) x /= linalg::matrix_norm(x, {.keepdims = true, .ord = 2}) + options.eps;
  Array gram = gram_of(x);
  if (how == Preconditioning::kAol || how == Preconditioning::kSchatten) {
    const Array bound = how == Preconditioning::kAol ? sum(abs(gram), -1, {.keepdims = true}) : frobenius(gram);
    const Array factor = lax::rsqrt(maximum(bound, 1e-8));
    x *= factor;
    gram *= factor * matrix_transpose(factor);
  }
  const bool is_shared = coefficients.ndim() == 1;
  const int64_t steps = is_shared ? options.ns_steps : coefficients.dim(0).value();
  for (int64_t step = 0; step < steps; ++step) {
    const Arrays c = unstack(cast_like(is_shared ? coefficients : coefficients[step], x));
    if (step > 0) gram = gram_of(x);
    x = c[0] * x + matmul(c[1] * gram + c[2] * matmul(gram, gram), x);
  }
  return x;
}

// Orthogonal updates are smaller in a layer that has more outputs than inputs; this makes up for it.
Optimizer scale_by_shape(const MuonLayout& layout, const ArrayLike& consistent_rms) {
  const auto update = [=](const Tree& updates, const Tree& state, const Tree& /*params*/, const ExtraArgs& /*extra*/) {
    const Layouts layouts = layouts_of(layout, updates);
    size_t position = 0;
    const Tree results = map_leaves(updates, [&](const Array& x) {
      const Matrices matrices(x, layouts[position++]);
      const auto rows = static_cast<double>(matrices.rows),
                 longer = std::max<double>(rows, static_cast<double>(matrices.columns));
      return consistent_rms.is_null() ? x * std::sqrt(longer / rows) : x * std::sqrt(longer) * consistent_rms;
    });
    return Optimizer::Step(results, state);
  };
  return {[](const Tree& /*params*/) { return empty_state(); }, update, true};
}

}  // namespace

Optimizer scale_by_muon(const ScaleByMuonOptions& options) {
  const auto triples = static_cast<int64_t>(options.ns_coeffs.size());
  require_positive(options.ns_steps, kMuon, "ns_steps");
  if (triples == 0 || triples > options.ns_steps) {
    throw ValueError(
        fmt::format("{} needs from 1 to {} triples in ns_coeffs, but got {}", kMuon, options.ns_steps, triples));
  }
  const auto init = [o = options, triples](const Tree& params) {
    std::vector<double> values;
    for (const auto& triple : o.ns_coeffs) values.insert(values.end(), triple.begin(), triple.end());
    const Array table = Array::from_vector(values, triples == 1 ? Shape{3} : Shape{triples, 3});
    return Tree::record("MuonState", {{"count", new_count()},
                                      {"mu", map_leaves(params, moment("", o.mu_dtype).init)},
                                      {"ns_coeffs", cast(table, {widest_real_dtype(params)})}});
  };
  const auto update = [o = options](const Tree& updates, const Tree& state, const Tree& /*params*/,
                                    const ExtraArgs& /*extra*/) {
    const std::vector<Tree> fields = fields_of(state, 3, kMuon);
    const Array count = safe_increment(fields[0].array());
    const Layouts layouts = layouts_of(o.weight_dimension_numbers, updates);
    Arrays averages = part_like(updates, fields[1], kMuon, kUpdatesAndState).leaves();
    size_t position = 0;
    const Tree results = map_leaves(updates, [&](const Array& gradient) {
      Array& mu = averages[position];
      mu = decayed(cast_like(mu, gradient), gradient, o.beta);
      const Array momentum = momentum_estimate(mu, gradient, o.beta, count, o.nesterov);
      const Matrices matrices(gradient, layouts[position++]);
      const Array direction = matrices.unstack(orthogonalized(matrices.stack(momentum), fields[2].array(), o));
      return o.adaptive ? sum(conj(momentum) * direction) * direction : direction;
    });
    const Tree mu = merged(fields[1], updates.with_leaves(averages), kMuon, kUpdatesAndState);
    return Optimizer::Step(results, state.with_children({count, mu, fields[2]}));
  };
  return {init, update, true};
}

Optimizer muon(const MuonOptions& options) {
  const MuonOptions& o = options;
  if (o.learning_rate.is_null()) throw ValueError("muon needs a learning_rate");
  const MuonLayout& layout = o.muon_weight_dimension_numbers;
  const Optimizer for_matrices =
      chain({scale_by_muon({o.ns_coeffs, o.ns_steps, o.beta, o.eps, o.mu_dtype, o.nesterov, o.adaptive,
                            o.preconditioning, layout}),
             scale_by_shape(layout, o.consistent_rms), add_decayed_weights(o.weight_decay, o.weight_decay_mask),
             scale_by_learning_rate(o.learning_rate)});
  const Optimizer for_others = adamw({o.adam_learning_rate.is_null() ? o.learning_rate : o.adam_learning_rate,
                                      o.adam_b1,
                                      o.adam_b2,
                                      o.eps,
                                      o.adam_eps_root,
                                      o.mu_dtype,
                                      o.adam_weight_decay,
                                      {},
                                      o.nesterov});
  return partition({{"muon", for_matrices}, {"adam", for_others}}, Labels([layout](const Tree& tree) {
                     std::vector<std::string> labels;
                     for (const auto& each : layouts_of(layout, tree)) labels.emplace_back(each ? "muon" : "adam");
                     return labels;
                   }));
}

}  // namespace lisse::optim
