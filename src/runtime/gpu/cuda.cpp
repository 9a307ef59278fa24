// The driver for CUDA.

#include "runtime/gpu/cuda.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "base/format.h"
#include "runtime/gpu/cudnn.h"
#include "runtime/gpu/transfers.h"

namespace lisse::gpu {
namespace cuda {
namespace {

constexpr int kLeastDriverVersion = 12;
// What every release lets a kernel be passed.
constexpr int64_t kArgumentBytes = 4096;

thread_local bool is_recording = false;

class CudaDriver final : public Driver {
 public:
  CudaDriver(int device, Target target)
      : context_(device), target_(std::move(target)), uploader_(context_), downloader_(context_) {}
  const Context& context() const { return context_; }

  std::byte* allocate(size_t bytes) override {
    const Context::Scope scope(context_);
    std::byte* memory = nullptr;
    const int status = api().cuMemAlloc_v2(&memory, bytes);
    if (status == kOutOfMemory) return nullptr;
    check(status, "cuMemAlloc");
    return memory;
  }

  void release(std::byte* memory) override {
    const Context::Scope scope(context_);
    check(api().cuMemFree_v2(memory), "cuMemFree");
  }

  void upload(std::byte* to, const std::byte* from, size_t bytes) override { uploader_.upload(to, from, bytes); }

  void download(std::byte* to, const std::byte* from, size_t bytes) override { downloader_.download(to, from, bytes); }

  void copy(std::byte* to, const std::byte* from, size_t bytes) override {
    const Context::Scope scope(context_);
    check(api().cuMemcpyDtoDAsync_v2(to, from, bytes, context_.stream()), "cuMemcpyDtoDAsync");
  }

  void wait() override {
    const Context::Scope scope(context_);
    check(api().cuStreamSynchronize(context_.stream()), "cuStreamSynchronize");
  }

  std::string compile(const std::string& source) override { return target_.compile(source); }

  void* load(const std::string& binary) override {
    const Context::Scope scope(context_);
    void* module = nullptr;
    const int status = api().cuModuleLoadData(&module, binary.c_str());
    if (status == kOutOfMemory) check(status, "cuModuleLoadData");
    return status == 0 ? module : nullptr;
  }

  void* find_kernel(void* module, const std::string& name) override {
    const Context::Scope scope(context_);
    void* kernel = nullptr;
    check(api().cuModuleGetFunction(&kernel, module, name.c_str()), "cuModuleGetFunction");
    return kernel;
  }

  void launch(void* kernel, int64_t blocks, Span<std::byte*> arrays, const std::string& numbers) override {
    if (blocks > INT32_MAX)
      throw MemoryError(fmt::format("a kernel needs {} blocks, but CUDA allows 2^31 - 1", blocks));
    SmallVector<void*, 16> arguments;  // the driver only reads through them
    for (std::byte* const& array : arrays) arguments.push_back(static_cast<void*>(const_cast<std::byte**>(&array)));
    if (!numbers.empty()) arguments.push_back(const_cast<char*>(numbers.data()));
    const Context::Scope scope(context_);
    check(api().cuLaunchKernel(kernel, static_cast<unsigned>(blocks), 1, 1, kBlockThreads, 1, 1, 0, context_.stream(),
                               arguments.data(), nullptr),
          "cuLaunchKernel");
  }

  Routine plan_product(const Product& product) override {
    std::call_once(has_planner_, [&] { planner_ = product_planner(context_); });
    return planner_ ? planner_(product) : Routine();
  }

  PlannedRoutine plan_convolution(const Convolution& convolution) override {
    return cudnn() != nullptr ? cudnn()->plan(convolution) : PlannedRoutine();
  }

  PlannedRoutine plan_attention(const Attention& attention) override {
    return cudnn() != nullptr ? cudnn()->plan(attention) : PlannedRoutine();
  }

  std::function<void()> record(const std::function<void()>& work) override { return context_.record(work); }

 private:
  Dnn* cudnn() {
    std::call_once(has_cudnn_, [&] { cudnn_ = Dnn::open(context_); });
    return cudnn_.get();
  }

