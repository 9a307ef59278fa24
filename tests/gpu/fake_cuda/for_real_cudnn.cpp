// What the real cuDNN and NVRTC look for in the driver, and Lisse never calls. A kernel of theirs is loaded in name
// only.

#define SUCCEEDS(name) \
  extern "C" int name() { return 0; }
#define GIVES(name, Type, value) \
  extern "C" int name(Type* to) { return *to = value, 0; }
#define UNSUPPORTED(name) \
  extern "C" int name() { return 801; }

GIVES(cuLibraryLoadData, void*, to)
GIVES(cuLibraryGetKernel, void*, to)
GIVES(cuKernelGetAttribute, int, 0)
SUCCEEDS(cuKernelSetAttribute)
SUCCEEDS(cuLibraryUnload)
UNSUPPORTED(cuCtxGetCurrent)
UNSUPPORTED(cuCtxGetLimit)
UNSUPPORTED(cuCtxPopCurrent)
UNSUPPORTED(cuCtxPushCurrent)
UNSUPPORTED(cuGetErrorName)
UNSUPPORTED(cuGetExportTable)
UNSUPPORTED(cuLaunchCooperativeKernel)
UNSUPPORTED(cuLaunchKernelEx)
UNSUPPORTED(cuLibraryLoadFromFile)
UNSUPPORTED(cuLinkAddData)
UNSUPPORTED(cuLinkComplete)
UNSUPPORTED(cuLinkCreate)
UNSUPPORTED(cuLinkDestroy)
UNSUPPORTED(cuOccupancyMaxPotentialClusterSize)
UNSUPPORTED(cuStreamGetCtx)
