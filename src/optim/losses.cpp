#include "lisse/optim/losses.h"

#include <numbers>

#include "lisse/config.h"
#include "lisse/indexing.h"
#include "lisse/nn.h"
#include "lisse/numpy/products.h"
#include "lisse/numpy/shapes.h"
#include "numpy/formula.h"
#include "numpy/subscripts.h"
#include "optim/rule.h"

namespace lisse::optim {
inline namespace losses {
namespace {

// `formula` of the operands in their working dtype, and then of the `others` as they are. Any but the first may be
// null.
Array loss_of(const char* name, Span<ArrayLike> operands, Span<Array> others,
              const std::function<Array(const Arrays&)>& formula) {
  const ElementType result = inexact_element(name, operands);
  Arrays arguments(operands.begin(), operands.end());
  arguments.insert(arguments.end(), others.begin(), others.end());
  return fuse_list(arguments, [&](Arrays in) {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!in[i].is_null()) in[i] = cast(in[i], {working_dtype(result.dtype)});
    }
    return cast(formula(in), result);
  });
}

Array errors_of(const Arrays& in) { return in[1].is_null() ? in[0] : in[0] - in[1]; }

void require_same_shape(const char* name, const Array& predictions, const Array& targets) {
  if (targets.is_null() || predictions.shape() == targets.shape()) return;
  throw ShapeError(fmt::format("{} needs predictions and targets of one shape, but got {} and {}", name,
                               predictions.type(), targets.type()));
}

// A mask that lacks the axis of the classes picks whole examples.
Array class_mask(const Array& mask, const Array& logits, const AxisSet& axis) {
  if (mask.is_null()) return mask;
  const bool picks_examples = mask.ndim() != logits.ndim() && axis.listed();
  return broadcast_to(as_bool(picks_examples ? expand_dims(mask, axis) : mask), logits.shape());
}

Array cross_entropy(const Array& logits, const Array& labels, const AxisSet& axis, const Array& mask) {
  const Array log_probabilities = nn::log_softmax(logits, axis, mask);
  return -sum(labels * (mask.is_null() ? log_probabilities : where(mask, log_probabilities, 0)), axis);
}

Array binary_cross_entropy(const Array& logits, const Array& labels) {
  return -(labels * nn::log_sigmoid(logits) + (1 - labels) * nn::log_sigmoid(-logits));
}

constexpr const char* kLabelHint =
    "labels count from 0, and each needs a score; to leave out examples that are marked -100, give the cross entropy "
    "where=labels >= 0";

// The score of each example's label, along the last axis.
Array score_of_label(const char* name, const Array& scores, const Array& labels) {
  require_integer(labels, name, "labels");
  require_min_ndim(scores, 1, name);
  Shape examples = scores.shape();
  examples.pop_back();
  bool fits = labels.ndim() == scores.ndim() - 1;
  for (int64_t i = 0; fits && i < labels.ndim(); ++i) {
    fits = labels.dim(i) == examples[i] || labels.dim(i) == 1 || examples[i] == 1;
  }
  if (!fits) {
    throw ShapeError(
        fmt::format("{} needs a label for each example of {}, but got {}", name, scores.type(), labels.type()),
        {.hint = fmt::format("the labels should have the shape {}", examples)});
  }
  const Array indices = expand_dims(labels, -1);
  if (config::index_mode() == config::IndexMode::kJax) return squeeze(take_along_axis(scores, indices, -1), -1);
  const Array positions = normalize_positions(indices, scores.type(), scores.ndim() - 1, {}, kLabelHint);
  const IndexOptions checked{.mode = OutOfBounds::kPromiseInBounds, .wrap_negative_indices = false};
  return squeeze(take_along_axis(scores, positions, -1, checked), -1);
}

// With the axes of the classes last, as one.
Array classes_last(const Array& x, const Axes& classes) {
  if (x.is_null() || classes == Axes{x.ndim() - 1}) return x;
  Axes order;
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (!classes.contains(axis)) order.push_back(axis);
  }
  Shape shape = pick(x.shape(), order);
  shape.push_back(element_count(pick(x.shape(), classes)));
  order.append(classes);
  return reshape(transpose(x, order), shape);
}

