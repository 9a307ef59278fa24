// A stand-in for NVIDIA's driver, NVRTC, cuBLASLt, cuDNN and NCCL, written against their headers, with two devices. It
// lets the CUDA back end run where there is no GPU. A stream does nothing until it is waited for, so a missing wait
// shows. It proves that Lisse agrees with our reading of the documentation, and nothing about real hardware.

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <dlfcn.h>
#include <nccl.h>
#include <nvrtc.h>

#include <condition_variable>
#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

using Work = std::vector<std::function<void()>>;
struct CUstream_st {
  Work queued;
  bool is_capturing = false;
};
struct CUevent_st {
  CUstream stream = nullptr;
};
struct CUgraph_st : Work {};
struct CUgraphExec_st : Work {};
struct _nvrtcProgram : std::string {};

namespace {

constexpr size_t kMemoryBytes = size_t{1} << 30;
std::recursive_mutex mutex;
thread_local int contexts = 0;

void require(bool condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "fake CUDA: %s\n", what);
  abort();
}

CUresult in_context() {
  require(contexts > 0, "no context is current");
  return CUDA_SUCCESS;
}

CUresult queue(CUstream stream, std::function<void()> work) {
  const std::lock_guard lock(mutex);
  stream->queued.push_back(std::move(work));
  return in_context();
}

CUresult queue_copy(const void* from, void* to, size_t bytes, CUstream stream) {
  return queue(stream, [=] { memcpy(to, from, bytes); });
}

void* at(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

template <class Status = CUresult, class T, class Value>
Status give(T* to, Value value) {
  *to = static_cast<T>(value);
  return Status{};
}

}  // namespace

// ---- The driver

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "a fake error"); }
CUresult cuDriverGetVersion(int* version) { return give(version, 13000); }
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
CUresult cuStreamCreate(CUstream* stream, unsigned) { return in_context(), give(stream, new CUstream_st); }
CUresult cuStreamSynchronize(CUstream stream) {
  const std::lock_guard lock(mutex);
  require(!stream->is_capturing, "a stream was waited for while it was being captured");
  for (const auto& work : std::exchange(stream->queued, {})) work();
  return in_context();
}
CUresult cuEventCreate(CUevent* event, unsigned) { return in_context(), give(event, new CUevent_st); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return give(&event->stream, stream); }
CUresult cuEventSynchronize(CUevent event) { return event->stream ? cuStreamSynchronize(event->stream) : CUDA_SUCCESS; }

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

// ---- cuBLASLt

namespace {

struct Descriptor {
  std::map<int, int64_t> attributes;
  cudaDataType type{};
  int64_t rows = 0, columns = 0, leading = 0;

  int64_t operator[](int attribute) const { return attributes.contains(attribute) ? attributes.at(attribute) : 0; }
  int64_t bytes() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }
  char* address(const void* data, int64_t batch, int64_t row, int64_t column) const {
    return (char*)data +
           (batch * (*this)[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET] + column * leading + row) * bytes();
  }
  template <class Visit>
  auto visit(void* x, const Visit& visit) const {
    return type == CUDA_R_64F   ? visit(*(double*)x)
           : type == CUDA_R_32F ? visit(*(float*)x)
           : type == CUDA_R_16F ? visit(*(__half*)x)
                                : visit(*(__nv_bfloat16*)x);
  }
  double read(void* x) const {
    return visit(x,
                 [&](auto& element) { return type == CUDA_R_64F ? *(double*)x : double{static_cast<float>(element)}; });
  }
};

Descriptor& of(void* handle) { return *static_cast<Descriptor*>(handle); }

template <class Handle>
cublasStatus_t create(Handle* handle, const Descriptor& descriptor = {}) {
  return give<cublasStatus_t>(handle, static_cast<void*>(new Descriptor(descriptor)));
}
cublasStatus_t destroy(void* handle) { return delete &of(handle), CUBLAS_STATUS_SUCCESS; }

