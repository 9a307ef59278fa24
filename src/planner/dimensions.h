// Finding, from a graph alone, along which axes each strategy splits the arguments.
#pragma once

#include <set>

#include "base/layout.h"
#include "ir/graph.h"
#include "planner/strategy.h"

namespace lisse::planner {

// A *dimension* is a set of array axes that operations walk in step, such as the batch or one layer's hidden features.
// If all of them are split alike, nothing is sent, except where an operation sums the dimension or needs it whole.
class Dimensions {
 public:
  // The masks are over the graph's inputs: those that come back as results, and those whose first axes count examples.
  // If `is_batch` marks none, the batch is the dimension that most of the work is parallel along.
  Dimensions(const GraphPtr& graph, Mesh mesh, const Mask& is_state, const Mask& is_batch);

  // Of the graph's inputs.
  std::vector<Layout> layouts(const Roles& roles) const;

 private:
  struct Dimension {
    int64_t divisor = 0;  // of all its axes' sizes
    double work = 0;      // that can be split along it, where a sum along it counts half
    double sent = 0;      // the elements that splitting it makes a device exchange
    double weights = 0;   // the elements of the weights that have it
    bool is_batch = false;
    bool is_needed_whole_in_weights = false;
    std::set<int64_t> neighbours{};  // some array has both, so one mesh axis can't split both
  };
  struct Input {
    ArrayType type;
    Ints dimensions;
    int64_t batch_axis = -1;
    bool is_weight = false;
  };
  class Survey;

  void find_batch(const Mask& is_state, const Mask& is_batch);
  int64_t likeliest_batch(const Mask& is_state) const;
  std::set<int64_t> tensor_dimensions(const Axes& mesh_axes) const;
  Axes storage_order(const Input& weight) const;

  Mesh mesh_;
  std::vector<Dimension> dimensions_;
  std::vector<Input> inputs_;
};

}  // namespace lisse::planner
