// The trace of jit. It records like any StageTrace until the function asks for a value. Then the graph breaks: what
// has been recorded runs as a segment, and recording goes on in a new graph.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "ir/concrete.h"
#include "ir/stage.h"
#include "jit/segments.h"

namespace lisse {

class JitTrace final : public StageTrace, public Breakable {
 public:
  enum class Breaks : uint8_t { kForbidden, kAllowed, kExpected };

  // `run` computes a segment under the eager trace. Under any other, a segment is inlined into that trace instead.
  JitTrace(Breaks breaks, std::function<Arrays(Segment)> run, std::function<void(const Break&)> on_break);

  Arrays new_arguments(Inputs arguments, const Mask& donated);
  // One of these ends the trace, in place of finish(). The second is for one that has broken.
  Staged whole_graph(Inputs outputs);
  Segment last_segment(Inputs outputs);
  // last_segment() does this too.
  void give_up_donated();
  // The segment's results, as arrays of the parent trace.
  Arrays evaluate_segment(Segment segment) const;

  bool may_break() const override { return breaks_ != Breaks::kForbidden; }
  bool has_broken() const override { return breaks_ == Breaks::kExpected; }
  void note_break(std::string cause) override;
  Array compute(const Array& tracer) override;

  // What a tracer stands for. The trace sees that nothing holds a value any more when its cell expires.
  struct Cell;

 private:
  // One for each value of the graph being recorded.
  struct Slot {
    std::weak_ptr<Cell> cell;
    bool is_spare = false;  // an input whose memory is this call's own: donated, or computed by an earlier segment
  };
  using Cells = std::vector<std::shared_ptr<Cell>>;

  Array new_tracer(ValueId value) override;
  ValueId own_value(const Array& tracer) override;
  ValueId enter(const std::shared_ptr<Cell>& cell);
  void attach(const std::shared_ptr<Cell>& cell, ValueId value);

  // Takes the recorded graph, and starts an empty one. `cells` gets those that are still held, and `spare` the inputs
  // that are this call's own.
  Recording take_recording(Inputs outputs, Cells& cells, Mask& spare);
  Recording take_last_recording(Inputs outputs, Mask& spare);
  void run_recorded(std::optional<ValueId> wanted);
  bool is_inlined() const { return parent() != &eager_trace(); }

  Breaks breaks_;
  std::function<Arrays(Segment)> run_;
  std::function<void(const Break&)> on_break_;
  uint64_t segment_ = 0;  // the number of the one being recorded
  std::vector<Slot> slots_;
  Arrays arguments_, donated_;
};

}  // namespace lisse
