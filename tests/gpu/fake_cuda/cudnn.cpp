// cuDNN's handle, which is just a stream, and its convolutions, in float32 and with channels last.

#include <cudnn.h>

#include "common.h"

struct cudnnTensorStruct {
  int n, c, h, w;
  int at(int i, int k, int y, int x) const { return ((i * h + y) * w + x) * c + k; }
};
struct cudnnFilterStruct : cudnnTensorStruct {};
struct cudnnConvolutionStruct {
  int pad_h, pad_w, u, v, dilation_h, dilation_w, groups;
};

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
  queue(*(CUstream*)handle, [=] {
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