Array relative_entropy_terms(const Array& log_predictions, const Array& targets) {
  return targets * (log(where(targets == 0, 1, targets)) - log_predictions);
}

Array unit_vectors(const Array& x, const CosineOptions& options, const Array& mask) {
  return x / sqrt(maximum(sum(square(x), options.axis, {.keepdims = true, .where = mask}), options.epsilon));
}

Array cosine(const Arrays& in, const CosineOptions& options) {
  return sum(unit_vectors(in[0], options, in[2]) * unit_vectors(in[1], options, in[2]), options.axis, {.where = in[2]});
}

}  // namespace

Array squared_error(const ArrayLike& predictions, const ArrayLike& targets) {
  require_same_shape("squared_error", predictions, targets);
  return loss_of("squared_error", {predictions, targets}, {}, [](const Arrays& in) { return square(errors_of(in)); });
}

Array l2_loss(const ArrayLike& predictions, const ArrayLike& targets) {
  require_same_shape("l2_loss", predictions, targets);
  return loss_of("l2_loss", {predictions, targets}, {}, [](const Arrays& in) { return 0.5 * square(errors_of(in)); });
}

Array huber_loss(const ArrayLike& predictions, const ArrayLike& targets, const ArrayLike& delta) {
  return loss_of("huber_loss", {predictions, targets}, {}, [&](const Arrays& in) {
    const Array error = errors_of(in), slope = numpy::clip(error, negated(delta), delta);
    return slope * (error - 0.5 * slope);
  });
}

Array log_cosh(const ArrayLike& predictions, const ArrayLike& targets) {
  return loss_of("log_cosh", {predictions, targets}, {}, [](const Arrays& in) {
    const Array error = errors_of(in);
    return logaddexp(error, -error) - std::numbers::ln2;
  });
}

Array cosine_similarity(const ArrayLike& predictions, const ArrayLike& targets, const CosineOptions& options) {
  return loss_of("cosine_similarity", {predictions, targets}, {options.where},
                 [&](const Arrays& in) { return cosine(in, options); });
}

Array cosine_distance(const ArrayLike& predictions, const ArrayLike& targets, const CosineOptions& options) {
  return loss_of("cosine_distance", {predictions, targets}, {options.where},
                 [&](const Arrays& in) { return 1 - cosine(in, options); });
}

Array softmax_cross_entropy(const ArrayLike& logits, const ArrayLike& labels, const AxisSet& axis,
                            const ArrayLike& where) {
  if (!is_inexact(labels.dtype()) && labels.ndim() > 0 && labels.ndim() == logits.ndim() - 1 &&
      labels.shape().back() != logits.shape().back() && labels.shape().back() != 1 && logits.shape().back() != 1) {
    throw ShapeError(fmt::format("softmax_cross_entropy needs a probability for each score of {}, but got {}",
                                 logits.type(), labels.type()),
                     {.hint = "for the numbers of classes, use softmax_cross_entropy_with_integer_labels"});
  }
  return loss_of("softmax_cross_entropy", {logits, labels}, {where},
                 [&](const Arrays& in) { return cross_entropy(in[0], in[1], axis, class_mask(in[2], in[0], axis)); });
}

Array safe_softmax_cross_entropy(const ArrayLike& logits, const ArrayLike& labels) {
  return loss_of("safe_softmax_cross_entropy", {logits, labels}, {}, [](const Arrays& in) {
    const Array log_probabilities = nn::log_softmax(in[0]);
    return -sum(in[1] * where((in[1] == 0) & isinf(log_probabilities), 0, log_probabilities), -1);
  });
}

