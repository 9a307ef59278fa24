// cuDNN's graphs of operations. The real library needs no GPU to check a graph and to compile a plan for one, so every
// descriptor goes to it too, and it gives all the answers. Only the running is ours, an operation at a time.
//
// FAKE_CUDA_DEVICE describes the GPU, in the library's JSON.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "real_cudnn.h"

#define REAL(name) REAL_IN("graph", name)

namespace {

void* real_device() {
  static void* const device = [] {
    const std::string json = getenv("FAKE_CUDA_DEVICE");
    void* made = nullptr;
    require(REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made) == 0 &&
                REAL(cudnnBackendSetAttribute)(made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                               json.size() + 1, json.c_str()) == 0 &&
                REAL(cudnnBackendFinalize)(made) == 0,
            "cuDNN refused the description of the device");
    return made;
  }();
  return device;
}

// A copy of a real descriptor, with copies of those that it names.
struct Description {
  cudnnBackendDescriptorType_t type;
  std::map<int, std::vector<int64_t>> numbers;
  std::map<int, std::vector<Description>> parts;

  int64_t number(int name) const { return numbers.at(name)[0]; }
  const Description& part(int name) const { return parts.at(name)[0]; }
};
std::map<void*, Description> descriptions;

using Index = std::array<int64_t, 4>;

// Its elements are row-major. An axis that is shorter than an index's, as that of shared heads is, is stretched.
struct Tensor {
  explicit Tensor(const Description& tensor) {
    std::ranges::copy(tensor.numbers.at(CUDNN_ATTR_TENSOR_DIMENSIONS), sizes.begin());
    elements.resize(sizes[0] * sizes[1] * sizes[2] * sizes[3]);
  }
  double& at(const Index& index, const Index& within) {
    int64_t offset = 0;
    for (int axis = 0; axis < 4; ++axis) offset = offset * sizes[axis] + index[axis] * sizes[axis] / within[axis];
    return elements[offset];
  }
  void for_each(const std::function<void(const Index&, double&)>& visit) {
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      Index index;
      for (int64_t axis = 3, rest = i; axis >= 0; rest /= sizes[axis--]) index[axis] = rest % sizes[axis];
      visit(index, elements[i]);
    }
  }

  Index sizes;
  std::vector<double> elements;
};

double pointwise(int64_t mode, double x, double y, double test) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD: return x + y;
    case CUDNN_POINTWISE_SUB: return x - y;
    case CUDNN_POINTWISE_MUL: return x * y;
    case CUDNN_POINTWISE_DIV: return x / y;
    case CUDNN_POINTWISE_EXP: return exp(x);
    case CUDNN_POINTWISE_LOG: return log(x);
    case CUDNN_POINTWISE_CMP_GT: return x > y;
    case CUDNN_POINTWISE_CMP_GE: return x >= y;
    case CUDNN_POINTWISE_BINARY_SELECT: return test != 0 ? x : y;
    default: return require(false, "a pointwise operation is unknown"), 0;
  }
}

