#include "ir/primitive.h"

#include "base/format.h"
#include "base/hash.h"
#include "ir/trace.h"
#include "loops/builder.h"

namespace lisse {
namespace {

std::vector<PrimitiveEntry>& registry() {
  static std::vector<PrimitiveEntry> entries;
  return entries;
}

}  // namespace

Arrays Primitive::bind(Inputs in) const {
  for (const Array& array : in) require_usable(array);
  return current_trace().process(*this, in);
}

Array Primitive::bind_one(Inputs in) const { return std::move(bind(in)[0]); }

size_t Primitive::hash() const {
  size_t hash = hash_.load(std::memory_order_relaxed);
  if (hash == 0) {
    hash = hash_combine(std::hash<std::string_view>()(name()), attributes().hash()) | 1;
    hash_.store(hash, std::memory_order_relaxed);
  }
  return hash;
}

bool Primitive::equals(const Primitive& other) const {
  return this == &other || (hash() == other.hash() && name() == other.name() && attributes() == other.attributes());
}

std::vector<ArrayType> Primitive::infer(Types in) const {
  std::vector<Shape> shapes = dims(in).result_shapes(in, name());
  const ElementType type = element(in);
  std::vector<ArrayType> types;
  types.reserve(shapes.size());
  for (Shape& shape : shapes) types.push_back({type.dtype, std::move(shape), type.weak});
  return types;
}

Array Primitive::tangent(Inputs /*primals*/, Inputs /*tangents*/, const Array& /*result*/) const {
  throw_missing("derivative");
}

Duals Primitive::jvp(Inputs primals, Inputs tangents) const {
  Arrays results = bind(primals);
  Arrays derivatives(results.size());
  if (!results.empty() && is_inexact(results[0].dtype())) derivatives[0] = tangent(primals, tangents, results[0]);
  return {std::move(results), std::move(derivatives)};
}

Arrays Primitive::transpose(Inputs /*cotangents*/, Inputs /*known*/, Types /*in*/) const {
  throw ValueError(fmt::format("reverse mode met {} applied to a tangent, in which it isn't linear", name()));
}

Op Primitive::batched(Dim /*size*/) const { throw_missing("vmap"); }

Expr Primitive::lower(LoopBuilder& /*loops*/, Operands /*in*/, const Index& /*at*/, int /*result*/) const {
  throw_missing("lowering");
}

UpdateDomain Primitive::update_domain(Types /*in*/) const { throw_missing("update domain"); }

Update Primitive::lower_update(LoopBuilder& /*loops*/, Operands /*in*/, const Index& /*at*/) const {
  throw_missing("update");
}

HostRoutine Primitive::host_routine(Types /*in*/, Location /*where*/) const { throw_missing("host"); }

void Primitive::throw_missing(const char* rule) const {
  throw InternalError(fmt::format("the primitive {} has no {} rule", name(), rule));
}

std::vector<ArrayType> types_of(Inputs arrays) {
  std::vector<ArrayType> types;
  types.reserve(arrays.size());
  for (const Array& array : arrays) types.push_back(array.type());
  return types;
}

RegisterPrimitives::RegisterPrimitives(Span<PrimitiveEntry> entries) {
  registry().insert(registry().end(), entries.begin(), entries.end());
}

const std::vector<PrimitiveEntry>& registered_primitives() { return registry(); }

}  // namespace lisse
