// The operations that only the program of one device has. No transform ever meets them.
#pragma once

#include "ir/primitive.h"
#include "runtime/communicator.h"

namespace lisse::partitioner {

// One exchange within each group of devices that differ only along some mesh axes. The pieces of reduce_scatter and
// all_to_all are slices along the operand's first axis, and all_gather stacks along a new first axis.
// Its routine only starts the exchange: overlap_exchanges adds the step that waits for it.
class ExchangeOp final : public Primitive {
 public:
  struct Options {
    ExchangeKind kind;
    Axes axes;
    Ints sources{};
    bool is_fallback = false;  // an operation needs an axis whole
    friend bool operator==(const Options&, const Options&) = default;
  };

  // Operations of different channels are never merged, so that a gathered array need not be kept between its uses.
  ExchangeOp(Mesh mesh, Options options, int64_t channel)
      : mesh_(mesh), options_(std::move(options)), channel_(channel) {}
  const Options& options() const { return options_; }
  int64_t members() const;

  std::string_view name() const override { return name_of(options_.kind); }
  Attributes attributes() const override;
  DimRule dims(Types in) const override;
  Lowering lowering() const override { return Lowering::kHost; }
  HostRoutine host_routine(Types in, Location where) const override;

 private:
  Mesh mesh_;
  Options options_;
  int64_t channel_;
};

bool names_exchange(std::string_view operation);

// This device's rank along some mesh axes, as an int32.
Array device_rank(Mesh mesh, const Axes& axes);

// The dtype in which partial sums of `dtype` are kept and exchanged.
DType summing_dtype(DType dtype);

}  // namespace lisse::partitioner