class Run {
 public:
  Run(const Description& graph, const Description& pack) : steps_(graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    const std::vector<int64_t>& numbers = pack.numbers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    for (size_t i = 0; i < numbers.size(); ++i)
      addresses_[numbers[i]] = (char*)pack.numbers.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[i];
    // The host's numbers are read during the call.
    for (const Description& step : steps_) {
      for (const auto& [name, part] : step.parts) {
        const bool is_tensor = part[0].type == CUDNN_BACKEND_TENSOR_DESCRIPTOR;
        if (is_tensor && part[0].number(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) read(part[0]);
      }
    }
  }

  void operator()() const {
    for (Run run = *this; const Description& step : steps_) {
      switch (step.type) {
        case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: run.map(step); break;
        case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: run.multiply(step); break;
        case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: run.reduce(step); break;
        case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: run.transpose(step); break;
        default: require(false, "an operation is unknown");
      }
    }
  }

 private:
  char* address(const Description& tensor, const Index& index) const {
    const int64_t type = tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE);
    char* address = addresses_.at(tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID));
    require(tensor.number(CUDNN_ATTR_TENSOR_IS_BY_VALUE) ||
                size_t(address) % tensor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0,
            "a tensor is less aligned than was promised");
    for (int axis = 0; axis < 4; ++axis) {
      address += index[axis] * tensor.numbers.at(CUDNN_ATTR_TENSOR_STRIDES)[axis] *
                 (type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16 ? 2 : 4);
    }
    return address;
  }

  Tensor& read(const Description& tensor) {
    const auto [known, is_new] = values_.try_emplace(tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID), tensor);
    if (!is_new) return known->second;
    known->second.for_each([&](const Index& index, double& element) {
      const char* x = address(tensor, index);
      switch (tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE)) {
        case CUDNN_DATA_HALF: element = *(_Float16*)x; break;
        case CUDNN_DATA_BFLOAT16: element = std::bit_cast<float>(uint32_t{*(uint16_t*)x} << 16); break;
        case CUDNN_DATA_INT32: element = *(int32_t*)x; break;
        default: element = *(float*)x;
      }
    });
    return known->second;
  }

  void write(const Description& tensor, const std::function<double(const Index&, const Index&)>& element_at) {
    Tensor& result = values_.try_emplace(tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID), tensor).first->second;
    result.for_each([&](const Index& index, double& element) {
      element = element_at(index, result.sizes);
      if (tensor.number(CUDNN_ATTR_TENSOR_IS_VIRTUAL)) return;
      char* x = address(tensor, index);
      switch (tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE)) {
        case CUDNN_DATA_HALF: *(_Float16*)x = element; break;
        case CUDNN_DATA_BFLOAT16: *(uint16_t*)x = (std::bit_cast<uint32_t>(float(element)) + 0x8000) >> 16; break;
        default: *(float*)x = element;
      }
    });
  }

  void map(const Description& step) {
    const Description& settings = step.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const int64_t mode = settings.number(CUDNN_ATTR_POINTWISE_MODE);
    write(step.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC), [&](const Index& index, const Index& sizes) -> double {
      if (mode == CUDNN_POINTWISE_GEN_INDEX) return index[settings.number(CUDNN_ATTR_POINTWISE_AXIS)];
      const auto operand = [&](int name) {
        return step.parts.contains(name) ? read(step.part(name)).at(index, sizes) : 0;
      };
      return pointwise(mode, operand(CUDNN_ATTR_OPERATION_POINTWISE_XDESC),
                       operand(CUDNN_ATTR_OPERATION_POINTWISE_BDESC), operand(CUDNN_ATTR_OPERATION_POINTWISE_TDESC));
    });
  }

  void multiply(const Description& step) {
    Tensor &a = read(step.part(CUDNN_ATTR_OPERATION_MATMUL_ADESC)),
           &b = read(step.part(CUDNN_ATTR_OPERATION_MATMUL_BDESC));
    write(step.part(CUDNN_ATTR_OPERATION_MATMUL_CDESC), [&](const Index& i, const Index& n) {
      const int64_t depth = a.sizes[3];
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k)
        sum += a.at({i[0], i[1], i[2], k}, {n[0], n[1], n[2], depth}) *
               b.at({i[0], i[1], k, i[3]}, {n[0], n[1], depth, n[3]});
      return sum;
    });
  }

  void reduce(const Description& step) {
    const Description& result = step.part(CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
    const bool adds =
        step.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC).number(CUDNN_ATTR_REDUCTION_OPERATOR) == CUDNN_REDUCE_TENSOR_ADD;
    Tensor &x = read(step.part(CUDNN_ATTR_OPERATION_REDUCTION_XDESC)), totals(result);
    std::ranges::fill(totals.elements, adds ? 0 : -INFINITY);
    x.for_each([&](const Index& index, double& element) {
      double& total = totals.at(index, x.sizes);
      total = adds ? total + element : std::max(total, element);
    });
    write(result, [&](const Index& index, const Index& sizes) { return totals.at(index, sizes); });
  }

  // A reshape reads the same memory with other sizes and strides.
  void transpose(const Description& step) {
    const Description &from = step.part(CUDNN_ATTR_OPERATION_RESHAPE_XDESC),
                      &to = step.part(CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
    for (const int name : {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_ATTR_TENSOR_STRIDES}) {
      const std::vector<int64_t>& n = from.numbers.at(name);
      require(to.numbers.at(name) == std::vector{n[0], n[1], n[3], n[2]}, "a reshape is no transpose");
    }
    Tensor& x = read(from);
    write(to, [&](const Index& i, const Index&) { return x.at({i[0], i[1], i[3], i[2]}, x.sizes); });
  }

  std::vector<Description> steps_;
  std::map<int64_t, char*> addresses_;
  std::map<int64_t, Tensor> values_;
};

}  // namespace

size_t cudnnGetVersion() { return REAL(cudnnGetVersion)(); }

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, void** made) {
  if (const cudnnStatus_t status = REAL(cudnnBackendCreateDescriptor)(type, made)) return status;
  descriptions[*made] = {type};
  const int place = type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR       ? CUDNN_ATTR_ENGINEHEUR_DEVICEPROP
                    : type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ? CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP
                                                                      : -1;
  if (place < 0) return CUDNN_STATUS_SUCCESS;
  void* device = real_device();
  return REAL(cudnnBackendSetAttribute)(*made, cudnnBackendAttributeName_t(place), CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                        &device);
}
cudnnStatus_t cudnnBackendDestroyDescriptor(void* descriptor) {
  return REAL(cudnnBackendDestroyDescriptor)(descriptor);
}
cudnnStatus_t cudnnBackendFinalize(void* descriptor) { return REAL(cudnnBackendFinalize)(descriptor); }

cudnnStatus_t cudnnBackendSetAttribute(void* descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  if (type == CUDNN_TYPE_HANDLE) return CUDNN_STATUS_SUCCESS;  // the device's description takes its place
  Description& own = descriptions.at(descriptor);
  for (int64_t i = 0; i < count; ++i) {
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      own.parts[name].push_back(descriptions.at(((void**)values)[i]));
    } else {
      const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR;
      own.numbers[name].push_back(is_wide                      ? ((int64_t*)values)[i]
                                  : type == CUDNN_TYPE_BOOLEAN ? ((bool*)values)[i]
                                                               : ((int*)values)[i]);
    }
  }
  return REAL(cudnnBackendSetAttribute)(descriptor, name, type, count, values);
}

// A configuration that a search gives stands here for that search's graph.
cudnnStatus_t cudnnBackendGetAttribute(void* descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t most, int64_t* count, void* values) {
  for (int64_t i = 0; name == CUDNN_ATTR_ENGINEHEUR_RESULTS && i < most; ++i)
    descriptions.at(((void**)values)[i]) = descriptions.at(descriptor).part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  return REAL(cudnnBackendGetAttribute)(descriptor, name, type, most, count, values);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, void* plan, void* pack) {
  cudaStream_t stream = nullptr;
  int64_t bytes = 0, count = 0;
  cudnnGetStream(handle, &stream);
  cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count, &bytes);
  queue(stream, [bytes, workspace = (void*)descriptions.at(pack).number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)] {
    memset(workspace, 0xff, bytes);
  });
  queue(stream, Run(descriptions.at(plan).part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG), descriptions.at(pack)));
  return CUDNN_STATUS_SUCCESS;
}