cublasStatus_t set(void* handle, int attribute, const void* value, size_t bytes, int wide_attribute) {
  require(bytes == (attribute == wide_attribute ? 8 : 4), "an attribute has the wrong size");
  memcpy(&(of(handle).attributes[attribute] = 0), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return in_context(), create(handle); }
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t, cudaDataType_t scale) {
  return create(handle, {{}, scale});
}
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  require(leading >= int64_t(rows), "a leading dimension is too small");
  return create(handle, {{}, type, int64_t(rows), int64_t(columns), leading});
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) { return create(handle); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  return set(handle, attribute, value, bytes, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                size_t bytes) {
  return set(handle, attribute, value, bytes, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t bytes) {
  return set(handle, attribute, value, bytes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}

// The algorithm holds the alignments that were promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t best[], int* found) {
  for (int i = 0; i < 4; ++i) best->algo.data[i] = of(preference)[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i];
  return give<cublasStatus_t>(found, 1);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void*, cublasLtMatrixLayout_t, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm, void*, size_t,
                              cudaStream_t stream) {
  const Descriptor op = of(operation), A = of(a_layout), B = of(b_layout), D = of(d_layout);
  const bool turns_a = op[CUBLASLT_MATMUL_DESC_TRANSA] == CUBLAS_OP_T,
             turns_b = op[CUBLASLT_MATMUL_DESC_TRANSB] == CUBLAS_OP_T;
  const int64_t depth = turns_a ? A.rows : A.columns;
  require(D.rows == (turns_a ? A.columns : A.rows) && D.columns == (turns_b ? B.rows : B.columns) &&
              depth == (turns_b ? B.columns : B.rows),
          "the shapes of a product don't fit");
  require(op.read((void*)alpha) == 1 && op.read((void*)beta) == 0, "a product is scaled");
  require(
      size_t(a) % algorithm->data[0] == 0 && size_t(b) % algorithm->data[1] == 0 && size_t(d) % algorithm->data[3] == 0,
      "a matrix is less aligned than was promised");
  queue(stream, [=] {
    for (int64_t element = 0;
         element < std::max<int64_t>(D[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT], 1) * D.rows * D.columns; ++element) {
      const int64_t i = element % D.rows, j = element / D.rows % D.columns, n = element / D.rows / D.columns;
      const bool has_bias = op[CUBLASLT_MATMUL_DESC_EPILOGUE] == CUBLASLT_EPILOGUE_BIAS;
      double sum = has_bias ? D.read(D.address((void*)op[CUBLASLT_MATMUL_DESC_BIAS_POINTER], 0, i, 0)) : 0;
      for (int64_t k = 0; k < depth; ++k)
        sum += A.read(turns_a ? A.address(a, n, k, i) : A.address(a, n, i, k)) *
               B.read(turns_b ? B.address(b, n, j, k) : B.address(b, n, k, j));
      D.visit(D.address(d, n, i, j), [&](auto& result) { result = sum; });
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

// ---- cuDNN, in float32 and with channels last

struct cudnnContext {
  CUstream stream = nullptr;
};
struct cudnnTensorStruct {
  int n, c, h, w;
  int at(int i, int k, int y, int x) const { return ((i * h + y) * w + x) * c + k; }
};
struct cudnnFilterStruct : cudnnTensorStruct {};
struct cudnnConvolutionStruct {
  int pad_h, pad_w, u, v, dilation_h, dilation_w, groups;
};

const char* cudnnGetErrorString(cudnnStatus_t) { return "a fake error"; }
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { return in_context(), give<cudnnStatus_t>(handle, new cudnnContext); }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return give<cudnnStatus_t>(&handle->stream, stream);
}
#define DESCRIPTOR(Kind)                                                    \
  cudnnStatus_t cudnnCreate##Kind##Descriptor(cudnn##Kind##Struct** made) { \
    return give<cudnnStatus_t>(made, new cudnn##Kind##Struct);              \
  }                                                                         \
  cudnnStatus_t cudnnDestroy##Kind##Descriptor(cudnn##Kind##Struct* made) { return delete made, CUDNN_STATUS_SUCCESS; }
DESCRIPTOR(Tensor)
DESCRIPTOR(Filter)
DESCRIPTOR(Convolution)
cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  *tensor = {n, c, h, w};
  return format == CUDNN_TENSOR_NHWC && type == CUDNN_DATA_FLOAT ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return cudnnSetTensor4dDescriptor(filter, format, type, k, c, h, w);
}
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t geometry, int pad_h, int pad_w, int u, int v,
                                              int dilation_h, int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t) {
  require(mode == CUDNN_CROSS_CORRELATION && pad_h >= 0 && pad_w >= 0, "a convolution is badly described");
  return give<cudnnStatus_t>(geometry, cudnnConvolutionStruct{pad_h, pad_w, u, v, dilation_h, dilation_w, 1});
}
cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t geometry, int groups) {
  return give<cudnnStatus_t>(&geometry->groups, groups);
}
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t, cudnnMathType_t type) {
  return require(type == CUDNN_FMA_MATH, "TF32 was allowed"), CUDNN_STATUS_SUCCESS;
}
// Only the second is deterministic.
cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t,
                                                     cudnnConvolutionDescriptor_t, cudnnTensorDescriptor_t, int,
                                                     int* found, cudnnConvolutionFwdAlgoPerf_t* best) {
  best[1] = {.algo = CUDNN_CONVOLUTION_FWD_ALGO_GEMM, .determinism = CUDNN_DETERMINISTIC};
  return give<cudnnStatus_t>(found, 2);
}
cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t,
                                                      cudnnConvolutionDescriptor_t, cudnnTensorDescriptor_t,
                                                      cudnnConvolutionFwdAlgo_t, size_t* bytes) {
  return give<cudnnStatus_t>(bytes, 1001);
}
cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x_shape,
                                      const void* x, cudnnFilterDescriptor_t w_shape, const void* w,
                                      cudnnConvolutionDescriptor_t geometry, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, size_t bytes, const void* beta, cudnnTensorDescriptor_t y_shape,
                                      void* y) {
  const cudnnTensorStruct X = *x_shape, W = *w_shape, Y = *y_shape;
  const cudnnConvolutionStruct g = *geometry;
  require(algorithm == CUDNN_CONVOLUTION_FWD_ALGO_GEMM && *(float*)alpha == 1 && *(float*)beta == 0 &&
              X.c == W.c * g.groups && Y.c == W.n &&
              Y.h == 1 + (X.h + 2 * g.pad_h - (W.h - 1) * g.dilation_h - 1) / g.u &&
              Y.w == 1 + (X.w + 2 * g.pad_w - (W.w - 1) * g.dilation_w - 1) / g.v,
          "the arguments of a convolution don't fit");
  queue(handle->stream, [=] {
    memset(workspace, 0xff, bytes);
    for (int element = 0; element < Y.n * Y.h * Y.w * Y.c; ++element) {
      const int k = element % Y.c, q = element / Y.c % Y.w, p = element / Y.c / Y.w % Y.h,
                n = element / Y.c / Y.w / Y.h;
      float& sum = static_cast<float*>(y)[element] = 0;
      for (int tap = 0; tap < W.h * W.w * W.c; ++tap) {
        const int c = tap % W.c, s = tap / W.c % W.w, r = tap / W.c / W.w;
        const int row = p * g.u - g.pad_h + r * g.dilation_h, column = q * g.v - g.pad_w + s * g.dilation_w;
        if (row < 0 || row >= X.h || column < 0 || column >= X.w) continue;
        sum += ((float*)x)[X.at(n, k / (Y.c / g.groups) * W.c + c, row, column)] * ((float*)w)[W.at(k, c, r, s)];
      }
    }
  });
  return CUDNN_STATUS_SUCCESS;
}

