#include "runtime/gpu/cudnn_graph.h"

#include <algorithm>
#include <bit>

#include "lisse/error.h"

namespace lisse::gpu::cuda {
namespace {

using Tensor = DnnGraph::Tensor;

constexpr int64_t kAlignment = 16;
// What cuDNN asks of its workspace, with room to spare.
constexpr int64_t kWorkspaceAlignment = 256;

void require(int status) {
  if (status != 0) throw DnnGraph::Refusal{};
}

// The values must be of the type that `kind` names. They need last only until the descriptor is made.
struct Attribute {
  template <class T>
  Attribute(int name, int kind, const T& value) : name(name), kind(kind), values(static_cast<const void*>(&value)) {}
  Attribute(int name, int kind, const void* values, size_t count)
      : name(name), kind(kind), values(values), count(static_cast<int64_t>(count)) {}

  int name, kind;
  const void* values;
  int64_t count = 1;
};

Handle create(int type) {
  void* made = nullptr;
  require(dnn()->cudnnBackendCreateDescriptor(type, &made));
  return own(made, dnn()->cudnnBackendDestroyDescriptor);
}

void set(const Handle& descriptor, const Attribute& attribute) {
  require(dnn()->cudnnBackendSetAttribute(descriptor.get(), attribute.name, attribute.kind, attribute.count,
                                          attribute.values));
}

Handle finish(Handle descriptor, std::initializer_list<Attribute> attributes) {
  for (const Attribute& attribute : attributes) set(descriptor, attribute);
  require(dnn()->cudnnBackendFinalize(descriptor.get()));
  return descriptor;
}

Handle make(int type, std::initializer_list<Attribute> attributes) { return finish(create(type), attributes); }

// Gives the number of values that there are.
int64_t get(const Handle& descriptor, int name, int kind, int64_t most, void* values) {
  int64_t count = 0;
  require(dnn()->cudnnBackendGetAttribute(descriptor.get(), name, kind, most, &count, values));
  return count;
}

std::vector<Handle> results_of(const Handle& search) {
  std::vector<Handle> results(get(search, kSearchResults, kOfDescriptors, 0, nullptr));
  std::vector<void*> handles;
  for (Handle& result : results) handles.push_back((result = create(kConfiguration)).get());
  if (results.empty()) return results;
  const int64_t found =
      get(search, kSearchResults, kOfDescriptors, std::ssize(handles), static_cast<void*>(handles.data()));
  results.resize(std::min(found, std::ssize(results)));
  return results;
}

bool is_deterministic(const Handle& configuration) {
  const Handle engine = create(kEngine);
  void* handle = engine.get();
  get(configuration, kConfigurationEngine, kOfDescriptors, 1, static_cast<void*>(&handle));
  std::vector<int> notes(get(engine, kEngineNotes, kOfNotes, 0, nullptr));
  if (!notes.empty()) get(engine, kEngineNotes, kOfNotes, std::ssize(notes), notes.data());
  return std::ranges::count(notes, kNotDeterministic) == 0;
}

}  // namespace

Tensor Tensor::transposed() const {
  Tensor turned = *this;
  std::swap(turned.sizes[2], turned.sizes[3]);
  std::swap(turned.strides[2], turned.strides[3]);
  turned.descriptor = nullptr;
  return turned;
}

Tensor DnnGraph::add(Tensor tensor) { return add(tensor, std::nullopt); }

Tensor DnnGraph::number(DType dtype, double value) {
  return add({dtype}, dtype == float32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                                       : static_cast<uint32_t>(static_cast<int32_t>(value)));
}

Tensor DnnGraph::add(Tensor tensor, std::optional<uint32_t> bits) {
  const Four& n = tensor.sizes;
  if (tensor.strides == Four{}) tensor.strides = {n[1] * n[2] * n[3], n[2] * n[3], n[3], 1};
  const int64_t number = ++tensors_;
  const bool is_number = bits.has_value(), is_virtual = tensor.array < 0 && !is_number;
  tensor.descriptor = keep(make(kTensor, {{kTensorType, kOfDataTypes, dnn_code_of(tensor.dtype)},
                                          {kTensorSizes, kOfIntegers, n.data(), n.size()},
                                          {kTensorStrides, kOfIntegers, tensor.strides.data(), n.size()},
                                          {kTensorNumber, kOfIntegers, number},
                                          {kTensorAlignment, kOfIntegers, kAlignment},
                                          {kTensorIsVirtual, kOfBools, is_virtual},
                                          {kTensorIsOnHost, kOfBools, is_number}}));
  if (!is_virtual) arguments_.push_back({number, tensor.array, tensor.offset, bits.value_or(0)});
  return tensor;
}

Tensor DnnGraph::pointwise(int mode, Span<Tensor> operands, const Tensor& result, DType working, int64_t axis) {
  const Handle settings = create(kPointwise), step = create(kPointwiseStep);
  if (axis >= 0) set(settings, {kPointwiseAxis, kOfIntegers, axis});
  void* finished = keep(finish(
      settings, {{kPointwiseMode, kOfPointwiseModes, mode}, {kPointwiseType, kOfDataTypes, dnn_code_of(working)}}));
  constexpr int kOperands[] = {kPointwiseFirst, kPointwiseSecond, kPointwiseTest};
  for (size_t i = 0; i < operands.size(); ++i) set(step, {kOperands[i], kOfDescriptors, operands[i].descriptor});
  steps_.push_back(keep(finish(
      step, {{kPointwiseSettings, kOfDescriptors, finished}, {kPointwiseResult, kOfDescriptors, result.descriptor}})));
  return result;
}

Tensor DnnGraph::pointwise(int mode, Span<Tensor> operands) {
  return pointwise(mode, operands, add({float32, operands[0].sizes}));
}

Tensor DnnGraph::product(const Tensor& left, const Tensor& right, const Tensor& result) {
  void* settings = keep(make(kMatmul, {{kMatmulType, kOfDataTypes, kDnn32}}));
  steps_.push_back(keep(make(kMatmulStep, {{kMatmulLeft, kOfDescriptors, left.descriptor},
                                           {kMatmulRight, kOfDescriptors, right.descriptor},
                                           {kMatmulResult, kOfDescriptors, result.descriptor},
                                           {kMatmulSettings, kOfDescriptors, settings}})));
  return result;
}

Tensor DnnGraph::reduce(int mode, const Tensor& operand, const Tensor& result) {
  void* settings =
      keep(make(kReduction, {{kReductionType, kOfDataTypes, kDnn32}, {kReductionMode, kOfReductionModes, mode}}));
  steps_.push_back(keep(make(kReductionStep, {{kReductionSettings, kOfDescriptors, settings},
                                              {kReductionOperand, kOfDescriptors, operand.descriptor},
                                              {kReductionResult, kOfDescriptors, result.descriptor}})));
  return result;
}

Tensor DnnGraph::transpose(const Tensor& operand, DType dtype) {
  const Tensor turned = operand.transposed(), result = add({dtype, turned.sizes, turned.strides});
  steps_.push_back(keep(make(kViewStep, {{kViewOperand, kOfDescriptors, operand.descriptor},
                                         {kViewResult, kOfDescriptors, result.descriptor}})));
  return result;
}

PlannedRoutine DnnGraph::plan(void* handle, int workspace, int64_t reserved, int64_t most_bytes) && {
  void* graph = keep(make(kGraph, {{kGraphSteps, kOfDescriptors, static_cast<void*>(steps_.data()), steps_.size()},
                                   {kGraphHandle, kOfHandles, handle}}));
  const Handle search =
      make(kSearch, {{kSearchGraph, kOfDescriptors, graph}, {kSearchMode, kOfSearchModes, kUsualSearch}});
  keep(search);
  for (const Handle& configuration : results_of(search)) {
    void* const chosen = configuration.get();
    Handle plan;
    int64_t bytes = 0;
    try {
      if (!is_deterministic(configuration)) continue;
      plan = make(kPlan, {{kPlanHandle, kOfHandles, handle}, {kPlanConfiguration, kOfDescriptors, chosen}});
      get(plan, kPlanWorkspace, kOfIntegers, 1, &bytes);
    } catch (const Refusal&) {
      continue;
    }
    if (bytes > most_bytes) continue;
    keep(configuration);
    const auto run = [=, kept = std::move(kept_), arguments = std::move(arguments_)](std::byte* const* data) {
      std::vector<int64_t> numbers;
      std::vector<const void*> addresses;
      for (const Argument& argument : arguments) {
        numbers.push_back(argument.number);
        addresses.push_back(argument.array < 0 ? static_cast<const void*>(&argument.bits)
                                               : data[argument.array] + argument.offset);
      }
      std::byte* own = data[workspace] + reserved;
      own += -reinterpret_cast<uintptr_t>(own) % kWorkspaceAlignment;
      try {
        const Handle pack = make(
            kArguments, {{kArgumentNumbers, kOfIntegers, numbers.data(), numbers.size()},
                         {kArgumentAddresses, kOfAddresses, static_cast<void*>(addresses.data()), addresses.size()},
                         {kArgumentWorkspace, kOfAddresses, own}});
        check_dnn(dnn()->cudnnBackendExecute(handle, plan.get(), pack.get()));
      } catch (const Refusal&) {
        throw InternalError("cuDNN refused the arrays of a graph that it had planned");
      }
    };
    return {run, reserved + kWorkspaceAlignment + bytes};
  }
  throw Refusal{};
}

}  // namespace lisse::gpu::cuda
