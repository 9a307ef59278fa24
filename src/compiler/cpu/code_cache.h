// Finding generated code: in memory, else on disk, else by compiling it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/dump.h"
#include "runtime/code.h"

namespace lisse::cpu {

class Emitter;

struct CodeRequest {
  std::string key;  // determines the code, on a given target
  int pointer_parameters = 1;
  std::function<void(Emitter&)> emit;
};

// The code for each request. Equal requests are compiled once, and different ones in parallel.
std::vector<Code> find_code(const std::vector<CodeRequest>& requests);

// What the disk cache knows `key` by, for this build and this processor.
std::string disk_key(const std::string& key);

std::string assembly_of(const CodeRequest& request);
// Writes the request's LLVM IR and assembly.
void dump_code(const CodeRequest& request, const std::string& name, Dump& dump);

}  // namespace lisse::cpu
