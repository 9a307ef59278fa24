// Large convolutions and attention, through the vendor's library. The others get generated kernels.
#pragma once

#include "ir/graph.h"
#include "runtime/gpu/driver.h"

namespace lisse::gpu {

class Gpu;

// A routine that the library has planned. It is made after the transforms have run, so it has none of their rules.
class LibraryCall final : public Primitive {
 public:
  // Calls with the same name, attributes and operands must give the same results.
  LibraryCall(std::string_view name, Attributes attributes, std::vector<ArrayType> results, PlannedRoutine planned)
      : name_(name), attributes_(std::move(attributes)), results_(std::move(results)), planned_(std::move(planned)) {}
  int64_t workspace_bytes() const { return planned_.workspace_bytes; }

  std::string_view name() const override { return name_; }
  Attributes attributes() const override { return attributes_; }
  DimRule dims(Types in) const override;
  std::vector<ArrayType> infer(Types /*in*/) const override { return results_; }
  Lowering lowering() const override { return Lowering::kHost; }
  // On the device's memory, with the workspace as a further array.
  HostRoutine host_routine(Types /*in*/, Location /*where*/) const override { return planned_.routine; }

 private:
  std::string_view name_;
  Attributes attributes_;
  std::vector<ArrayType> results_;
  PlannedRoutine planned_;
};

// A pass, ahead of all others. It replaces each operation that the device's library takes.
GraphPtr use_libraries(const GraphPtr& graph, Gpu& gpu);

// Whether the library's kernels can index such an array, and find it aligned wherever it lies.
bool suits_library(const ArrayType& type);

// What stands for a convolution, or null if the library doesn't take it.
Array convolve_by_library(const Node& node, Inputs in, const ArrayType& result, Gpu& gpu);

// A graph in the middle of being written anew.
struct Replay {
  const Graph& graph;
  Arrays values;
  Arrays narrow;     // for a value in float32 that was widened from 16 bits: those
  Mask is_narrowed;  // whether a value goes on to be rounded to 16 bits
};

// The results of attention, with all but the peaks and totals in 16 bits. Empty if the library doesn't take it.
Arrays attend_by_library(const Node& node, const Replay& replay, Gpu& gpu);

}  // namespace lisse::gpu
