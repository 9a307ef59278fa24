// The driver, and NVRTC.

#include <dlfcn.h>
#include <nvrtc.h>

#include <deque>
#include <fstream>
#include <mutex>
#include <string>
#include <utility>

#include "common.h"

using Work = std::deque<std::function<void()>>;
struct CUstream_st {
  Work queued;
  size_t done = 0;
  bool is_capturing = false;
};
struct CUevent_st {
  CUstream stream = nullptr;
  size_t place = 0;
};
struct CUgraph_st : Work {};
struct CUgraphExec_st : Work {};
struct _nvrtcProgram : std::string {};

namespace {

constexpr size_t kMemoryBytes = size_t{1} << 30;
std::recursive_mutex mutex;
thread_local int contexts = 0;

CUevent_st end_of(CUstream stream) {
  const std::lock_guard lock(mutex);
  require(!stream->is_capturing, "a stream was waited for while it was being captured");
  return {stream, stream->done + stream->queued.size()};
}

bool is_passed(CUevent_st event) { return event.stream == nullptr || event.stream->done >= event.place; }

void run_up_to(CUevent_st event) {
  const std::lock_guard lock(mutex);
  for (; !is_passed(event); ++event.stream->done) {
    event.stream->queued.front()();
    event.stream->queued.pop_front();
  }
}

CUresult queue_copy(const void* from, void* to, size_t bytes, CUstream stream) {
  return queue(stream, [=] { memcpy(to, from, bytes); });
}

void* at(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

}  // namespace

CUresult in_context() {
  require(contexts > 0, "no context is current");
  return CUDA_SUCCESS;
}

CUresult queue(CUstream stream, std::function<void()> work) {
  const std::lock_guard lock(mutex);
  stream->queued.push_back(std::move(work));
  return in_context();
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "a fake error"); }
CUresult cuDriverGetVersion(int* version) { return give(version, 12080); }
CUresult cuDeviceGetCount(int* count) { return give(count, 2); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) { return strncpy(name, "Fake GPU", size), CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  return give(value, which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0);
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, kMemoryBytes); }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return give(context, malloc(1)); }
CUresult cuCtxPushCurrent(CUcontext) { return ++contexts, CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return --contexts, CUDA_SUCCESS; }

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned, int) {
  return in_context(), give(stream, new CUstream_st);
}
CUresult cuStreamSynchronize(CUstream stream) { return run_up_to(end_of(stream)), in_context(); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return queue(stream, [place = *event] { run_up_to(place); });
}
CUresult cuEventCreate(CUevent* event, unsigned) { return in_context(), give(event, new CUevent_st); }
CUresult cuEventDestroy(CUevent event) { return delete event, CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream stream) { return give(event, end_of(stream)); }
CUresult cuEventSynchronize(CUevent event) { return run_up_to(*event), CUDA_SUCCESS; }
CUresult cuEventQuery(CUevent event) {
  const std::lock_guard lock(mutex);
  return is_passed(*event) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (bytes > kMemoryBytes) return CUDA_ERROR_OUT_OF_MEMORY;
  void* memory = memset(aligned_alloc(256, (bytes + 255) / 256 * 256), 0xff, bytes);
  return in_context(), give(address, reinterpret_cast<CUdeviceptr>(memory));
}
CUresult cuMemFree(CUdeviceptr address) { return free(at(address)), in_context(); }
CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned) { return in_context(), give(memory, malloc(bytes)); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return queue_copy(from, at(to), bytes, stream);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return queue_copy(at(from), to, bytes, stream);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return queue_copy(at(from), at(to), bytes, stream);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return queue(stream, [=] { memset(at(to), value, bytes); });
}

// An image is CUDA C, and is compiled here, into FAKE_CUDA_FOLDER, which has threads.h.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  std::string source = static_cast<const char*>(image), launchers;
  const std::string stem = getenv("FAKE_CUDA_FOLDER") + ("/" + std::to_string(std::hash<std::string>()(source)));
  for (size_t next = source.find("\nKERNEL "); next != std::string::npos;) {
    const size_t begin = next + strlen("\nKERNEL ");
    next = source.find("\nKERNEL ", begin);
    const std::string name = source.substr(begin, source.find('(', begin) - begin);
    launchers += "extern \"C\" void launch_" + name +
                 "(void** arguments, unsigned blocks, std::function<void()>* to) {" + "*to = bind_launch(" + name +
                 ", arguments, blocks, " + (source.find("BARRIER", begin) < next ? "1" : "0") + ");}\n";
  }
  source.insert(source.find("typedef signed char"), R"(
#define WIDEN_F16(to, x) to = __builtin_bit_cast(_Float16, x)
#define NARROW_F32(to, x) to = __builtin_bit_cast(u16, (_Float16)x)
#define NARROW_F64 NARROW_F32
)");
  if (!std::ifstream(stem + ".so")) {
    std::ofstream(stem + ".cpp") << "#include \"threads.h\"\n" << source << launchers;
    const std::string command =
        "c++ -std=c++20 -w -shared -fPIC -fsanitize=alignment,signed-integer-overflow,shift "
        "-fno-sanitize-recover -o '" +
        stem + ".so' '" + stem + ".cpp'";
    require(system(command.c_str()) == 0, "a module doesn't compile");
  }
  return in_context(), give(module, dlopen((stem + ".so").c_str(), RTLD_NOW));
}
CUresult cuModuleGetFunction(CUfunction* kernel, CUmodule module, const char* name) {
  return give(kernel, dlsym(module, ("launch_" + std::string(name)).c_str()));
}
CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                        unsigned, CUstream stream, void** arguments, void**) {
  require(blocks > 0 && threads == 256, "a launch has a bad size");
  std::function<void()> work;
  reinterpret_cast<void (*)(void**, unsigned, std::function<void()>*)>(kernel)(arguments, blocks, &work);
  return queue(stream, work);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) { return give(&stream->is_capturing, true); }
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  stream->is_capturing = false;
  return give(graph, new CUgraph_st{std::exchange(stream->queued, {})});
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long) {
  return give(ready, new CUgraphExec_st{*graph});
}
CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
  for (const auto& work : *ready) queue(stream, work);
  return in_context();
}
CUresult cuGraphDestroy(CUgraph graph) { return delete graph, CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec ready) { return delete ready, CUDA_SUCCESS; }

// ---- NVRTC

nvrtcResult nvrtcVersion(int* major, int* minor) { return *major = 0, give<nvrtcResult>(minor, 0); }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return give<nvrtcResult>(count, 1); }
nvrtcResult nvrtcGetSupportedArchs(int* architectures) { return give<nvrtcResult>(architectures, 90); }
nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int, const char* const*,
                               const char* const*) {
  return give<nvrtcResult>(program, new _nvrtcProgram{source});
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return delete *program, NVRTC_SUCCESS; }
nvrtcResult nvrtcCompileProgram(nvrtcProgram, int, const char* const*) { return NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return give<nvrtcResult>(size, program->size() + 1);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* to) { return strcpy(to, program->c_str()), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t*) { abort(); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char*) { abort(); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram, size_t*) { abort(); }
nvrtcResult nvrtcGetPTX(nvrtcProgram, char*) { abort(); }
