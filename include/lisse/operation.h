// Adding an operation with a kernel of your own. It works eagerly and under every transform.
// examples/custom_operation.cpp shows two.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lisse/array.h"
#include "lisse/flat.h"

namespace lisse {

// An array as a kernel sees it: contiguous, row-major, and valid until the kernel returns.
template <class Bytes>
struct KernelArray {
  ArrayType type;
  Bytes* bytes = nullptr;

  int64_t size() const { return detail::element_count(type.shape).value(); }
  // Throws DTypeError unless T is the array's dtype.
  template <class T>
  auto* data() const;
};
using KernelInput = KernelArray<const std::byte>;
using KernelOutput = KernelArray<std::byte>;

// The rules are written with array functions, and may call the operation itself. All must be safe to call from several
// threads at once, and whatever they throw reaches the caller.
struct OperationDefinition {
  std::string name;
  // Throws if the operation doesn't take such operands.
  std::function<std::vector<ArrayType>(const std::vector<ArrayType>& operands)> result_types;
  // Writes every element of the results, which overlap nothing.
  std::function<void(const std::vector<KernelInput>& operands, const std::vector<KernelOutput>& results)> kernel;

  // The results and their tangents, which must be linear in `tangents`. It may return null for zeros.
  std::function<flat::Duals(const Arrays& operands, const Arrays& tangents)> jvp{};
  // For an operation that is linear in some operands, which arrive as null: a cotangent for each operand, null for the
  // others. An operation that has this rule and no jvp is taken to be linear in all its float operands together.
  std::function<Arrays(const Arrays& cotangents, const Arrays& operands, const std::vector<ArrayType>& types)>
      transpose{};
  // Under vmap, the operands marked in `mapped` have a leading axis of `size`, and every result must have one too.
  // Without this rule, the kernel runs once for each example.
  std::function<Arrays(const Arrays& operands, const std::vector<bool>& mapped, Dim size)> batch{};

  // An effect runs once for each call, in the program's order. Otherwise a call may be dropped, merged or repeated.
  bool has_effect = false;
};

// An operation of your own, to be called as a function.
class Operation {
 public:
  explicit Operation(OperationDefinition definition, Caller = {});
  Arrays operator()(const Arrays& operands, Caller = {}) const;

 private:
  std::shared_ptr<const void> primitive_;
};

namespace detail {
void require_kernel_dtype(const ArrayType& type, DType dtype);
}  // namespace detail

template <class Bytes>
template <class T>
auto* KernelArray<Bytes>::data() const {
  detail::require_kernel_dtype(type, dtype_of<T>());
  return reinterpret_cast<std::conditional_t<std::is_const_v<Bytes>, const T, T>*>(bytes);
}

}  // namespace lisse
