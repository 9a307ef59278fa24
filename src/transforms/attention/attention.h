// Attention as primitives, so that the compiler can compute it in blocks and never store the scores.
#pragma once

#include "ir/primitive.h"
#include "runtime/attention_shape.h"

namespace lisse {

// Absent arrays are null. The others have one rank: batch axes, then the rows and columns of their role. The query has
// the whole batch. Elsewhere a size of 1 broadcasts, except in the rows and columns of keys and values, whose batch
// axes must be equal. Floats are all float32 or all float64, and lengths are int32.
using AttentionArrays = ByRole<Array>;
using AttentionRoles = SmallVector<AttentionRole, 16>;

struct AttentionSettings {
  AttentionRules rules;
  // Where the rows lie among the batch axes in the memory of the results: 1 gives [batch, queries, heads, features].
  int64_t row_axis = 0;
};

// softmax(scale * query . key + bias) . value, over the keys that each query sees. Gives the output, the peak and the
// total. The last two have no derivative; peak + log(total) is the log-sum-exp, and keeping them apart keeps its
// digits when scores are large.
AttentionArrays attend(const AttentionArrays& in, const AttentionSettings& settings);
// The cotangents of the query, the key and the value, with their rows at the settings' row_axis. Beside the operands,
// `in` has the peak, the total, the output's slope and the delta.
Arrays attend_backward(const AttentionArrays& in, const AttentionSettings& settings);

class AttentionPrimitive : public Primitive {
 public:
  enum class Pass : uint8_t {
    kForward,
    kTangent,   // the output's, which is linear in the slopes. It exists to be transposed
    kBackward,  // the slopes, from the output's
  };

  AttentionPrimitive(Pass pass, AttentionSettings settings, AttentionRoles operands, AttentionRoles results)
      : pass_(pass), settings_(settings), operands_(std::move(operands)), results_(std::move(results)) {}

  Pass pass() const { return pass_; }
  const AttentionSettings& settings() const { return settings_; }
  const AttentionRoles& operand_roles() const { return operands_; }
  const AttentionRoles& result_roles() const { return results_; }
  AttentionArrays named(Inputs in) const;
  // The axis of a result that holds its rows.
  int64_t row_axis(AttentionRole result, int64_t ndim) const;
  // The same pass on other operands.
  Arrays rebind(const AttentionArrays& in, const AttentionSettings& settings) const;
  // The same results from products and a softmax, which store the scores.
  Arrays expand(Inputs in) const;

  std::string_view name() const override;
  Attributes attributes() const override;
  DimRule dims(Types in) const override;
  ElementType element(Types in) const override;
  Duals jvp(Inputs primals, Inputs tangents) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  Op batched(Dim size) const override;
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override;
  Lowering lowering() const override { return Lowering::kHost; }

 private:
  Duals forward_jvp(Inputs primals, Inputs tangents) const;

  Pass pass_;
  AttentionSettings settings_;
  AttentionRoles operands_, results_;
};

// The passes in plain operations, with the rows of each result next to last.
AttentionArrays plain_forward(const AttentionArrays& in, const AttentionRules& rules);
AttentionArrays plain_backward(const AttentionArrays& in, const AttentionRules& rules);

}  // namespace lisse
