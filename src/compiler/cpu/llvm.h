// Turning a module into machine code, and loading that into this process.
#pragma once

#include <llvm-c/Orc.h>

#include <string>

#include "compiler/cpu/emitter.h"

namespace lisse::cpu {

// These may be called from many threads. The vector code is explicit, so no pass runs before code generation.
std::string object_code(const Emitter& emitter);
std::string assembly_text(const Emitter& emitter);
std::string ir_text(const Emitter& emitter);
std::string llvm_version();
// Copies a text that LLVM allocated, and frees it.
std::string take_message(char* message);

// An object in executable memory. Only one thread at a time may make or destroy these.
class LoadedObject {
 public:
  // `name` is the object's function, which no other loaded object may define.
  LoadedObject(const std::string& object, const std::string& name);
  LoadedObject(const LoadedObject&) = delete;
  LoadedObject& operator=(const LoadedObject&) = delete;
  ~LoadedObject();

  const void* function() const { return function_; }

 private:
  LLVMOrcResourceTrackerRef tracker_;
  const void* function_ = nullptr;
};

}  // namespace lisse::cpu
