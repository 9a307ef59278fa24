// lisse.optim.losses
#include "lisse/optim/losses.h"
#include "numpy_arguments.h"

namespace lisse::python {
namespace {

template <auto Loss>
Array of_errors(const ArrayLike& predictions, const ArrayOrNone& targets) {
  return Loss(predictions, targets);
}

template <auto Loss>
Array over_classes(const ArrayLike& x, const ArrayLike& y, const AxisSet& axis, const ArrayOrNone& where) {
  return Loss(x, y, axis, where);
}

template <auto Loss>
Array of_angles(const ArrayLike& x, const ArrayLike& y, const ArrayLike& epsilon, const AxisSet& axis,
                const ArrayOrNone& where) {
  return Loss(x, y, {epsilon, axis, where});
}

void bind_regression(Scope& m) {
  m.def("squared_error", "(predictions: ArrayLike, targets: ArrayLike | None = None) -> Array",
        "(predictions - targets)**2. The two must have one shape.", of_errors<optim::squared_error>);
  m.def("l2_loss", "(predictions: ArrayLike, targets: ArrayLike | None = None) -> Array", "Half the squared error.",
        of_errors<optim::l2_loss>);
  m.def("log_cosh", "(predictions: ArrayLike, targets: ArrayLike | None = None) -> Array",
        "log(cosh(predictions - targets)).", of_errors<optim::log_cosh>);
  m.def(
      "huber_loss", "(predictions: ArrayLike, targets: ArrayLike | None = None, *, delta: ArrayLike = 1.0) -> Array",
      "Half the squared error up to `delta`, and a straight line beyond.",
      [](const ArrayLike& x, const ArrayOrNone& y, const ArrayLike& delta) { return optim::huber_loss(x, y, delta); });
  m.def("cosine_similarity",
        "(predictions: ArrayLike, targets: ArrayLike, *, epsilon: ArrayLike = 0.0, axis: Axis = -1, where: ArrayLike | "
        "None = None) -> Array",
        "The cosine of the angle between vectors.", of_angles<optim::cosine_similarity>);
  m.def("cosine_distance",
        "(predictions: ArrayLike, targets: ArrayLike, *, epsilon: ArrayLike = 0.0, axis: Axis = -1, where: ArrayLike | "
        "None = None) -> Array",
        "1 - cosine_similarity.", of_angles<optim::cosine_distance>);
  m.def("ntxent", "(embeddings: ArrayLike, labels: ArrayLike, temperature: ArrayLike = 0.07) -> Array",
        "The contrastive loss of SimCLR, averaged over the pairs of rows with equal labels.", optim::ntxent);
  m.def("triplet_margin_loss",
        "(anchors: ArrayLike, positives: ArrayLike, negatives: ArrayLike, axis: Axis = -1, norm_degree: ArrayLike = 2, "
        "margin: ArrayLike = 1.0, eps: ArrayLike = 1e-6) -> Array",
        "By how much each positive fails to be nearer than its negative by the margin.",
        [](const ArrayLike& a, const ArrayLike& p, const ArrayLike& n, const AxisSet& axis, const ArrayLike& degree,
           const ArrayLike& margin,
           const ArrayLike& eps) { return optim::triplet_margin_loss(a, p, n, {axis, degree, margin, eps}); });
}

void bind_classification(Scope& m) {
  m.def("softmax_cross_entropy",
        "(logits: ArrayLike, labels: ArrayLike, axis: Axis = -1, where: ArrayLike | None = None) -> Array",
        "The cross entropy of each example, whose labels are probabilities.",
        over_classes<optim::softmax_cross_entropy>);
  m.def("softmax_cross_entropy_with_integer_labels",
        "(logits: ArrayLike, labels: ArrayLike, axis: Axis = -1, where: ArrayLike | None = None) -> Array",
        "The cross entropy of each example, whose label is the number of a class.",
        over_classes<optim::softmax_cross_entropy_with_integer_labels>);
  m.def("smooth_labels",
        "(labels: ArrayLike, alpha: ArrayLike, *, axis: Axis = -1, where: ArrayLike | None = None) -> Array",
        "Mixes in a share `alpha` of the uniform distribution.", over_classes<optim::smooth_labels>);
  m.def("kl_divergence",
        "(log_predictions: ArrayLike, targets: ArrayLike, axis: Axis = -1, where: ArrayLike | None = None) -> Array",
        "The Kullback-Leibler divergence of the predictions from the targets.", over_classes<optim::kl_divergence>);
  m.def(
      "kl_divergence_with_log_targets",
      "(log_predictions: ArrayLike, log_targets: ArrayLike, axis: Axis = -1, where: ArrayLike | None = None) -> Array",
      "kl_divergence, with the targets as logarithms too.", over_classes<optim::kl_divergence_with_log_targets>);
  m.def("generalized_kl_divergence",
        "(log_predictions: ArrayLike, targets: ArrayLike, axis: Axis = -1, where: ArrayLike | None = None) -> Array",
        "kl_divergence for weights that needn't sum to 1.", over_classes<optim::generalized_kl_divergence>);
  m.alias("convex_kl_divergence", "generalized_kl_divergence");
  m.def("safe_softmax_cross_entropy", "(logits: ArrayLike, labels: ArrayLike) -> Array",
        "softmax_cross_entropy, in which a class of probability 0 may have a logit of -inf.",
        optim::safe_softmax_cross_entropy);
  m.def("poly_loss_cross_entropy",
        "(logits: ArrayLike, labels: ArrayLike, *, epsilon: ArrayLike = 2.0, axis: Axis = -1, where: ArrayLike | None "
        "= None) -> Array",
        "Cross entropy, plus epsilon times the probability of a wrong class.",
        [](const ArrayLike& x, const ArrayLike& y, const ArrayLike& epsilon, const AxisSet& axis,
           const ArrayOrNone& where) { return optim::poly_loss_cross_entropy(x, y, epsilon, axis, where); });
  m.def("multiclass_hinge_loss", "(scores: ArrayLike, labels: ArrayLike) -> Array",
        "By how much the right class fails to lead by 1.", optim::multiclass_hinge_loss);
  m.def("multiclass_perceptron_loss", "(scores: ArrayLike, labels: ArrayLike) -> Array",
        "By how much the right class trails the best.", optim::multiclass_perceptron_loss);
  m.def("sigmoid_binary_cross_entropy", "(logits: ArrayLike, labels: ArrayLike) -> Array",
        "The cross entropy of each element, as a choice between two classes.", optim::sigmoid_binary_cross_entropy);
  m.def("sigmoid_focal_loss",
        "(logits: ArrayLike, labels: ArrayLike, *, alpha: ArrayLike | None = None, gamma: ArrayLike = 2.0) -> Array",
        "Binary cross entropy, times the probability of a miss to the power gamma.",
        [](const ArrayLike& x, const ArrayLike& y, const ArrayOrNone& alpha, const ArrayLike& gamma) {
          return optim::sigmoid_focal_loss(x, y, alpha, gamma);
        });
  m.def("sparsemax_loss", "(logits: ArrayLike, labels: ArrayLike) -> Array",
        "A binary loss that is exactly 0 past a margin of 1.", optim::sparsemax_loss);
  m.def("hinge_loss", "(predictor_outputs: ArrayLike, targets: ArrayLike) -> Array",
        "max(0, 1 - outputs * targets), for targets of -1 or 1.", optim::hinge_loss);
  m.def("perceptron_loss", "(predictor_outputs: ArrayLike, targets: ArrayLike) -> Array",
        "max(0, -outputs * targets), for targets of -1 or 1.", optim::perceptron_loss);
}

void bind_ctc(Scope& m) {
  m.def("ctc_loss",
        "(logits: ArrayLike, logit_paddings: ArrayLike, labels: ArrayLike, label_paddings: ArrayLike, *, blank_id: int "
        "= 0, log_epsilon: float = -1e5) -> Array",
        "The CTC loss of each sequence. `logits` is [batch, frames, classes]; a padding is 1 where it doesn't count.",
        [](const ArrayLike& logits, const ArrayLike& frames, const ArrayLike& labels, const ArrayLike& paddings,
           int64_t blank,
           double log_epsilon) { return optim::ctc_loss(logits, frames, labels, paddings, {blank, log_epsilon}); });
  m.def("ctc_loss_with_forward_probs",
        "(logits: ArrayLike, logit_paddings: ArrayLike, labels: ArrayLike, label_paddings: ArrayLike, *, blank_id: int "
        "= 0, log_epsilon: float = -1e5) -> tuple[Array, Array, Array]",
        "The CTC loss, and the log probabilities of being in each blank and in each label after each frame.",
        [](const ArrayLike& logits, const ArrayLike& frames, const ArrayLike& labels, const ArrayLike& paddings,
           int64_t blank, double log_epsilon) {
          const auto all = optim::ctc_loss_with_forward_probs(logits, frames, labels, paddings, {blank, log_epsilon});
          return to_tuple({all.loss, all.blank, all.label});
        });
}

const Registration losses_names("optim_losses", [](Scope& m) {
  bind_ctc(m);
  bind_regression(m);
  bind_classification(m);
});

}  // namespace
}  // namespace lisse::python