Array softmax_cross_entropy_with_integer_labels(const ArrayLike& logits, const ArrayLike& labels, const AxisSet& axis,
                                                const ArrayLike& where) {
  constexpr const char* kName = "softmax_cross_entropy_with_integer_labels";
  const Axes classes = resolve_axes(axis, logits.type(), kName);
  return loss_of(kName, {logits}, {labels, where}, [&](const Arrays& in) {
    const Array scores = classes_last(in[0], classes), mask = classes_last(class_mask(in[2], in[0], axis), classes);
    if (mask.is_null()) return nn::logsumexp(scores, -1) - score_of_label(kName, scores, in[1]);
    // The label of an example that doesn't count may be anything, such as -100.
    const Array counts = any(mask, -1),
                kept = numpy::where(expand_dims(counts, -1), numpy::where(mask, scores, -kInfinity), 0);
    const Array chosen = in[1].shape() == counts.shape() ? numpy::where(counts, in[1], 0) : in[1];
    return numpy::where(counts, nn::logsumexp(kept, -1) - score_of_label(kName, scores, chosen), 0);
  });
}

Array poly_loss_cross_entropy(const ArrayLike& logits, const ArrayLike& labels, const ArrayLike& epsilon,
                              const AxisSet& axis, const ArrayLike& where) {
  return loss_of("poly_loss_cross_entropy", {logits, labels}, {where}, [&](const Arrays& in) {
    const Array mask = class_mask(in[2], in[0], axis);
    const Array missed = sum(in[1] * (1 - nn::softmax(in[0], axis, mask)), axis, {.where = mask});
    return cross_entropy(in[0], in[1], axis, mask) + epsilon * missed;
  });
}

Array multiclass_hinge_loss(const ArrayLike& scores, const ArrayLike& labels) {
  return loss_of("multiclass_hinge_loss", {scores}, {labels}, [](const Arrays& in) {
    const Array own = score_of_label("multiclass_hinge_loss", in[0], in[1]);
    return max(in[0] + (1 - nn::one_hot(in[1], in[0].dim(-1), in[0].dtype())), -1) - own;
  });
}

Array multiclass_perceptron_loss(const ArrayLike& scores, const ArrayLike& labels) {
  return loss_of("multiclass_perceptron_loss", {scores}, {labels}, [](const Arrays& in) {
    return max(in[0], -1) - score_of_label("multiclass_perceptron_loss", in[0], in[1]);
  });
}

Array smooth_labels(const ArrayLike& labels, const ArrayLike& alpha, const AxisSet& axis, const ArrayLike& where) {
  if (!is_inexact(labels.dtype())) {
    throw DTypeError(fmt::format("smooth_labels needs probabilities, but got {}", labels.type()),
                     {.hint = "nn.one_hot makes them from class numbers"});
  }
  return loss_of("smooth_labels", {labels}, {where}, [&](const Arrays& in) {
    const Array classes = sum(ones_like(in[0]), axis, {.keepdims = true, .where = in[1]});
    return one_minus(alpha) * in[0] + alpha / classes;
  });
}

Array kl_divergence(const ArrayLike& log_predictions, const ArrayLike& targets, const AxisSet& axis,
                    const ArrayLike& where) {
  return loss_of("kl_divergence", {log_predictions, targets}, {where},
                 [&](const Arrays& in) { return sum(relative_entropy_terms(in[0], in[1]), axis, {.where = in[2]}); });
}

Array kl_divergence_with_log_targets(const ArrayLike& log_predictions, const ArrayLike& log_targets,
                                     const AxisSet& axis, const ArrayLike& where) {
  return loss_of("kl_divergence_with_log_targets", {log_predictions, log_targets}, {where},
                 [&](const Arrays& in) { return sum(exp(in[1]) * (in[1] - in[0]), axis, {.where = in[2]}); });
}

Array generalized_kl_divergence(const ArrayLike& log_predictions, const ArrayLike& targets, const AxisSet& axis,
                                const ArrayLike& where) {
  return loss_of("generalized_kl_divergence", {log_predictions, targets}, {where}, [&](const Arrays& in) {
    return sum(relative_entropy_terms(in[0], in[1]) + exp(in[0]) - in[1], axis, {.where = in[2]});
  });
}

