// The driver for OpenCL.

#include <algorithm>
#include <mutex>

#include "base/format.h"
#include "runtime/gpu/driver.h"
#include "runtime/gpu/opencl_api.h"

namespace lisse::gpu {
namespace {

using namespace opencl;

// OpenCL has buffers and no pointers. Our addresses hold the number of a buffer above an offset of this many bits.
constexpr int kOffsetBits = 40;
// Uploads wait in copies of their own, up to this much, so that they need not wait for the queue.
constexpr size_t kMostStagedBytes = size_t{64} << 20;
// A long loop would otherwise fill the host's memory with commands.
constexpr int kMostQueuedCommands = 4096;
// The least that OpenCL 1.2 promises, and the most that a kernel of ours uses.
constexpr uint64_t kNeededSharedBytes = 32768;

constexpr const char* kOptions = "-cl-std=CL1.2 -cl-denorms-are-zero -w";

const Api& api() {
  static const Api& functions = *new Api;
  return functions;
}

const BlasApi* blas_api() {
  static const BlasApi* const functions = load_optional<BlasApi>();
  return functions;
}

template <class T>
T number_of(void* device, int what) {
  T value{};
  api().clGetDeviceInfo(device, what, sizeof value, &value, nullptr);
  return value;
}

// For the calls that first give a size and then fill in a string.
std::string text_from(const std::function<int(size_t, void*, size_t*)>& get) {
  size_t size = 0;
  if (get(0, nullptr, &size) != 0) return "";
  std::string text(size, '\0');
  get(size, text.data(), nullptr);
  return text.substr(0, text.find('\0'));
}

std::string text_of(void* device, int what) {
  return text_from(
      [&](size_t size, void* to, size_t* needed) { return api().clGetDeviceInfo(device, what, size, to, needed); });
}

class OpenClDriver final : public Driver {
 public:
  OpenClDriver(void* device, const Properties& properties)
      : device_(device),
        name_(properties.name),
        free_bytes_(properties.memory_bytes),
        largest_(std::min(number_of<uint64_t>(device, kLargestAllocation), uint64_t{1} << kOffsetBits)) {
    int status = 0;
    context_ = api().clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &status);
    check(status, "clCreateContext");
    queue_ = api().clCreateCommandQueue(context_, device_, 0, &status);
    check(status, "clCreateCommandQueue");
    if ((number_of<uint64_t>(device, kFloat32Features) & kRoundsDivision) != 0)
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
  }

  // Most drivers find memory for a buffer only when it is first used, so the count is kept here.
  std::byte* allocate(size_t bytes) override {
    const std::lock_guard lock(mutex_);
    if (bytes > largest_ || bytes > free_bytes_) return nullptr;
    int status = 0;
    void* buffer = api().clCreateBuffer(context_, kReadWrite, bytes, nullptr, &status);
    if (is_out_of_memory(status) || status == kOutOfResources || status == kInvalidBufferSize) return nullptr;
    check(status, "clCreateBuffer");
    if (vacant_.empty()) {
      vacant_.push_back(buffers_.size());
      buffers_.emplace_back();
    }
    const size_t number = vacant_.back();
    vacant_.pop_back();
    buffers_[number] = {buffer, bytes};
    free_bytes_ -= bytes;
    return reinterpret_cast<std::byte*>(number << kOffsetBits);  // NOLINT(performance-no-int-to-ptr)
  }

  void release(std::byte* memory) override {
    const std::lock_guard lock(mutex_);
    const size_t number = reinterpret_cast<uintptr_t>(memory) >> kOffsetBits;
    api().clReleaseMemObject(buffers_[number].handle);
    free_bytes_ += buffers_[number].bytes;
    vacant_.push_back(number);
  }

  void upload(std::byte* to, const std::byte* from, size_t bytes) override {
    std::unique_lock lock(mutex_);
    const auto [buffer, offset] = place_of(to);
    const bool is_staged = staged_bytes_ + bytes <= kMostStagedBytes;
    if (is_staged) {
      from = staged_.emplace_back(from, from + bytes).data();
      staged_bytes_ += bytes;
    }
    check(api().clEnqueueWriteBuffer(queue_, buffer, 0, offset, bytes, from, 0, nullptr, nullptr),
          "clEnqueueWriteBuffer");
    if (is_staged) return count_command(lock);
    lock.unlock();
    wait();
  }

  void download(std::byte* to, const std::byte* from, size_t bytes) override {
    std::unique_lock lock(mutex_);
    const auto [buffer, offset] = place_of(from);
    check(api().clEnqueueReadBuffer(queue_, buffer, 0, offset, bytes, to, 0, nullptr, nullptr), "clEnqueueReadBuffer");
    lock.unlock();
    wait();
  }

