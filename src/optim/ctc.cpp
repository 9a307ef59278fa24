// The loss of connectionist temporal classification, by the forward recursion of Graves et al., 2006.
#include "lisse/control_flow.h"
#include "lisse/indexing.h"
#include "lisse/nn.h"
#include "lisse/numpy/shapes.h"
#include "lisse/optim/losses.h"
#include "numpy/formula.h"
#include "optim/rule.h"
#include "primitives/sizes.h"

namespace lisse::optim {
inline namespace losses {
namespace {

constexpr const char* kCtcLoss = "ctc_loss";

// `in` holds the logits, their paddings, the labels and theirs.
Arrays forward(const Arrays& in, const CtcOptions& options) {
  const Array log_probabilities = nn::log_softmax(cast(in[0], {working_dtype(inexact_dtype(in[0].dtype()))}));
  const Array is_padding = as_bool(in[3]), labels = where(is_padding, 0, in[2]);
  const Dim batch = labels.dim(0), length = labels.dim(1);
  const auto impossible = [&](Dim columns) {
    return full({batch, columns}, options.log_epsilon, log_probabilities.dtype());
  };
  // Lines each label up with the blank that follows it.
  const auto shifted = [&](const Array& label) { return concatenate({impossible(1), label}, 1); };
  const Array repeats = labels == span_of(concatenate({full({batch, 1}, 0, labels.dtype()), labels}, 1), 1, 0, length);

  const auto advance = [&](const Arrays& frame) {
    const Array &blank = frame[0], &label = frame[1], &is_skipped = frame[4], before = shifted(label);
    // Two equal labels need a blank between them.
    const Array direct = where(repeats, options.log_epsilon, span_of(before, 1, 0, length));
    const Array entering = logaddexp(span_of(blank, 1, 0, length), direct);
    const Array next_blank = where(is_skipped, blank, logaddexp(blank, before) + frame[2]);
    const Array next_label = where(is_skipped, label, logaddexp(label, entering) + frame[3]);
    return Arrays{next_blank, next_label, next_blank, next_label};
  };
  const Array by_frame = swapaxes(log_probabilities, 0, 1);
  const Arrays out =
      flat::scan(advance, {where(positions(length + 1) == 0, 0, impossible(length + 1)), impossible(length)},
                 {span_of(by_frame, 2, options.blank_id, options.blank_id + 1),
                  take_along_axis(by_frame, expand_dims(labels, 0), 2), expand_dims(transpose(as_bool(in[1])), 2)});
  const Array finished = logaddexp(out[0], shifted(out[1]));
  const Array loss = -squeeze(take_along_axis(finished, sum(~is_padding, 1, {.keepdims = true}), 1), 1);
  const Dim frames = by_frame.dim(0);
  return {loss, where(positions_along(frames, 0, 3) == size_operand(frames - 1), finished, out[2]), out[3]};
}

Arrays checked_forward(const Arrays& in, const CtcOptions& options, size_t results) {
  const Array &logits = in[0], &labels = in[2];
  require_ndim(logits, 3, kCtcLoss);
  require_ndim(labels, 2, kCtcLoss);
  require_integer(labels, kCtcLoss, "labels");
  if (in[1].shape() != Shape{logits.dim(0), logits.dim(1)} || in[3].shape() != labels.shape() ||
      labels.dim(0) != logits.dim(0)) {
    throw ShapeError(fmt::format("{} needs one batch size, and a padding for each frame and label", kCtcLoss),
                     {.detail = fmt::format("it got logits {} with paddings {}, and labels {} with paddings {}",
                                            logits.type(), in[1].type(), labels.type(), in[3].type())});
  }
  if (options.blank_id < 0 || options.blank_id >= logits.dim(2).value()) {
    throw ValueError(fmt::format("{} has no class {} for the blank in {}", kCtcLoss, options.blank_id, logits.type()));
  }
  return fused_nullable(in, [&](const Arrays& operands) {
    Arrays out = forward(operands, options);
    out.resize(results);
    return out;
  });
}

}  // namespace

Array ctc_loss(const ArrayLike& logits, const ArrayLike& logit_paddings, const ArrayLike& labels,
               const ArrayLike& label_paddings, const CtcOptions& options) {
  return checked_forward({logits, logit_paddings, labels, label_paddings}, options, 1)[0];
}

CtcForward ctc_loss_with_forward_probs(const ArrayLike& logits, const ArrayLike& logit_paddings,
                                       const ArrayLike& labels, const ArrayLike& label_paddings,
                                       const CtcOptions& options) {
  const Arrays out = checked_forward({logits, logit_paddings, labels, label_paddings}, options, 3);
  return {out[0], out[1], out[2]};
}

}  // namespace losses
}  // namespace lisse::optim
