// One pass of a model over a batch of tokens from several texts.
#pragma once

#include <map>

#include "generate/cache.h"
#include "ir/graph.h"
#include "lisse/models.h"

namespace lisse::generate {

// Rows are numbered as the segments say.
struct Batch {
  std::vector<Segment> segments;
  std::vector<int32_t> tokens, positions;
  int32_t outputs = 0;  // the first rows, whose logits are wanted
};

// The model is compiled once for each power of two of rows. Lengths are no part of a program, and its products are told
// as it runs how many rows are there.
class Forward {
 public:
  Forward(models::Model model, int64_t context, int64_t most_outputs);

  Cache& cache() { return cache_; }
  const DecodingCode& code() const { return code_; }
  // Adds the batch to the cache. Gives float32 logits, of which the first `outputs` rows count.
  Array run(Batch batch);

 private:
  GraphPtr trace(int64_t rows);

  const models::Model model_;
  const int64_t most_outputs_;
  const DType cache_dtype_;
  const DecodingCode code_;
  Cache cache_;
  std::vector<Segment> segments_;  // of the batch that is running
  std::map<int64_t, GraphPtr> graphs_;
};

}  // namespace lisse::generate