  void copy(std::byte* to, const std::byte* from, size_t bytes) override {
    std::unique_lock lock(mutex_);
    const Place source = place_of(from), target = place_of(to);
    check(api().clEnqueueCopyBuffer(queue_, source.buffer, target.buffer, source.offset, target.offset, bytes, 0,
                                    nullptr, nullptr),
          "clEnqueueCopyBuffer");
    count_command(lock);
  }

  void flush() override { check(api().clFlush(queue_), "clFlush"); }

  void wait() override {
    std::vector<std::vector<std::byte>> staged;
    {
      const std::lock_guard lock(mutex_);
      staged.swap(staged_);
      staged_bytes_ = queued_ = 0;
    }
    check(api().clFinish(queue_), "clFinish");
  }

  std::string compile(const std::string& source) override {
    if (keeps_source_) return source;
    const Built program = build(source);
    size_t size = 0;
    check(api().clGetProgramInfo(program.get(), kBinarySizes, sizeof size, &size, nullptr), "clGetProgramInfo");
    std::string binary(size, '\0');
    char* to = binary.data();
    check(api().clGetProgramInfo(program.get(), kBinaries, sizeof to, static_cast<void*>(&to), nullptr),
          "clGetProgramInfo");
    return binary;
  }

  void* load(const std::string& binary) override {
    if (keeps_source_) return build(binary).release();
    int status = 0;
    const size_t size = binary.size();
    const char* bytes = binary.data();
    void* program = api().clCreateProgramWithBinary(context_, 1, &device_, &size, &bytes, nullptr, &status);
    if (status != 0) return nullptr;
    if (api().clBuildProgram(program, 1, &device_, options_.c_str(), nullptr, nullptr) == 0) return program;
    api().clReleaseProgram(program);
    return nullptr;
  }

  void* find_kernel(void* module, const std::string& name) override {
    int status = 0;
    void* kernel = api().clCreateKernel(module, name.c_str(), &status);
    check(status, "clCreateKernel");
    return kernel;
  }

  // The arguments belong to the kernel until it is queued, hence the lock.
  void launch(void* kernel, int64_t blocks, Span<std::byte*> arrays, const std::string& numbers) override {
    std::unique_lock lock(mutex_);
    unsigned count = 0;
    const auto pass = [&](const void* value, size_t bytes) {
      check(api().clSetKernelArg(kernel, count++, bytes, value), "clSetKernelArg");
    };
    for (const std::byte* array : arrays) {
      const Place place = place_of(array);
      pass(static_cast<const void*>(&place.buffer), sizeof place.buffer);
      pass(&place.offset, sizeof place.offset);
    }
    if (!numbers.empty()) pass(numbers.data(), numbers.size());
    const size_t in_block = kBlockThreads, in_all = blocks * kBlockThreads;
    check(api().clEnqueueNDRangeKernel(queue_, kernel, 1, nullptr, &in_all, &in_block, 0, nullptr, nullptr),
          "clEnqueueNDRangeKernel");
    count_command(lock);
  }

  Routine plan_product(const Product& product) override {
    const bool is_plain = product.result == product.operands && product.epilogue == Product::Epilogue{};
    if (!is_plain || is_half(product.operands) || blas_api() == nullptr) return {};
    return [this, product](std::byte* const* data) {
      product.operands == float32 ? multiply<float>(blas_api()->CLBlastSgemmStridedBatched, product, data)
                                  : multiply<double>(blas_api()->CLBlastDgemmStridedBatched, product, data);
    };
  }

 private:
  using Built = std::unique_ptr<void, int (*)(void*)>;
  struct Allocation {
    void* handle = nullptr;
    size_t bytes = 0;
  };
  struct Place {
    void* buffer;
    uint64_t offset;
  };

  static bool is_out_of_memory(int status) { return status == kAllocationFailure || status == kOutOfHostMemory; }

  void check(int status, const char* call) const {
    if (status == 0) return;
    if (is_out_of_memory(status)) throw MemoryError(fmt::format("{} ran out of memory, in {}", name_, call));
    throw InternalError(fmt::format("{} failed on {}, with the error code {}", call, name_, status));
  }

  Built build(const std::string& source) {
    int status = 0;
    const char* text = source.c_str();
    Built program(api().clCreateProgramWithSource(context_, 1, &text, nullptr, &status), api().clReleaseProgram);
    check(status, "clCreateProgramWithSource");
    if (api().clBuildProgram(program.get(), 1, &device_, options_.c_str(), nullptr, nullptr) != 0) {
      const std::string log = text_from([&](size_t size, void* to, size_t* needed) {
        return api().clGetProgramBuildInfo(program.get(), device_, kBuildLog, size, to, needed);
      });
      throw InternalError(fmt::format("the OpenCL compiler of {} refused a kernel", name_), {.detail = log});
    }
    return program;
  }