Array sigmoid_binary_cross_entropy(const ArrayLike& logits, const ArrayLike& labels) {
  return loss_of("sigmoid_binary_cross_entropy", {logits}, {labels},
                 [](const Arrays& in) { return binary_cross_entropy(in[0], cast_like(in[1], in[0])); });
}

Array sigmoid_focal_loss(const ArrayLike& logits, const ArrayLike& labels, const ArrayLike& alpha,
                         const ArrayLike& gamma) {
  return loss_of("sigmoid_focal_loss", {logits}, {labels}, [&](const Arrays& in) {
    const Array &x = in[0], y = cast_like(in[1], x);
    // In logarithms, so that a power below 1 of a vanishing probability has a finite derivative.
    const auto term = [](const Array& share, const Array& logit) {
      return where(share > 0, log(where(share > 0, share, 1)) + nn::log_sigmoid(logit), -kInfinity);
    };
    const Array log_missed = logaddexp(term(y, -x), term(1 - y, x));
    const Array loss = exp(gamma * log_missed) * binary_cross_entropy(x, y);
    return alpha.is_null() ? loss : (alpha * y + one_minus(alpha) * (1 - y)) * loss;
  });
}

Array sparsemax_loss(const ArrayLike& logits, const ArrayLike& labels) {
  return loss_of("sparsemax_loss", {logits}, {labels},
                 [](const Arrays& in) { return nn::sparse_plus(where(as_bool(in[1]), -in[0], in[0])); });
}

Array hinge_loss(const ArrayLike& predictor_outputs, const ArrayLike& targets) {
  return loss_of("hinge_loss", {predictor_outputs, targets}, {},
                 [](const Arrays& in) { return maximum(1 - in[0] * in[1], 0); });
}

Array perceptron_loss(const ArrayLike& predictor_outputs, const ArrayLike& targets) {
  require_same_shape("perceptron_loss", predictor_outputs, targets);
  return loss_of("perceptron_loss", {predictor_outputs, targets}, {},
                 [](const Arrays& in) { return maximum(-in[0] * in[1], 0); });
}

Array ntxent(const ArrayLike& embeddings, const ArrayLike& labels, const ArrayLike& temperature) {
  require_ndim(embeddings, 2, "ntxent");
  if (labels.shape() != Shape{embeddings.dim(0)}) {
    throw ShapeError(
        fmt::format("ntxent needs a label for each row of {}, but got {}", embeddings.type(), labels.type()));
  }
  return loss_of("ntxent", {embeddings}, {labels}, [&](const Arrays& in) {
    const double least = in[0].dtype() == float64 ? 0x1p-52 : 0x1p-23;
    const Array units = unit_vectors(in[0], {.epsilon = least}, {});
    const Array scores = matmul(units, transpose(units)) / temperature;
    const Array is_alike = expand_dims(in[1], 1) == in[1];
    const Array is_pair = is_alike & ~numpy::identity(in[1].dim(0), bool_);
    // Each pair competes with all the rows of other labels. A finite stand-in for log(0) keeps derivatives finite.
    const Array rivals = nn::logsumexp(where(is_alike, -1e30, scores), 1, {.keepdims = true});
    return mean(nn::softplus(rivals - scores), {}, {.where = is_pair});
  });
}

Array triplet_margin_loss(const ArrayLike& anchors, const ArrayLike& positives, const ArrayLike& negatives,
                          const TripletOptions& options) {
  return loss_of("triplet_margin_loss", {anchors, positives, negatives}, {}, [&](const Arrays& in) {
    const auto distance = [&](const Array& other) {
      const Array total = sum(power(abs(in[0] - other), options.norm_degree), options.axis) + options.eps;
      return power(total, 1 / cast_like(options.norm_degree, total));
    };
    return maximum(distance(in[1]) - distance(in[2]) + options.margin, 0);
  });
}

}  // namespace losses
}  // namespace lisse::optim
