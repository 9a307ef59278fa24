// What the reverse-mode rules of the two loops share.
#pragma once

#include "transforms/transpose.h"

namespace lisse {

// A step of a transposed loop. Its state is the sums so far of the constants' cotangents, then the carry's cotangents.
class BackwardStep {
 public:
  // The body is linear in the carry, and in the other inputs that aren't `known`. `nonzero` marks its results.
  BackwardStep(const Graph& body, size_t consts, size_t carries, const Mask& known, const Mask& nonzero);

  // Which of the body's inputs get a cotangent.
  const Mask& nonzero_inputs() const { return transposed_->nonzero_inputs; }
  // The first state, given the cotangents of the loop's results.
  Arrays start(Inputs cotangents) const;
  // The next state, then the cotangents of the step's slices. `stacked` are those of its stacked outputs.
  Arrays operator()(Inputs known, Inputs state, Inputs stacked) const;

 private:
  std::shared_ptr<const TransposedGraph> transposed_;
  std::vector<ArrayType> sums_, carry_;
  Mask nonzero_carry_;
};

using Retreat = std::function<Arrays(const Arrays& state, const Arrays& total)>;

// Where `advance` makes each state from the one before, folds the first `trips` states into `total`, last to first.
// It keeps a fixed number of them and recomputes the rest, so no shape depends on `trips`, which is an int64.
Arrays replay_backwards(const Array& trips, const Arrays& first, const std::function<Arrays(const Arrays&)>& advance,
                        const Retreat& retreat, const Arrays& total);

}  // namespace lisse
