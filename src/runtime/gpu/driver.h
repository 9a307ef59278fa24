// What Lisse needs of one GPU. CUDA and OpenCL implement it, and nothing else knows which is in use.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lisse/containers.h"
#include "lisse/dtype.h"

namespace lisse::gpu {

// Every kernel runs in blocks of this many threads.
inline constexpr int64_t kBlockThreads = 256;

enum class Dialect : uint8_t { kCuda, kOpenCl };

struct Properties {
  Dialect dialect = Dialect::kCuda;
  std::string name;
  std::string compiler;  // all that compiled code depends on, beside its source
  int64_t memory_bytes = 0;
  int64_t argument_bytes = 0;  // the most that a kernel may be passed
  bool has_float64 = true;
  bool is_cpu = false;
};

// A batch of products, whose results are dense and row-major.
struct Product {
  // In elements. Each matrix has a stride of 1 along its rows or along its columns.
  struct Operand {
    int64_t offset = 0, batch_stride = 0, row_stride = 0, column_stride = 0;
    int64_t alignment = 0;  // of its array, in bytes
  };
  enum class Activation : uint8_t { kNone, kRelu, kGelu };  // the last is the approximation by tanh
  // The result is activation(product + bias + residual). These arrays have the result's dtype.
  struct Epilogue {
    bool adds_bias = false;      // a vector, to each row
    bool adds_residual = false;  // laid out as the result is
    Activation activation = Activation::kNone;
    bool keeps_sum = false;  // what a GELU takes is a second result

    friend bool operator==(const Epilogue&, const Epilogue&) = default;
  };
  DType operands = float32, result = float32;
  int64_t batch = 1, rows = 0, columns = 0, depth = 0;
  Operand lhs, rhs;
  Epilogue epilogue{};
};

// Queues work on the arrays at these addresses.
using Routine = std::function<void(std::byte* const* data)>;

// A correlation of an input (batch, image..., groups, inputs) with a kernel (groups, outputs, window..., inputs), which
// gives (batch, result..., groups, outputs).
struct Convolution {
  DType dtype = float32;
  int batch = 1, groups = 1, inputs = 1, outputs = 1;
  std::array<int, 2> image{1, 1}, window{1, 1}, result{1, 1}, strides{1, 1}, dilation{1, 1}, padding{0, 0};
};

// Attention on 16-bit floats. The output, its slope and the operands' slopes are dense, with the axes (batch, rows,
// heads, features). The residual is each query's log-sum-exp, in float32, with the axes (batch, heads, queries).
struct Attention {
  static constexpr int64_t kUnbounded = -1;
  // In elements. Features are adjacent, and every row begins at a multiple of 16 bytes.
  struct Operand {
    int64_t offset = 0, batch_stride = 0, head_stride = 0, row_stride = 0;

    friend bool operator==(const Operand&, const Operand&) = default;
  };
  DType dtype = bfloat16;
  bool is_backward = false;
  int64_t batch = 1, heads = 1, key_heads = 1, queries = 0, keys = 0, features = 0, value_features = 0;
  int64_t behind = kUnbounded, ahead = kUnbounded;  // query i sees the keys from i - behind to i + ahead
  float scale = 1;
  Operand query, key, value;

  friend bool operator==(const Attention&, const Attention&) = default;
};

struct PlannedRoutine {
  Routine routine{};  // its last array is the workspace
  int64_t workspace_bytes = 0;
};

// Work is queued, and runs in order. Any thread may call. An address can be offset like a pointer, but not followed.
class Driver {
 public:
  virtual ~Driver() = default;

  // Null if the device has no room.
  virtual std::byte* allocate(size_t bytes) = 0;
  // Nothing that is queued may need the memory.
  virtual void release(std::byte* memory) = 0;

  // `from` may be overwritten as soon as this returns.
  virtual void upload(std::byte* to, const std::byte* from, size_t bytes) = 0;
  // Waits for the data, and so for all that was queued before.
  virtual void download(std::byte* to, const std::byte* from, size_t bytes) = 0;
  virtual void copy(std::byte* to, const std::byte* from, size_t bytes) = 0;
  // Makes sure that what is queued begins.
  virtual void flush() {}
  virtual void wait() = 0;

  // From the source of some kernels to bytes that can be stored.
  virtual std::string compile(const std::string& source) = 0;
  // Modules and their kernels last as long as the process. Null if the driver refuses the bytes.
  virtual void* load(const std::string& binary) = 0;
  virtual void* find_kernel(void* module, const std::string& name) = 0;
  // The kernel's arguments are the arrays, and then one struct if `numbers` isn't empty.
  virtual void launch(void* kernel, int64_t blocks, Span<std::byte*> arrays, const std::string& numbers) = 0;

  // Each gives a library's routine, which is empty if no library at hand computes this.
  // On the lhs, the rhs and the result, and then whichever there are of the bias, the residual and the sum.
  virtual Routine plan_product(const Product& product) = 0;
  // On the input, the kernel and the result.
  virtual PlannedRoutine plan_convolution(const Convolution& /*convolution*/) { return {}; }
  // On the query, the key, the value, the output and the residual. The backward pass then has the output's slope, and
  // those of the first three.
  virtual PlannedRoutine plan_attention(const Attention& /*attention*/) { return {}; }

  // A function that queues, at once, all that `work` would have. It is empty if the driver can't record.
  virtual std::function<void()> record(const std::function<void()>& /*work*/) { return {}; }
};

struct FoundDevice {
  Properties properties;
  std::function<std::unique_ptr<Driver>()> open;
};

// Both throw Missing if there are none.
std::vector<FoundDevice> find_cuda_devices();
std::vector<FoundDevice> find_opencl_devices();

}  // namespace lisse::gpu
