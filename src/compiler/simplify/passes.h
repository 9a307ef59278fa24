// The passes that simplify a graph. Each keeps the dtypes and shapes of its inputs and outputs, though not their
// weakness, and returns the graph itself if it has nothing to do.
#pragma once

#include "ir/graph.h"

namespace lisse {

// Replaces each call by its body, so that fusion sees through nested jit.
GraphPtr inline_calls(const GraphPtr& graph);

// Recognises attention that is written by hand, and turns masks that are bands of diagonals into its window. Leaves
// only the forward and backward passes, on operands that aren't empty.
GraphPtr form_attention(const GraphPtr& graph);

// Moves out of each loop what is the same at every step. Where memory allows, the products of a scan's slices with
// fixed weights become one product before it, and the products that it only adds up become one after it.
GraphPtr hoist_from_loops(const GraphPtr& graph);

// Where one scan stacks both y and a cheap function of y for another, as the derivative of tanh makes it do, has the
// second compute that function itself.
GraphPtr recompute_cheap_slices(const GraphPtr& graph);

// Writes convolution and pooling as products and reductions of sliding views, and gives the arrays between them the
// layout that those want.
GraphPtr expand_windows(const GraphPtr& graph);

// Writes complex arithmetic as real arithmetic. Afterwards complex numbers are only moved, made, taken apart and
// scattered.
GraphPtr expand_complex(const GraphPtr& graph);

// Does arithmetic on 16-bit floats in float32, rounding after each operation but not within a sum or a product of
// matrices. Multiplies matrices of narrow integers in int32.
GraphPtr widen_arithmetic(const GraphPtr& graph);

// Applies identities that keep IEEE results, folds constant scalars, and leaves the forms that fusion expects:
//   - no operation has an empty result, and no reduction or product an empty operand;
//   - a reduction's axes are adjacent, not counting axes of size 1;
//   - a cumulative operation runs over several elements;
//   - a dot_general has several rows, several columns and a depth above 1;
//   - a concatenation has few pieces.
GraphPtr simplify_algebra(const GraphPtr& graph);

// Computes each repeated operation once.
GraphPtr merge_common_nodes(const GraphPtr& graph);

// Writes a gather or a scatter of one element in each row as a selection along the row, where a kernel walks the rows
// anyway. So a cross-entropy and its gradient are one kernel.
GraphPtr fuse_picks_with_rows(const GraphPtr& graph);

// The derivative of an activation reads several arrays that are all cheap functions of one. This keeps only that one
// until the backward pass, and computes the others again there, to the same bits. It must follow merge_common_nodes.
GraphPtr recompute_cheap_values(const GraphPtr& graph);

// Drops the operations that no output and no effect needs.
GraphPtr remove_dead_code(const GraphPtr& graph);

}  // namespace lisse
