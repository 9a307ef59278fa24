#include "jit/traced_segments.h"

#include "ir/sharded.h"
#include "jit/jit_trace.h"
#include "jit/run.h"
#include "jit/sharded_run.h"
#include "transforms/masks.h"

namespace lisse {

std::vector<TracedSegment> trace_segments(const flat::Function& f, const Arrays& arguments, const Mask& donated) {
  std::vector<TracedSegment> segments;
  std::vector<Break> breaks;
  const auto note = [&](const GraphPtr& graph, const Mask& donors, Inputs operands) {
    segments.push_back({graph, donors, std::exchange(breaks, {}), shardings_of(operands)});
  };
  const auto run_segment = [&](const Segment& segment) {
    note(segment.graph, segment.donated, segment.operands);
    return run(segment.graph, segment.operands, segment.donated, "segment");
  };
  Arrays copies = arguments;
  for (size_t i = 0; i < copies.size(); ++i) {
    if (is_set(donated, i) && !copies[i].is_tracer()) copies[i] = new_handle(copies[i]);
  }
  const auto trace = std::make_shared<JitTrace>(JitTrace::Breaks::kAllowed, run_segment,
                                                [&](const Break& made) { breaks.push_back(made); });
  const TraceRun tracing(*trace);
  const Arrays outputs = f(trace->new_arguments(copies, donated));
  if (trace->has_broken()) {
    const Segment last = trace->last_segment(outputs);
    note(last.graph, last.donated, last.operands);
  } else {
    note(trace->whole_graph(outputs).graph, donated, arguments);
  }
  return segments;
}

}  // namespace lisse
