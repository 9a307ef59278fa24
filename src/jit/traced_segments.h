// What jit would make of one call, for tools that report on it.
#pragma once

#include "jit/segments.h"
#include "lisse/flat.h"
#include "lisse/mesh.h"

namespace lisse {

struct TracedSegment {
  GraphPtr graph;
  Mask donated;  // empty, or one flag for each input
  // The requests for a value since the previous segment. The last of them ends this one, unless the function's return
  // does. A request for a value that is already known, such as an argument, ends no segment.
  std::vector<Break> breaks;
  std::vector<std::optional<Sharding>> shardings;  // of each input
};

// Traces f as jit does, apart from any cache. A function that doesn't break gives one segment, whose inputs are the
// arguments. Every segment but the last is run, since f needs its results. `donated` shapes the last segment, but no
// argument is given up.
std::vector<TracedSegment> trace_segments(const flat::Function& f, const Arrays& arguments, const Mask& donated = {});

}  // namespace lisse