  Context context_;
  Target target_;
  Uploader uploader_;
  Downloader downloader_;
  std::once_flag has_planner_, has_cudnn_;
  std::unique_ptr<Dnn> cudnn_;
  std::function<Routine(const Product&)> planner_;
};

std::string message_of(int status) {
  const char* message = nullptr;
  api().cuGetErrorString(status, &message);
  return message != nullptr ? message : fmt::format("error {}", status);
}

void require(int status) {
  if (status != 0) throw Missing{"NVIDIA's driver says: " + message_of(status)};
}

FoundDevice describe(int ordinal) {
  int device = 0, major = 0, minor = 0, driver = 0;
  size_t memory = 0;
  std::array<char, 256> name{};
  require(api().cuDeviceGet(&device, ordinal));
  require(api().cuDeviceGetName(name.data(), name.size() - 1, device));
  require(api().cuDeviceGetAttribute(&major, kMajorVersion, device));
  require(api().cuDeviceGetAttribute(&minor, kMinorVersion, device));
  require(api().cuDeviceTotalMem_v2(&memory, device));
  require(api().cuDriverGetVersion(&driver));
  const Target target(10 * major + minor);
  return {{.dialect = Dialect::kCuda,
           .name = name.data(),
           .compiler = fmt::format("NVRTC {} {}; driver {}", target.version, join(target.options, " ", std::identity()),
                                   driver),
           .memory_bytes = static_cast<int64_t>(memory),
           .argument_bytes = kArgumentBytes},
          [device, target] { return std::make_unique<CudaDriver>(device, target); }};
}

}  // namespace

const Api& api() {
  static const Api& functions = *new Api;
  return functions;
}

int driver_major_version() {
  int version = 0;
  require(api().cuDriverGetVersion(&version));
  return version / 1000;
}

void check(int status, const char* call) {
  if (status == kOutOfMemory) throw MemoryError(fmt::format("the GPU ran out of memory, in {}", call));
  if (status != 0) throw InternalError(fmt::format("{} failed: {}", call, message_of(status)));
}

Context::Context(int device) {
  check(api().cuDevicePrimaryCtxRetain(&handle_, device), "cuDevicePrimaryCtxRetain");
  const Scope scope(*this);
  for (void** stream : {&stream_, &recording_stream_})
    check(api().cuStreamCreateWithPriority(stream, kIndependentStream, 0), "cuStreamCreateWithPriority");
  // An exchange is a kernel too, and other devices wait for it, so its blocks go ahead of those still to be started.
  for (void*& stream : side_streams_)
    check(api().cuStreamCreateWithPriority(&stream, kIndependentStream, -1), "cuStreamCreateWithPriority");
}

Context::Scope::~Scope() {
  void* popped = nullptr;
  api().cuCtxPopCurrent_v2(&popped);
}

void* Context::stream() const { return is_recording ? recording_stream_ : stream_; }

// On a stream of its own, so that what other threads queue meanwhile stays out of the graph.
std::function<void()> Context::record(const std::function<void()>& work) const {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const Scope scope(*this);
  if (api().cuStreamBeginCapture_v2(recording_stream_, kRelaxedCapture) != 0) return {};
  std::exception_ptr failure;
  bool is_whole = false;
  is_recording = true;
  try {
    work();
    is_whole = true;
  } catch (const InternalError&) {
    is_whole = false;  // a call can't be recorded. If it can't be run either, that will show next
  } catch (...) {
    failure = std::current_exception();
  }
  is_recording = false;
  void *graph = nullptr, *ready = nullptr;
  is_whole = api().cuStreamEndCapture(recording_stream_, &graph) == 0 && is_whole;
  is_whole = is_whole && api().cuGraphInstantiateWithFlags(&ready, graph, 0) == 0;
  if (graph != nullptr) api().cuGraphDestroy(graph);
  if (failure != nullptr) std::rethrow_exception(failure);
  if (!is_whole) return {};
  // The driver keeps a graph that is destroyed until its launches are over.
  return [this, kept = own(ready, api().cuGraphExecDestroy)] {
    const auto turn = take_turn();
    const Scope launching(*this);
    check(api().cuGraphLaunch(kept.get(), stream_), "cuGraphLaunch");
  };
}

Event::Event() {
  void* made = nullptr;
  check(api().cuEventCreate(&made, kUntimedEvent), "cuEventCreate");
  handle_ = {made, api().cuEventDestroy_v2};
}

void Event::mark(void* stream) const { check(api().cuEventRecord(handle_.get(), stream), "cuEventRecord"); }
void Event::hold_up(void* stream) const {
  check(api().cuStreamWaitEvent(stream, handle_.get(), 0), "cuStreamWaitEvent");
}
void Event::wait() const { check(api().cuEventSynchronize(handle_.get()), "cuEventSynchronize"); }

bool Event::is_passed() const {
  const int status = api().cuEventQuery(handle_.get());
  if (status != kNotReady) check(status, "cuEventQuery");
  return status == 0;
}

const Context& context_of(Driver& driver) { return dynamic_cast<CudaDriver&>(driver).context(); }

}  // namespace cuda

std::vector<FoundDevice> find_cuda_devices() {
  cuda::require(cuda::api().cuInit(0));
  if (const int version = cuda::driver_major_version(); version < cuda::kLeastDriverVersion)
    throw Missing{
        fmt::format("NVIDIA's driver is for CUDA {}, but {} or later is needed", version, cuda::kLeastDriverVersion)};
  int count = 0;
  cuda::require(cuda::api().cuDeviceGetCount(&count));
  if (count == 0) throw Missing{"NVIDIA's driver found no device"};
  std::vector<FoundDevice> found;
  found.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) found.push_back(cuda::describe(ordinal));
  return found;
}

}  // namespace lisse::gpu
