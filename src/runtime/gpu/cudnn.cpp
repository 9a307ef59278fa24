// cuDNN's handle, and convolutions.

#include "runtime/gpu/cudnn.h"

#include <array>

#include "base/format.h"
#include "runtime/gpu/settings.h"

namespace lisse::gpu::cuda {
namespace {

Handle create(int (*make)(void**), int (*destroy)(void*)) {
  void* made = nullptr;
  check_dnn(make(&made));
  return own(made, destroy);
}

struct Descriptors {
  Handle input = create(dnn()->cudnnCreateTensorDescriptor, dnn()->cudnnDestroyTensorDescriptor);
  Handle result = create(dnn()->cudnnCreateTensorDescriptor, dnn()->cudnnDestroyTensorDescriptor);
  Handle kernel = create(dnn()->cudnnCreateFilterDescriptor, dnn()->cudnnDestroyFilterDescriptor);
  Handle geometry = create(dnn()->cudnnCreateConvolutionDescriptor, dnn()->cudnnDestroyConvolutionDescriptor);

  // Says whether cuDNN took it all.
  bool describe(const Convolution& c) const {
    const int type = dnn_code_of(c.dtype);
    // Left to itself, cuDNN would multiply float32 in TF32.
    const bool uses_tensor_cores = is_half(c.dtype) || (c.dtype == float32 && allows_tf32());
    const auto set_tensor = [&](const Handle& tensor, int channels, std::array<int, 2> space) {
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

}  // namespace

const DnnApi* dnn() {
  static const DnnApi* const functions = load_optional<DnnApi>();
  return functions;
}

void check_dnn(int status) {
  if (status != 0) throw InternalError(fmt::format("cuDNN failed: {}", dnn()->cudnnGetErrorString(status)));
}

int dnn_code_of(DType dtype) {
  if (!is_floating(dtype)) return dtype == bool_ ? kDnnBool : kDnnInt32;
  return dtype == float64 ? kDnn64 : dtype == float32 ? kDnn32 : dtype == float16 ? kDnn16 : kDnnBrain16;
}

std::unique_ptr<Dnn> Dnn::open(const Context& context) {
  const Context::Scope scope(context);
  void* handle = nullptr;
  if (dnn() == nullptr || dnn()->cudnnCreate(&handle) != 0) return nullptr;
  return std::make_unique<Dnn>(context, handle);
}

Routine Dnn::in_turn(Routine call) {
  return [this, call = std::move(call)](std::byte* const* data) {
    const std::lock_guard lock(mutex_);
    const Context::Scope scope(context_);
    check_dnn(dnn()->cudnnSetStream(handle_, context_.stream()));
    call(data);
  };
}

PlannedRoutine Dnn::plan(const Convolution& convolution) {
  const std::lock_guard lock(mutex_);
  const Context::Scope scope(context_);
  const Descriptors d;
  // Each of the eight algorithms may be listed with tensor cores and without. The descriptor says which is allowed, so
  // it is the size of the workspace that shows whether an algorithm will do.
  std::array<Candidate, 16> candidates{};
  int found = 0;
  if (!d.describe(convolution) || dnn()->cudnnGetConvolutionForwardAlgorithm_v7(
                                      handle_, d.input.get(), d.kernel.get(), d.geometry.get(), d.result.get(),
                                      candidates.size(), &found, candidates.data()) != 0) {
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
      check_dnn(dnn()->cudnnConvolutionForward(handle_, scale_for(dtype, 1), d.input.get(), data[0], d.kernel.get(),
                                               data[1], d.geometry.get(), algorithm, data[3], bytes,
                                               scale_for(dtype, 0), d.result.get(), data[2]));
    };
    return {in_turn(run), static_cast<int64_t>(bytes)};
  }
  return {};
}

}  // namespace lisse::gpu::cuda
