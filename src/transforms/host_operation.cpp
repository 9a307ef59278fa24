#include "transforms/host_operation.h"

#include <algorithm>

#include "base/user_code.h"
#include "ir/stored.h"
#include "ir/trace.h"
#include "lisse/error.h"
#include "primitives/rules.h"
#include "runtime/float_mode.h"
#include "transforms/masks.h"
#include "transforms/tangents.h"

namespace lisse {
namespace {

template <class View>
std::vector<View> views_of(Types types, std::byte* const* data) {
  std::vector<View> views;
  views.reserve(types.size());
  for (const ArrayType& type : types) views.push_back({type, *data++});
  return views;
}

// The views of one example. An array that isn't mapped is shared by all.
template <class View>
std::vector<View> example_of(std::vector<View> views, const Mask& mapped, int64_t example) {
  for (size_t i = 0; i < views.size(); ++i) {
    if (!mapped[i]) continue;
    views[i].type.shape.erase(views[i].type.shape.begin());
    views[i].bytes += example * views[i].type.nbytes();
  }
  return views;
}

}  // namespace

Arrays HostOperation::run(Inputs in) const {
  const std::vector<ArrayType> types = types_of(in);
  std::vector<Buffer> buffers;
  for (const Array& operand : in) buffers.push_back(buffer_of(operand));
  Arrays results;
  for (const ArrayType& type : infer(types))
    results.push_back(stored_array(type, buffers.emplace_back(allocate_for(type))));
  std::vector<std::byte*> data;
  for (const Buffer& buffer : buffers) data.push_back(buffer.data());
  host_routine(types, current_location())(data.data());
  return results;
}

DimRule HostOperation::dims(Types in) const {
  DimRule rule;
  for (const ArrayType& type : in) rule.operand(rule.factors(type.shape));
  for (const ArrayType& type : infer(in)) rule.result(rule.factors(type.shape));
  return rule;
}

Duals HostOperation::jvp(Inputs primals, Inputs tangents) const {
  const std::vector<ArrayType> in = types_of(primals), out = infer(in);
  if (std::none_of(out.begin(), out.end(), [](const ArrayType& type) { return is_inexact(type.dtype); })) {
    return {bind(primals), Arrays(out.size())};
  }
  if (!definition_.jvp) {
    throw ValueError(fmt::format("{} has no derivative", definition_.name),
                     {.hint = "give it one with custom_jvp or custom_vjp, or apply stop_gradient to its operands"});
  }
  const flat::Duals duals = definition_.jvp(primals.to_vector(), instantiated(tangents, in));
  const std::string source = "the jvp rule of " + definition_.name;
  return {checked_results(duals.primals, out, source),
          checked_tangents(duals.tangents, out, ("tangent from " + source).c_str())};
}

Arrays HostOperation::transpose(Inputs cotangents, Inputs known, Types in) const {
  if (!definition_.transpose) {
    throw ValueError(
        fmt::format("reverse mode met {} applied to a tangent, but it has no transpose", definition_.name));
  }
  const Arrays results = definition_.transpose(instantiated(cotangents, infer(in)), known.to_vector(), in.to_vector());
  return checked_tangents(results, in, ("cotangent from the transpose rule of " + definition_.name).c_str());
}

std::optional<Batched> HostOperation::batch(Inputs in, const Mask& mapped, Dim size) const {
  std::vector<ArrayType> examples = types_of(in);
  for (size_t i = 0; i < in.size(); ++i) {
    if (mapped[i]) examples[i].shape.erase(examples[i].shape.begin());
  }
  const std::vector<ArrayType> types = batched_types(infer(examples), size);
  const Arrays results =
      definition_.batch ? definition_.batch(in.to_vector(), mapped, size) : looped(examples, mapped, size)->bind(in);
  return Batched{checked_results(results, types, "the vmap rule of " + definition_.name), Mask(types.size(), true)};
}

Op HostOperation::looped(const std::vector<ArrayType>& examples, const Mask& mapped, Dim size) const {
  const Op self = shared_from_this();
  OperationDefinition loop{
      .name = definition_.name,
      .result_types = [types = batched_types(infer(examples), size)](const std::vector<ArrayType>&) { return types; },
      .kernel =
          [self, this, mapped, size](const std::vector<KernelInput>& in, const std::vector<KernelOutput>& out) {
            const Mask all(out.size(), true);
            for (int64_t i = 0; i < size.value(); ++i) {
              definition_.kernel(example_of(in, mapped, i), example_of(out, all, i));
            }
          },
      .has_effect = definition_.has_effect};
  if (definition_.jvp) {
    const JvpRule one = [self](Inputs primals, Inputs tangents) { return self->jvp(primals, tangents); };
    loop.jvp = [rule = batched_jvp(one, mapped, size)](const Arrays& primals, const Arrays& tangents) {
      Duals out = rule(primals, tangents);
      return flat::Duals{std::move(out.primals), std::move(out.tangents)};
    };
  }
  if (definition_.transpose) {
    const TransposeRule one = [self, examples](Inputs out, Inputs in) { return self->transpose(out, in, examples); };
    loop.transpose = [rule = batched_transpose(one, mapped, size)](
                         const Arrays& out, const Arrays& in, const std::vector<ArrayType>&) { return rule(out, in); };
  }
  return make_op<HostOperation>(std::move(loop));
}

HostRoutine HostOperation::host_routine(Types in, Location where) const {
  return [self = shared_from_this(), this, in = in.to_vector(), out = infer(in), where](std::byte* const* data) {
    // The user's code finds the thread as it would outside any computation.
    const StandardFloatMode standard;
    const HostLockScope locked;
    const TraceScope eager(eager_trace());
    const LocationScope line(where);
    definition_.kernel(views_of<KernelInput>(in, data), views_of<KernelOutput>(out, data + in.size()));
  };
}

Operation::Operation(OperationDefinition definition, Caller /*caller*/) {
  if (!definition.result_types || !definition.kernel) {
    throw ValueError(fmt::format("the operation `{}` needs both result_types and a kernel", definition.name));
  }
  primitive_ = make_op<HostOperation>(std::move(definition));
}

Arrays Operation::operator()(const Arrays& operands, Caller /*caller*/) const {
  return static_cast<const Primitive*>(primitive_.get())->bind(operands);
}

void detail::require_kernel_dtype(const ArrayType& type, DType dtype) {
  if (type.dtype != dtype) throw DTypeError(fmt::format("a kernel asked for {} elements of a {} array", dtype, type));
}

}  // namespace lisse