// ---- NCCL. Each call waits for its stream, and then passes bytes through mailboxes. Sums are of float32.

struct ncclComm {
  struct Group {
    std::mutex mutex;
    std::condition_variable changed;
    std::map<std::pair<int, int>, std::deque<std::string>> mail;
  };
  std::shared_ptr<Group> group;
  int rank, size;

  void send(const void* data, size_t bytes, int peer, CUstream stream) {
    cuStreamSynchronize(stream);
    const std::lock_guard lock(group->mutex);
    group->mail[{rank, peer}].emplace_back(static_cast<const char*>(data), bytes);
    group->changed.notify_all();
  }
  std::string receive(int peer) {
    std::unique_lock lock(group->mutex);
    std::deque<std::string>& box = group->mail[{peer, rank}];
    group->changed.wait(lock, [&] { return !box.empty(); });
    std::string bytes = std::move(box.front());
    box.pop_front();
    return bytes;
  }
  ncclResult_t sum(const void* input, size_t stride, void* output, size_t count, ncclDataType_t type, CUstream stream) {
    require(type == ncclFloat32, "only float32 is summed");
    for (int peer = 0; peer < size; ++peer)
      send(static_cast<const float*>(input) + peer * stride, 4 * count, peer, stream);
    memset(output, 0, 4 * count);
    for (int peer = 0; peer < size; ++peer) {
      const std::string terms = receive(peer);
      for (size_t i = 0; i < count; ++i)
        static_cast<float*>(output)[i] += reinterpret_cast<const float*>(terms.data())[i];
    }
    return ncclSuccess;
  }
};

static thread_local Work receptions;

const char* ncclGetErrorString(ncclResult_t) { return "a fake error"; }
ncclResult_t ncclCommInitAll(ncclComm_t* ends, int count, const int*) {
  const auto group = std::make_shared<ncclComm::Group>();
  for (int rank = 0; rank < count; ++rank) ends[rank] = new ncclComm{group, rank, count};
  return ncclSuccess;
}
ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t,
                           ncclComm_t end, cudaStream_t stream) {
  return end->sum(input, 0, output, count, type, stream);
}
ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t,
                               ncclComm_t end, cudaStream_t stream) {
  return end->sum(input, count, output, count, type, stream);
}
ncclResult_t ncclAllGather(const void* input, void* output, size_t bytes, ncclDataType_t, ncclComm_t end,
                           cudaStream_t stream) {
  for (int peer = 0; peer < end->size; ++peer) end->send(input, bytes, peer, stream);
  for (int peer = 0; peer < end->size; ++peer)
    end->receive(peer).copy(static_cast<char*>(output) + peer * bytes, bytes);
  return ncclSuccess;
}
ncclResult_t ncclSend(const void* input, size_t bytes, ncclDataType_t, int peer, ncclComm_t end, cudaStream_t stream) {
  return end->send(input, bytes, peer, stream), ncclSuccess;
}
ncclResult_t ncclRecv(void* output, size_t bytes, ncclDataType_t, int peer, ncclComm_t end, cudaStream_t stream) {
  cuStreamSynchronize(stream);
  receptions.push_back([=] { end->receive(peer).copy(static_cast<char*>(output), bytes); });
  return ncclSuccess;
}
ncclResult_t ncclGroupStart() { return ncclSuccess; }
ncclResult_t ncclGroupEnd() {
  for (const auto& receive : std::exchange(receptions, {})) receive();
  return ncclSuccess;
}
