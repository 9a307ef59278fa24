// cuDNN's handle, which is just a stream, and its convolutions. The descriptors are the real library's, and it says
// where a tensor's elements lie and what shape a result has. The choice of an algorithm and the arithmetic are ours.

#include "elements.h"
#include "real_cudnn.h"

#define REAL(name) REAL_IN("cnn", name)

namespace {

struct Elements {
  cudnnDataType_t type;
  int n, c, h, w, n_stride, c_stride, h_stride, w_stride;

  explicit Elements(cudnnTensorDescriptor_t x) {
    REAL(cudnnGetTensor4dDescriptor)(x, &type, &n, &c, &h, &w, &n_stride, &c_stride, &h_stride, &w_stride);
  }
  explicit Elements(cudnnFilterDescriptor_t filter) {
    cudnnTensorFormat_t format;
    REAL(cudnnGetFilter4dDescriptor)(filter, &type, &format, &n, &c, &h, &w);
    require(format == CUDNN_TENSOR_NHWC, "a filter isn't KRSC");
    c_stride = 1, w_stride = c, h_stride = w * c, n_stride = h * w * c;
  }

  cudaDataType real_type() const {
    return type == CUDNN_DATA_DOUBLE  ? CUDA_R_64F
           : type == CUDNN_DATA_FLOAT ? CUDA_R_32F
           : type == CUDNN_DATA_HALF  ? CUDA_R_16F
                                      : CUDA_R_16BF;
  }
  void* at(const void* data, int i, int k, int y, int x) const {
    return (char*)data + (i * n_stride + k * c_stride + y * h_stride + x * w_stride) * bytes_of(real_type());
  }
};

struct Geometry {
  int pad_h, pad_w, u, v, dilation_h, dilation_w, groups;
  cudnnConvolutionMode_t mode;
  cudnnDataType_t sums;
  cudnnMathType_t mathematics;

  explicit Geometry(cudnnConvolutionDescriptor_t g) {
    REAL(cudnnGetConvolution2dDescriptor)(g, &pad_h, &pad_w, &u, &v, &dilation_h, &dilation_w, &mode, &sums);
    REAL(cudnnGetConvolutionGroupCount)(g, &groups);
    REAL(cudnnGetConvolutionMathType)(g, &mathematics);
  }
};

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t) { return "a fake error"; }
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return in_context(), give<cudnnStatus_t>(handle, (void*)new CUstream);
}
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return give<cudnnStatus_t>((CUstream*)handle, stream);
}
cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  return give<cudnnStatus_t>(stream, *(CUstream*)handle);
}
#define DESCRIPTOR(Kind)                                                    \
  cudnnStatus_t cudnnCreate##Kind##Descriptor(cudnn##Kind##Struct** made) { \
    return REAL(cudnnCreate##Kind##Descriptor)(made);                       \
  }                                                                         \
  cudnnStatus_t cudnnDestroy##Kind##Descriptor(cudnn##Kind##Struct* made) { \
    return REAL(cudnnDestroy##Kind##Descriptor)(made);                      \
  }
DESCRIPTOR(Tensor)
DESCRIPTOR(Filter)
DESCRIPTOR(Convolution)
cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return REAL(cudnnSetTensor4dDescriptor)(tensor, format, type, n, c, h, w);
}
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return REAL(cudnnSetFilter4dDescriptor)(filter, type, format, k, c, h, w);
}
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t geometry, int pad_h, int pad_w, int u, int v,
                                              int dilation_h, int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t sums) {
  return REAL(cudnnSetConvolution2dDescriptor)(geometry, pad_h, pad_w, u, v, dilation_h, dilation_w, mode, sums);
}
cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t geometry, int groups) {
  return REAL(cudnnSetConvolutionGroupCount)(geometry, groups);
}
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t geometry, cudnnMathType_t type) {
  return REAL(cudnnSetConvolutionMathType)(geometry, type);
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
  const Elements X(x_shape), W(w_shape), Y(y_shape);
  const Geometry g(geometry);
  const cudaDataType type = X.real_type(), wide = type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F;
  int n, c, height, width;
  require(REAL(cudnnGetConvolution2dForwardOutputDim)(geometry, x_shape, w_shape, &n, &c, &height, &width) == 0 &&
              n == Y.n && c == Y.c && height == Y.h && width == Y.w && X.c == W.c * g.groups,
          "the shapes of a convolution don't fit");
  require(X.type == W.type && X.type == Y.type && g.sums == (wide == CUDA_R_64F ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
          "the dtypes of a convolution don't fit");
  require(algorithm == CUDNN_CONVOLUTION_FWD_ALGO_GEMM && g.mode == CUDNN_CROSS_CORRELATION &&
              read_element(wide, alpha) == 1 && read_element(wide, beta) == 0,
          "a convolution has the wrong settings");
  require(g.mathematics == (type == wide ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH), "tensor cores are misused");
  require((size_t(x) | size_t(w) | size_t(y) | size_t(workspace)) % 16 == 0, "an array isn't aligned");
  queue(*(CUstream*)handle, [=] {
    memset(workspace, 0xff, bytes);
    for (int element = 0; element < Y.n * Y.h * Y.w * Y.c; ++element) {
      const int k = element % Y.c, q = element / Y.c % Y.w, p = element / Y.c / Y.w % Y.h,
                n = element / Y.c / Y.w / Y.h;
      double sum = 0;
      for (int tap = 0; tap < W.h * W.w * W.c; ++tap) {
        const int c = tap % W.c, s = tap / W.c % W.w, r = tap / W.c / W.w;
        const int row = p * g.u - g.pad_h + r * g.dilation_h, column = q * g.v - g.pad_w + s * g.dilation_w;
        if (row < 0 || row >= X.h || column < 0 || column >= X.w) continue;
        sum += read_element(type, X.at(x, n, k / (Y.c / g.groups) * W.c + c, row, column)) *
               read_element(type, W.at(w, k, c, r, s));
      }
      write_element(type, Y.at(y, n, k, p, q), sum);
    }
  });
  return CUDNN_STATUS_SUCCESS;
}
