// Losses. They give a value for each example or element, so take their mean. They compute in at least float32, and
// the result has the type of their operands. `where` marks the elements that count.
#pragma once

#include "lisse/numpy/arguments.h"

namespace lisse::optim {
inline namespace losses {

// ---- Regression. With no targets, the predictions are the errors.

// These two refuse to broadcast, which would compare every prediction with every target.
Array squared_error(const ArrayLike& predictions, const ArrayLike& targets = none);
Array l2_loss(const ArrayLike& predictions, const ArrayLike& targets = none);  // half of that
// Quadratic for errors up to `delta`, and linear beyond.
Array huber_loss(const ArrayLike& predictions, const ArrayLike& targets = none,
                 const ArrayLike& delta = {1.0, nullptr});
// log(cosh(error))
Array log_cosh(const ArrayLike& predictions, const ArrayLike& targets = none);

struct CosineOptions {
  ArrayLike epsilon{0.0, nullptr};  // the least squared norm
  AxisSet axis = -1;
  ArrayLike where = none;
};
// The cosine of the angle between two vectors, and 1 minus that.
Array cosine_similarity(const ArrayLike& predictions, const ArrayLike& targets, const CosineOptions& options = {});
Array cosine_distance(const ArrayLike& predictions, const ArrayLike& targets, const CosineOptions& options = {});

// ---- Many classes, along `axis`

// `labels` are probabilities.
Array softmax_cross_entropy(const ArrayLike& logits, const ArrayLike& labels, const AxisSet& axis = -1,
                            const ArrayLike& where = none);
// A class of probability 0 adds nothing, even if its logit is minus infinity.
Array safe_softmax_cross_entropy(const ArrayLike& logits, const ArrayLike& labels);
// `labels` lacks the axis of the classes. One out of range is an IndexError.
Array softmax_cross_entropy_with_integer_labels(const ArrayLike& logits, const ArrayLike& labels,
                                                const AxisSet& axis = -1, const ArrayLike& where = none);
// The cross-entropy, plus `epsilon` times the probability that the label's class lacks.
Array poly_loss_cross_entropy(const ArrayLike& logits, const ArrayLike& labels,
                              const ArrayLike& epsilon = {2.0, nullptr}, const AxisSet& axis = -1,
                              const ArrayLike& where = none);
// By how much some class outscores the labelled one: with a margin of 1, and with none.
Array multiclass_hinge_loss(const ArrayLike& scores, const ArrayLike& labels);
Array multiclass_perceptron_loss(const ArrayLike& scores, const ArrayLike& labels);
// Mixes in a share `alpha` of the uniform distribution.
Array smooth_labels(const ArrayLike& labels, const ArrayLike& alpha, const AxisSet& axis = -1,
                    const ArrayLike& where = none);

// The sum of targets * (log(targets) - log_predictions).
Array kl_divergence(const ArrayLike& log_predictions, const ArrayLike& targets, const AxisSet& axis = -1,
                    const ArrayLike& where = none);
Array kl_divergence_with_log_targets(const ArrayLike& log_predictions, const ArrayLike& log_targets,
                                     const AxisSet& axis = -1, const ArrayLike& where = none);
// For weights that needn't sum to 1.
Array generalized_kl_divergence(const ArrayLike& log_predictions, const ArrayLike& targets, const AxisSet& axis = -1,
                                const ArrayLike& where = none);

// ---- Two classes. Labels are probabilities, and targets are -1 or 1.

// The cross-entropy of sigmoid(logits).
Array sigmoid_binary_cross_entropy(const ArrayLike& logits, const ArrayLike& labels);
// The same, with less weight on the examples that are already well predicted.
Array sigmoid_focal_loss(const ArrayLike& logits, const ArrayLike& labels, const ArrayLike& alpha = none,
                         const ArrayLike& gamma = {2.0, nullptr});
Array sparsemax_loss(const ArrayLike& logits, const ArrayLike& labels);
// max(0, 1 - output * target), and max(0, -output * target).
Array hinge_loss(const ArrayLike& predictor_outputs, const ArrayLike& targets);
Array perceptron_loss(const ArrayLike& predictor_outputs, const ArrayLike& targets);

// ---- Embeddings

// The contrastive loss of SimCLR, averaged over the pairs of rows with equal labels.
Array ntxent(const ArrayLike& embeddings, const ArrayLike& labels, const ArrayLike& temperature = {0.07, nullptr});
struct TripletOptions {
  AxisSet axis = -1;
  ArrayLike norm_degree{2, nullptr}, margin{1.0, nullptr}, eps{1e-6, nullptr};
};
// By how much the positive fails to be nearer to the anchor than the negative is, by `margin`.
Array triplet_margin_loss(const ArrayLike& anchors, const ArrayLike& positives, const ArrayLike& negatives,
                          const TripletOptions& options = {});

// ---- Connectionist temporal classification. `logits` is [batch, frames, classes] and `labels` [batch, length].
// A padding is 1 at the frames or labels, at the end, that don't count.

struct CtcOptions {
  int64_t blank_id = 0;
  double log_epsilon = -1e5;  // stands for log(0)
};
// Minus the log probability of each row's labels, over all their alignments with the frames.
Array ctc_loss(const ArrayLike& logits, const ArrayLike& logit_paddings, const ArrayLike& labels,
               const ArrayLike& label_paddings, const CtcOptions& options = {});
struct CtcForward {
  Array loss;
  // The log probabilities of being, after each frame, in the blank before each label or after all, and in each label.
  Array blank, label;  // [frames, batch, length + 1] and [frames, batch, length]
};
// The same, with the table that it was found from.
CtcForward ctc_loss_with_forward_probs(const ArrayLike& logits, const ArrayLike& logit_paddings,
                                       const ArrayLike& labels, const ArrayLike& label_paddings,
                                       const CtcOptions& options = {});

}  // namespace losses
}  // namespace lisse::optim
