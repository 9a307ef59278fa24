// The CPU back end: from launches to steps that run.
#pragma once

#include "compiler/dump.h"
#include "compiler/program.h"

namespace lisse::cpu {

// Adds an instruction for each launch, without its addresses, and counts the kernels and their work.
void add_steps(const Program& program, Executable& executable, Dump& dump);

// Launches with equal keys have the same code. The key of one that has none is empty.
std::string code_key(const Launch& launch);
std::string assembly_of(const Launch& launch);

}  // namespace lisse::cpu