  // Needs the lock.
  Place place_of(const std::byte* address) const {
    const auto bits = reinterpret_cast<uintptr_t>(address);
    return {buffers_[bits >> kOffsetBits].handle, bits & ((uint64_t{1} << kOffsetBits) - 1)};
  }

  void count_command(std::unique_lock<std::mutex>& lock) {
    if (++queued_ < kMostQueuedCommands) return;
    lock.unlock();
    wait();
  }

  template <class T, class Gemm>
  void multiply(Gemm gemm, const Product& product, std::byte* const* data) {
    std::unique_lock lock(mutex_);
    const Place a = place_of(data[0]), b = place_of(data[1]), c = place_of(data[2]);
    const Product::Operand &lhs = product.lhs, &rhs = product.rhs;
    const auto form = [](const Product::Operand& x) { return x.column_stride == 1 ? kAsItIs : kTransposed; };
    const auto leading = [](const Product::Operand& x) { return std::max(x.row_stride, x.column_stride); };
    check(gemm(kRowMajor, form(lhs), form(rhs), product.rows, product.columns, product.depth, T{1},  //
               a.buffer, a.offset / sizeof(T) + lhs.offset, leading(lhs), lhs.batch_stride,          //
               b.buffer, b.offset / sizeof(T) + rhs.offset, leading(rhs), rhs.batch_stride, T{0},    //
               c.buffer, c.offset / sizeof(T), product.columns, product.rows * product.columns,      //
               product.batch, &queue_, nullptr),
          "CLBlast's product");
    count_command(lock);
  }

  void *device_, *context_ = nullptr, *queue_ = nullptr;
  std::string name_, options_ = kOptions;
  // PoCL has a cache of its own, and compiles each kernel a second time if it is asked for a binary.
  bool keeps_source_ = text_of(device_, kVersion).find("PoCL") != std::string::npos;
  std::mutex mutex_;
  uint64_t free_bytes_, largest_;
  std::vector<Allocation> buffers_{1};  // none has the number 0, so no address is null
  std::vector<size_t> vacant_;
  std::vector<std::vector<std::byte>> staged_;
  size_t staged_bytes_ = 0;
  int queued_ = 0;
};

// What the device lacks that our kernels need, if anything.
const char* lack_of(void* device) {
  if (number_of<unsigned>(device, kHasCompiler) == 0) return "a compiler";
  if (const std::string version = text_of(device, kVersion); version < "OpenCL 1.2") return "OpenCL 1.2";
  if (number_of<size_t>(device, kMostBlockThreads) < kBlockThreads) return "work-groups of 256";
  return number_of<uint64_t>(device, kSharedMemoryBytes) < kNeededSharedBytes ? "32 KiB of local memory" : nullptr;
}

Properties properties_of(void* device) {
  const std::string name = text_of(device, kName);
  return {.dialect = Dialect::kOpenCl,
          .name = name,
          .compiler =
              fmt::format("{}; {}; {}; {}", name, text_of(device, kVersion), text_of(device, kDriverVersion), kOptions),
          .memory_bytes = number_of<int64_t>(device, kMemoryBytes),
          .argument_bytes = number_of<int64_t>(device, kArgumentBytes),
          .has_float64 = text_of(device, kExtensions).find("cl_khr_fp64") != std::string::npos,
          .is_cpu = (number_of<uint64_t>(device, kType) & kTypeCpu) != 0};
}

std::vector<void*> handles_from(const std::function<int(unsigned, void**, unsigned*)>& get) {
  unsigned count = 0;
  if (get(0, nullptr, &count) != 0 || count == 0) return {};
  std::vector<void*> handles(count);
  return get(count, handles.data(), nullptr) == 0 ? handles : std::vector<void*>();
}

}  // namespace

std::vector<FoundDevice> find_opencl_devices() {
  const std::vector<void*> platforms = handles_from(api().clGetPlatformIDs);
  if (platforms.empty()) throw Missing{"the OpenCL loader is there, but no driver is installed for it"};
  std::vector<FoundDevice> found;
  std::string reason = "the OpenCL drivers found no device";
  for (void* platform : platforms) {
    const auto get = [&](unsigned most, void** to, unsigned* count) {
      return api().clGetDeviceIDs(platform, kTypeCpu | kTypeGpu | kTypeAccelerator, most, to, count);
    };
    for (void* device : handles_from(get)) {
      const Properties properties = properties_of(device);
      if (const char* lack = lack_of(device)) {
        reason = fmt::format("{} lacks {}", properties.name, lack);
      } else {
        found.push_back({properties, [=] { return std::make_unique<OpenClDriver>(device, properties); }});
      }
    }
  }
  if (found.empty()) throw Missing{reason};
  std::stable_partition(found.begin(), found.end(), [](const FoundDevice& each) { return !each.properties.is_cpu; });
  return found;
}

}  // namespace lisse::gpu
