// Large convolutions, through the vendor's library. The others become products, as on the CPU.
#pragma once

#include "ir/graph.h"
#include "runtime/gpu/driver.h"

namespace lisse::gpu {

class Gpu;

// The operands are the input and the kernel, with channels last. It is made after the transforms have run.
class LibraryConvolution final : public Primitive {
 public:
  LibraryConvolution(const Convolution& convolution, PlannedConvolution planned)
      : convolution_(convolution), planned_(std::move(planned)) {}
  const PlannedConvolution& planned() const { return planned_; }

  std::string_view name() const override { return "library_conv"; }
  Attributes attributes() const override;
  DimRule dims(Types in) const override;
  Lowering lowering() const override { return Lowering::kHost; }
  // On the device's memory, with the workspace as a further array.
  HostRoutine host_routine(Types /*in*/, Location /*where*/) const override { return planned_.routine; }

 private:
  Convolution convolution_;
  PlannedConvolution planned_;
};

// A pass, ahead of all others. It replaces each convolution that the device's library takes.
GraphPtr use_library_convolutions(const GraphPtr& graph, Gpu& gpu);

}  // namespace lisse::gpu
