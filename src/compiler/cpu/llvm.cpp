#include "compiler/cpu/llvm.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>

#include <memory>

#include "base/error.h"
#include "base/format.h"

namespace lisse::cpu {
namespace {

void require_success(LLVMErrorRef error) {
  if (error == nullptr) return;
  char* message = LLVMGetErrorMessage(error);
  const std::string text = message;
  LLVMDisposeErrorMessage(message);
  throw InternalError("LLVM could not load a kernel", {.detail = text});
}

void initialize() {
  static const bool kReady = LLVMInitializeNativeTarget() == 0 && LLVMInitializeNativeAsmPrinter() == 0;
  ensure(kReady, "LLVM can generate code for this processor");
}

// Only code for another architecture needs this.
void initialize_all() {
  [[maybe_unused]] static const bool kReady = (LLVMInitializeAllTargetInfos(), LLVMInitializeAllTargets(),
                                               LLVMInitializeAllTargetMCs(), LLVMInitializeAllAsmPrinters(), true);
}

// A machine takes a while to make and can't be shared, so each thread keeps its own.
LLVMTargetMachineRef machine_for(const Target& target) {
  using Machine = std::unique_ptr<LLVMOpaqueTargetMachine, decltype(&LLVMDisposeTargetMachine)>;
  thread_local Machine machine(nullptr, LLVMDisposeTargetMachine);
  thread_local std::string made_for;
  if (const std::string wanted = target.triple + target.cpu + target.features; made_for != wanted) {
    initialize();
    if (target.triple != host_target().triple) initialize_all();
    LLVMTargetRef backend = nullptr;
    char* error = nullptr;
    if (LLVMGetTargetFromTriple(target.triple.c_str(), &backend, &error) != 0) throw InternalError(take_message(error));
    machine.reset(LLVMCreateTargetMachine(backend, target.triple.c_str(), target.cpu.c_str(), target.features.c_str(),
                                          LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall));
    made_for = wanted;
  }
  return machine.get();
}

std::string generate(const Emitter& emitter, LLVMCodeGenFileType kind) {
  char* message = nullptr;
  const bool is_broken = LLVMVerifyModule(emitter.module(), LLVMReturnStatusAction, &message) != 0;
  if (const std::string fault = take_message(message); is_broken)
    throw InternalError("Lisse generated invalid code", {.detail = fault});
  LLVMMemoryBufferRef buffer = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine_for(emitter.target()), emitter.module(), kind, &message, &buffer) !=
      0) {
    throw InternalError("LLVM could not compile a kernel", {.detail = take_message(message)});
  }
  std::string bytes(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
  LLVMDisposeMemoryBuffer(buffer);
  return bytes;
}

LLVMOrcLLJITRef make_linker() {
  initialize();
  LLVMOrcLLJITRef linker = nullptr;
  require_success(LLVMOrcCreateLLJIT(&linker, nullptr));
  // A host language may have loaded these privately, where the linker's search of the process can't see them.
  for (const char* library : {"libm.so.6", "libgcc_s.so.1"}) {
    LLVMOrcDefinitionGeneratorRef symbols = nullptr;
    if (LLVMErrorRef missing =
            LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(&symbols, library, '\0', nullptr, nullptr)) {
      LLVMConsumeError(missing);
    } else {
      LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(linker), symbols);
    }
  }
  return linker;
}

// Never destroyed: other threads may still run kernels while the process exits.
LLVMOrcLLJITRef linker() {
  static LLVMOrcLLJITRef const kLinker = make_linker();
  return kLinker;
}

void unload(LLVMOrcResourceTrackerRef tracker) {
  if (LLVMErrorRef error = LLVMOrcResourceTrackerRemove(tracker)) LLVMConsumeError(error);
  LLVMOrcReleaseResourceTracker(tracker);
}

}  // namespace

std::string object_code(const Emitter& emitter) { return generate(emitter, LLVMObjectFile); }
std::string assembly_text(const Emitter& emitter) { return generate(emitter, LLVMAssemblyFile); }
std::string ir_text(const Emitter& emitter) { return take_message(LLVMPrintModuleToString(emitter.module())); }

std::string take_message(char* message) {
  std::string text = message != nullptr ? message : "";
  LLVMDisposeMessage(message);
  return text;
}

std::string llvm_version() {
  unsigned major = 0, minor = 0, patch = 0;
  LLVMGetVersion(&major, &minor, &patch);
  return fmt::format("{}.{}.{}", major, minor, patch);
}

LoadedObject::LoadedObject(const std::string& object, const std::string& name)
    : tracker_(LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(linker()))) {
  LLVMOrcExecutorAddress address = 0;
  LLVMErrorRef error = LLVMOrcLLJITAddObjectFileWithRT(
      linker(), tracker_, LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), name.c_str()));
  if (error == nullptr) error = LLVMOrcLLJITLookup(linker(), &address, name.c_str());
  if (error != nullptr) unload(tracker_);
  require_success(error);
  function_ = reinterpret_cast<const void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

LoadedObject::~LoadedObject() { unload(tracker_); }

}  // namespace lisse::cpu
