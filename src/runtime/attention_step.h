// Running attention in blocks, so that the scores are never stored whole. docs/compiler/attention.md has the design.
#pragma once

#include <array>

#include "runtime/attention_shape.h"
#include "runtime/code.h"
#include "runtime/executable.h"

namespace lisse {

// Below, `Real` is the working dtype, and strides count elements.

// target[i, j] = or += source[i, j] * factors[i * factor_stride]. The source may be of 16-bit floats.
struct ScaleRowsArguments {
  const void *source, *factors;
  void* target;
  int64_t rows, width;
  int64_t source_stride, target_stride, factor_stride;
  int64_t accumulate;
};
using ScaleRowsFunction = void(const ScaleRowsArguments*);

// One panel of a block of products, in which each row is a key and each lane a query. A softmax is then arithmetic
// between rows, and nothing is reduced across lanes. The arrays of one value for each query start at this panel.
struct PanelArguments {
  void* scores;  // on return, exp(score - peak) in the forward pass, and the weights in the backward one
  int64_t stride;
  int64_t begin, end;            // the keys that some query of the panel sees
  int64_t zero_begin, zero_end;  // the other keys in this range get zeros
  const void* scale;
  void *peak, *total;  // the backward pass has 1 / total
  // Whether the next four count. A key is hidden from a query outside [first, last), or if its bias is -inf.
  int64_t is_masked;
  const int32_t *first, *last;
  const void* bias;
  int64_t bias_stride;

  // Forward only: a row of weighted values for each query, which is rescaled when its peak rises.
  void* sums;
  int64_t sums_width;

  // Backward only. `slopes` holds the cotangents of the weights, and on return those of the products.
  void* slopes;
  const void* delta;
  void* bias_slopes;  // laid out as the bias is
};
using PanelFunction = void(const PanelArguments*);

// Adds `count` keys to the running softmax of one query. Keys and values are read where they lie.
struct QueryArguments {
  const void *query, *keys, *values;
  int64_t count, key_stride, value_stride;
  int64_t features, value_features;  // whole vectors
  const void *scale, *bias;
  void* scores;  // room for `count`, rounded up to whole vectors
  void *peak, *total, *sums;
  int64_t prefetch;
};
using QueryFunction = void(const QueryArguments*);

struct AttentionBlocking {
  int64_t tile_rows = 0, tile_columns = 0;
  bool by_query = false;  // there are too few queries for each key to fill a tile
};

// A plan has only the code that it calls.
enum class AttentionCode : uint8_t {
  kTile,
  kTileTransposed,
  kPack,
  kPackTransposed,
  kPanel,
  kQuery,
  kScaleRows,
  kWidenRows,
  kCount
};

struct AttentionPlan {
  AttentionShape shape;
  AttentionBlocking blocking;
  std::array<Code, static_cast<size_t>(AttentionCode::kCount)> code;
};

std::unique_ptr<Step> attention_step(AttentionPlan plan);

}  // namespace lisse
