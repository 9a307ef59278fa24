#include "jit/jit_trace.h"

#include "base/format.h"
#include "ir/sharded.h"
#include "transforms/masks.h"

namespace lisse {

// A value is in the graph being recorded, or has been computed, or has been put off. If none of these holds, the
// segment that was to compute it failed.
struct JitTrace::Cell {
  ArrayType type;
  uint64_t segment = UINT64_MAX;
  ValueId id = 0;  // in the graph of that segment

  Array value{};
  bool is_spare = false;

  Op op{};
  Cells operands{};
  Location where{};
};

namespace {

using Cell = JitTrace::Cell;

class JitTracer final : public Tracer {
 public:
  JitTracer(Trace& trace, std::shared_ptr<Cell> cell) : Tracer(cell->type, trace), cell(std::move(cell)) {}

  const std::shared_ptr<Cell> cell;
};

const std::shared_ptr<Cell>& cell_of(const Array& tracer) {
  return static_cast<const JitTracer*>(tracer.state())->cell;
}

// With handles of its own a segment can donate an operand and harm no other holder: the memory is reused only if they
// have all let go.
void take_own_handles(Segment& segment) {
  for (Array& operand : segment.operands) operand = new_handle(operand);
}

}  // namespace

JitTrace::JitTrace(Breaks breaks, std::function<Arrays(Segment)> run, std::function<void(const Break&)> on_break)
    : StageTrace("jit"), breaks_(breaks), run_(std::move(run)), on_break_(std::move(on_break)) {}

Arrays JitTrace::new_arguments(Inputs arguments, const Mask& donated) {
  arguments_ = arguments.to_vector();
  Arrays tracers;
  tracers.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    tracers.push_back(new_input(arguments[i].type()));
    Cell& cell = *cell_of(tracers[i]);
    cell.value = arguments[i];
    cell.is_spare = slots_[cell.id].is_spare = is_set(donated, i) && !is_inlined();
    if (cell.is_spare) donated_.push_back(arguments[i]);
  }
  return tracers;
}

Array JitTrace::new_tracer(ValueId value) {
  auto cell = std::make_shared<Cell>(Cell{graph().type(value)});
  attach(cell, value);
  return Array(new JitTracer(*this, std::move(cell)));
}

ValueId JitTrace::own_value(const Array& tracer) { return enter(cell_of(tracer)); }

// The depth is bounded, since only short chains are put off.
ValueId JitTrace::enter(const std::shared_ptr<Cell>& cell) {
  if (cell->segment == segment_) return cell->id;
  if (!cell->value.is_null()) {
    attach(cell, capture(cell->value));
  } else if (cell->op != nullptr) {
    ValueIds inputs;
    for (const std::shared_ptr<Cell>& operand : cell->operands) inputs.push_back(enter(operand));
    attach(cell, graph().add_node(std::exchange(cell->op, nullptr), inputs, {cell->type}, cell->where).outputs[0]);
    cell->operands.clear();
  } else {
    throw ValueError(fmt::format("this traced {} has no value: computing it at a graph break failed", cell->type),
                     {.hint = "let the earlier error leave the jitted function, or compute the value again"});
  }
  return cell->id;
}

void JitTrace::attach(const std::shared_ptr<Cell>& cell, ValueId value) {
  cell->segment = segment_;
  cell->id = value;
  slots_.resize(graph().value_count());
  slots_[value] = {cell, cell->is_spare};
}

void JitTrace::note_break(std::string cause) {
  breaks_ = Breaks::kExpected;
  if (on_break_) on_break_({current_location(), std::move(cause)});
}

Array JitTrace::compute(const Array& tracer) {
  const std::shared_ptr<Cell>& cell = cell_of(tracer);
  if (cell->value.is_null()) {
    run_recorded(enter(cell));
  } else if (graph().has_effect()) {
    run_recorded(std::nullopt);  // what the function does next must follow those effects
  }
  return cell->value;
}

Recording JitTrace::take_recording(Inputs outputs, Cells& cells, Mask& spare) {
  Staged staged = finish(outputs);
  Recording recording{std::move(staged.graph), concatenated(std::exchange(arguments_, {}), staged.captured)};
  slots_.resize(recording.graph->value_count());
  for (const Slot& slot : slots_) {
    cells.push_back(slot.cell.lock());
    spare.push_back(slot.is_spare);
  }
  slots_.clear();
  ++segment_;
  return recording;
}

void JitTrace::run_recorded(std::optional<ValueId> wanted) {
  Cells cells;
  Mask spare, held;
  Recording recording = take_recording({}, cells, spare);
  const Graph& graph = *recording.graph;
  for (const std::shared_ptr<Cell>& cell : cells) held.push_back(cell != nullptr);
  const std::vector<Fate> fates = choose_fates(graph, held, wanted, /*may_put_off=*/!is_inlined());

  std::vector<ValueId> outputs;
  for (ValueId id = 0; id < std::ssize(fates); ++id) {
    if (fates[id] == Fate::kDropped) continue;
    if (cells[id] == nullptr) cells[id] = std::make_shared<Cell>(Cell{graph.type(id)});
    spare[id] = false;
    const Node* node = graph.producer(id);
    if (fates[id] == Fate::kPutOff) {
      cells[id]->op = node->op;
      cells[id]->where = node->where;
      for (const ValueId input : node->inputs) cells[id]->operands.push_back(cells[input]);
    } else if (node != nullptr) {
      outputs.push_back(id);
    }
  }
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    if (Cell* cell = cells[graph.inputs()[i]].get()) cell->value = recording.operands[i];
  }

  Segment segment = cut_segment(std::move(recording), outputs, spare);
  if (!is_inlined()) take_own_handles(segment);
  Arrays results = evaluate_segment(std::move(segment));
  for (size_t i = 0; i < outputs.size(); ++i) {
    cells[outputs[i]]->value = std::move(results[i]);
    cells[outputs[i]]->is_spare = !is_inlined();
  }
}

Recording JitTrace::take_last_recording(Inputs outputs, Mask& spare) {
  Cells cells;
  Recording recording = take_recording(outputs, cells, spare);
  for (const std::shared_ptr<Cell>& cell : cells) {
    if (cell != nullptr) cell->value = {};  // a tracer may outlive the call, but its memory need not
  }
  return recording;
}

Staged JitTrace::whole_graph(Inputs outputs) {
  const size_t arguments = arguments_.size();
  Mask spare;
  const Recording recording = take_last_recording(outputs, spare);
  donated_.clear();
  return {recording.graph, Inputs(recording.operands).from(arguments).to_vector()};
}

Segment JitTrace::last_segment(Inputs outputs) {
  Mask spare;
  Recording recording = take_last_recording(outputs, spare);
  const std::vector<ValueId> results = recording.graph->outputs();
  Segment segment = cut_segment(std::move(recording), results, spare);
  if (!is_inlined()) take_own_handles(segment);
  give_up_donated();
  return segment;
}

void JitTrace::give_up_donated() {
  for (const Array& argument : std::exchange(donated_, {})) {
    if (!argument.is_donated()) donate(argument);
  }
}

Arrays JitTrace::evaluate_segment(Segment segment) const {
  const TraceScope scope(*parent());
  return is_inlined() ? evaluate(*segment.graph, segment.operands) : run_(std::move(segment));
}

}  // namespace lisse
