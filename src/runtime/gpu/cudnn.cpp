// Convolutions by cuDNN.

#include <array>
#include <mutex>

#include "base/format.h"
#include "runtime/gpu/cuda.h"

namespace lisse::gpu::cuda {
namespace {

constexpr size_t kMostWorkspaceBytes = size_t{1} << 30;

using Descriptor = std::shared_ptr<void>;

const DnnApi* dnn() {
  static const DnnApi* const functions = load_optional<DnnApi>();
  return functions;
}

void require(int status) {
  if (status != 0) throw InternalError(fmt::format("cuDNN failed: {}", dnn()->cudnnGetErrorString(status)));
}

Descriptor create(int (*make)(void**), int (*destroy)(void*)) {
  void* made = nullptr;
  require(make(&made));
  return {made, destroy};
}

struct Descriptors {
  Descriptor input = create(dnn()->cudnnCreateTensorDescriptor, dnn()->cudnnDestroyTensorDescriptor);
  Descriptor result = create(dnn()->cudnnCreateTensorDescriptor, dnn()->cudnnDestroyTensorDescriptor);
  Descriptor kernel = create(dnn()->cudnnCreateFilterDescriptor, dnn()->cudnnDestroyFilterDescriptor);
  Descriptor geometry = create(dnn()->cudnnCreateConvolutionDescriptor, dnn()->cudnnDestroyConvolutionDescriptor);

  // Says whether cuDNN took it all.
  bool describe(const Convolution& c) const {
    const int type = c.dtype == float64   ? kDnn64
                     : c.dtype == float32 ? kDnn32
                     : c.dtype == float16 ? kDnn16
                                          : kDnnBrain16;
    // Left to itself, cuDNN would multiply float32 in TF32.
    const bool uses_tensor_cores = is_half(c.dtype) || (c.dtype == float32 && environment_flag("LISSE_TF32", false));
    const auto set_tensor = [&](const Descriptor& tensor, int channels, std::array<int, 2> space) {
      return dnn()->cudnnSetTensor4dDescriptor(tensor.get(), kChannelsLast, type, c.batch, channels, space[0],
                                               space[1]);
    };
    return set_tensor(input, c.groups * c.inputs, c.image) == 0 &&
           set_tensor(result, c.groups * c.outputs, c.result) == 0 &&
           dnn()->cudnnSetFilter4dDescriptor(kernel.get(), type, kChannelsLast, c.groups * c.outputs, c.inputs,
                                             c.window[0], c.window[1]) == 0 &&
           dnn()->cudnnSetConvolution2dDescriptor(geometry.get(), c.padding[0], c.padding[1], c.strides[0],
                                                  c.strides[1], c.dilation[0], c.dilation[1], kCorrelation,
                                                  c.dtype == float64 ? kDnn64 : kDnn32) == 0 &&
           dnn()->cudnnSetConvolutionGroupCount(geometry.get(), c.groups) == 0 &&
           dnn()->cudnnSetConvolutionMathType(geometry.get(), uses_tensor_cores ? kTensorCores : kNoTensorCores) == 0;
  }
};

class Dnn {
 public:
  explicit Dnn(const Context& context) : context_(context) {
    const Context::Scope scope(context);
    if (dnn()->cudnnCreate(&handle_) != 0) handle_ = nullptr;  // as when it was built for a later driver
  }

  // The choice is a heuristic's and not a timing's, so it is the same on every run.
  PlannedConvolution plan(const Convolution& convolution) {
    const std::lock_guard lock(mutex_);
    const Context::Scope scope(context_);
    const Descriptors d;
    std::array<Candidate, 8> candidates{};
    int found = 0;
    if (handle_ == nullptr || !d.describe(convolution) ||
        dnn()->cudnnGetConvolutionForwardAlgorithm_v7(handle_, d.input.get(), d.kernel.get(), d.geometry.get(),
                                                      d.result.get(), candidates.size(), &found,
                                                      candidates.data()) != 0) {
      return {};
    }
    for (const Candidate& candidate : Span(candidates.data(), found)) {
      size_t bytes = 0;
      if (candidate.status != 0 || candidate.determinism != kDeterministic ||
          dnn()->cudnnGetConvolutionForwardWorkspaceSize(handle_, d.input.get(), d.kernel.get(), d.geometry.get(),
                                                         d.result.get(), candidate.algorithm, &bytes) != 0 ||
          bytes > kMostWorkspaceBytes) {
        continue;
      }
      const auto run = [this, d, bytes, algorithm = candidate.algorithm,
                        dtype = convolution.dtype](std::byte* const* data) {
        const std::lock_guard running(mutex_);
        const Context::Scope current(context_);
        require(dnn()->cudnnSetStream(handle_, context_.stream()));
        require(dnn()->cudnnConvolutionForward(handle_, scale_for(dtype, 1), d.input.get(), data[0], d.kernel.get(),
                                               data[1], d.geometry.get(), algorithm, data[3], bytes,
                                               scale_for(dtype, 0), d.result.get(), data[2]));
      };
      return {run, static_cast<int64_t>(bytes)};
    }
    return {};
  }

 private:
  const Context& context_;
  void* handle_ = nullptr;
  std::mutex mutex_;  // a handle serves one thread at a time
};

}  // namespace

std::function<PlannedConvolution(const Convolution&)> convolution_planner(const Context& context) {
  if (dnn() == nullptr) return {};
  return
      [planner = std::make_shared<Dnn>(context)](const Convolution& convolution) { return planner->plan(convolution); };
}

}  // namespace lisse::gpu::cuda
