// The interface of an operation. A primitive keeps all its rules side by side, in one class.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string_view>

#include "ir/attributes.h"
#include "ir/dim_rule.h"
#include "lisse/array.h"

namespace lisse {

class Primitive;
class LoopBuilder;
class Operand;
class SplitTrace;
struct Expr;
struct Update;

using Op = std::shared_ptr<const Primitive>;
using Inputs = Span<Array>;
using Mask = std::vector<bool>;
using Index = SmallVector<Expr>;
using Operands = Span<Operand>;

// Results with their tangents. Everywhere in the rules, a null tangent or cotangent stands for zeros.
struct Duals {
  Arrays primals, tangents;
};

// Values under vmap: those marked have the mapped axis in front.
struct Batched {
  Arrays values;
  Mask mapped;
};

// How the compiler turns a primitive into code, and so which rule it asks for.
enum class Lowering : uint8_t {
  kConstant,     // nothing to compute
  kView,         // lower(): each element is an element of the operand
  kPointwise,    // lower(): each element is a function of its index
  kReduction,    // a Reduce
  kContraction,  // a DotGeneral
  kUpdate,       // update_domain() and lower_update(): rewrites elements of operand 0, in order
  kHost,         // host_routine(): compiled C++, on whole arrays
  kInlined,      // replaced by other primitives before fusion
};

// Receives the data of the operands, then of the results.
using HostRoutine = std::function<void(std::byte* const* data)>;

// The elements that an update visits, in row-major order.
struct UpdateDomain {
  Ints extents;
  int64_t ordered_axes = 0;  // only steps along these leading axes may touch the same element twice
};

class Primitive : public std::enable_shared_from_this<Primitive> {
 public:
  Primitive() = default;
  Primitive(const Primitive&) = delete;
  Primitive& operator=(const Primitive&) = delete;
  virtual ~Primitive() = default;

  // Hands the operation to this thread's current trace.
  Arrays bind(Inputs in) const;
  Array bind_one(Inputs in) const;

  template <class T>
  const T* as() const {
    return dynamic_cast<const T*>(this);
  }
  size_t hash() const;
  bool equals(const Primitive& other) const;

  // ---- Identity and types

  virtual std::string_view name() const = 0;
  virtual Attributes attributes() const { return {}; }
  // An effect is never dropped or merged with another.
  virtual bool has_effect() const { return false; }

  // Throws if the attributes don't suit operands of these types.
  virtual DimRule dims(Types in) const = 0;
  // The element type of the results. Throws if the operands' dtypes are wrong. By default, that of operand 0.
  virtual ElementType element(Types in) const { return in[0].element(); }
  // By default, from dims() and element().
  virtual std::vector<ArrayType> infer(Types in) const;

  // ---- Derivatives. Results that aren't floats or complex numbers need no rule.

  // A linear operation is its own derivative, so it needs only transpose().
  virtual bool is_linear() const { return false; }
  // The tangent of the only result. It must be linear in `tangents`, of which at least one isn't null.
  virtual Array tangent(Inputs primals, Inputs tangents, const Array& result) const;
  // By default, binds the operation and asks tangent(). Not asked of a linear operation.
  virtual Duals jvp(Inputs primals, Inputs tangents) const;
  // The cotangents of the operands that the operation is linear in, which are those that are null in `known`.
  virtual Arrays transpose(Inputs cotangents, Inputs known, Types in) const;
  // For an operation that holds a graph: binds the part that needs only known operands, and records the rest.
  // By default there is no such part, and the whole operation is recorded.
  virtual std::optional<Arrays> split(SplitTrace& /*trace*/, Inputs /*in*/) const { return std::nullopt; }

  // ---- vmap

  // The same operation on operands that all have a new leading axis of `size`.
  virtual Op batched(Dim size) const;
  // A better way than to broadcast the operands that aren't mapped and bind batched(), if there is one.
  virtual std::optional<Batched> batch(Inputs /*in*/, const Mask& /*mapped*/, Dim /*size*/) const {
    return std::nullopt;
  }

  // ---- Code

  virtual Lowering lowering() const = 0;
  // Whether the result has the operand's elements in the same row-major order, so that they can share memory.
  virtual bool keeps_layout(Types /*in*/) const { return false; }
  // Roughly the vector instructions for one element.
  virtual int cost() const { return 1; }
  // The element of result number `result` at `at`.
  virtual Expr lower(LoopBuilder& loops, Operands in, const Index& at, int result) const;
  virtual UpdateDomain update_domain(Types in) const;
  // The write made at step `at` of the domain. Operand 0 reads the result, as updated so far.
  virtual Update lower_update(LoopBuilder& loops, Operands in, const Index& at) const;
  virtual HostRoutine host_routine(Types in, Location where) const;

 private:
  [[noreturn]] void throw_missing(const char* rule) const;

  mutable std::atomic<size_t> hash_{0};
};

template <class T, class... Arguments>
Op make_op(Arguments&&... arguments) {
  return Op(static_cast<const Primitive*>(new T(std::forward<Arguments>(arguments)...)));
}

std::vector<ArrayType> types_of(Inputs arrays);

// What the parser and the tests know of a primitive.
struct PrimitiveEntry {
  std::string name;
  std::function<Op(const Attributes&)> make;
  static constexpr int kSomeOperands = -1, kAnyOperands = -2;  // the first excludes none
  int operands;
  // A valid use, such as "transpose{order=[1,0]} f32[2,3]", on which the tests try every rule.
  std::string example;
};

// A file of primitives defines one of these, at namespace scope.
struct RegisterPrimitives {
  explicit RegisterPrimitives(Span<PrimitiveEntry> entries);
};
const std::vector<PrimitiveEntry>& registered_primitives();

}  // namespace lisse
