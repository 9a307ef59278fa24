// The compiler, with a GPU's schedules.
#pragma once

#include <string_view>

#include "compiler/program.h"
#include "ir/graph.h"
#include "lisse/mesh.h"

namespace lisse::gpu {

class LoadedProgram;

// As lisse::compile.
std::shared_ptr<const LoadedProgram> compile(const GraphPtr& graph, const Mask& donated, std::string_view name,
                                             Device device);

// Its first stages alone, for reports.
struct Outline {
  GraphPtr simplified;
  Program program;
  std::vector<std::string> sources;  // of each launch's kernels
};
Outline outline(const GraphPtr& graph, Device device);

}  // namespace lisse::gpu
