#include "lisse/jacobians.h"

#include "primitives/rules.h"
#include "primitives/sizes.h"
#include "transforms/batch.h"
#include "transforms/jvp.h"
#include "transforms/masks.h"
#include "transforms/split.h"
#include "transforms/tangents.h"
#include "transforms/transpose.h"

namespace lisse::flat {
namespace {

// The rows of the identity matrix, over all the elements of these arrays together.
struct Basis {
  explicit Basis(Inputs arrays) : types(types_of(arrays)) {
    for (const ArrayType& type : types) starts.push_back(std::exchange(size, size + element_count(type.shape)));
  }

  // The batched results of `linear` on every row.
  Batched map(const Function& linear, const char* name) const {
    Arrays rows;
    for (size_t i = 0; i < types.size(); ++i) {
      const Array row = lax::broadcasted_iota(int64, {size, 1}, 0);
      const Array ones =
          lax::eq(row, lax::add(lax::iota(int64, element_count(types[i].shape)), size_operand(starts[i])));
      rows.push_back(lax::reshape(cast(ones, types[i].element()), with_leading(size, types[i].shape)));
    }
    return run_batched(linear, {rows, Mask(rows.size(), true)}, size, name, "");
  }

  // The rows of a batched result that belong to one array.
  Array rows_of(const Array& result, size_t array) const {
    return lax::slice_in_dim(result, starts[array], starts[array] + element_count(types[array].shape));
  }

  std::vector<ArrayType> types;
  std::vector<Dim> starts;
  Dim size = 0;
};

void require_dtypes(Inputs arrays, bool (*accepts)(DType), const char* name, const char* what) {
  for (const Array& array : arrays) {
    if (accepts(array.dtype())) continue;
    const char* hint = is_complex(array.dtype()) ? "pass holomorphic=True if the function is, or use jvp or vjp" : "";
    throw DTypeError(fmt::format("{} needs {}, but got {}", name, what, array.type()), {.hint = hint});
  }
}

Inputs differentiated(const Arrays& outputs, const JacobianOptions& options) {
  return Inputs(outputs).first(std::min(options.result_count ? options.result_count() : SIZE_MAX, outputs.size()));
}

}  // namespace

Jacobian jacfwd(const Function& f, const Arrays& primals, const JacobianOptions& options) {
  const Location caller = current_location();
  const bool holomorphic = options.dtypes.holomorphic;
  require_dtypes(primals, holomorphic ? is_complex : is_floating, "jacfwd",
                 holomorphic ? "complex inputs" : "float inputs");
  const Basis basis(primals);
  size_t count = 0;
  const auto push_forward = [&](const Arrays& tangents) {
    const lisse::Duals out = run_jvp(f, primals, tangents);
    count = out.primals.size();
    return concatenated(out.primals, instantiated(out.tangents, types_of(differentiated(out.primals, options))));
  };
  const Batched columns = basis.map(push_forward, "jacfwd");
  const LocationScope scope(caller);

  Jacobian jacobian;
  for (size_t i = 0; i < count; ++i) {
    // A rule may give a result the batch's axis, though it is the same all along it.
    const Array& output = columns.values[i];
    jacobian.outputs.push_back(columns.mapped[i] ? lax::squeeze(lax::slice_in_dim(output, 0, 1), {0}) : output);
  }
  if (holomorphic) require_dtypes(differentiated(jacobian.outputs, options), is_complex, "jacfwd", "complex results");
  for (size_t i = count; i < columns.values.size(); ++i) {
    const Array all = columns.mapped[i] ? columns.values[i] : lax::broadcast(columns.values[i], {basis.size});
    Arrays& row = jacobian.blocks.emplace_back();
    for (size_t input = 0; input < primals.size(); ++input) {
      const Array block = move_axis(basis.rows_of(all, input), 0, all.ndim() - 1);
      row.push_back(lax::reshape(block, joined(jacobian.outputs[i - count].shape(), primals[input].shape())));
    }
  }
  return jacobian;
}

Jacobian jacrev(const Function& f, const Arrays& primals, const JacobianOptions& options) {
  const Location caller = current_location();
  const bool holomorphic = options.dtypes.holomorphic;
  if (holomorphic) require_dtypes(primals, is_complex, "jacrev", "complex inputs");
  if (!options.dtypes.allow_int) require_dtypes(primals, is_inexact, "jacrev", "float or complex inputs");
  const Linearized at = vjp(f, primals);
  const LocationScope scope(caller);
  const Inputs outputs = differentiated(at.outputs, options);
  require_dtypes(outputs, holomorphic ? is_complex : is_floating, "jacrev",
                 holomorphic ? "complex results" : "float results");

  const Basis basis(outputs);
  const auto pull_back = [&](Arrays cotangents) {
    cotangents.resize(at.outputs.size());
    return at.linear(cotangents);
  };
  const Arrays rows = map_also(basis.map(pull_back, "jacrev"), Mask(primals.size(), true), basis.size).values;
  Jacobian jacobian{at.outputs, std::vector<Arrays>(outputs.size())};
  for (size_t i = 0; i < outputs.size(); ++i) {
    for (size_t input = 0; input < primals.size(); ++input) {
      const Shape shape = joined(outputs[i].shape(), primals[input].shape());
      jacobian.blocks[i].push_back(lax::reshape(basis.rows_of(rows[input], i), shape));
    }
  }
  return jacobian;
}

Transposed linear_transpose(const Function& f, const std::vector<ArrayType>& arguments) {
  for (const ArrayType& type : arguments) {
    if (is_inexact(type.dtype)) continue;
    throw DTypeError(fmt::format("linear_transpose needs float or complex inputs, but got {}", type));
  }
  const TransformScope named("linear_transpose");
  const Staged staged = stage_linear(f, arguments);
  const std::vector<ArrayType> outputs = staged.graph->types(staged.graph->outputs());
  return {outputs, [staged, arguments, outputs](const Arrays& cotangents) {
            const Arrays known = concatenated(Arrays(arguments.size()), staged.captured);
            const Arrays given = checked_tangents(cotangents, outputs, "cotangent");
            return instantiated(run_transposed(*staged.graph, known, given), arguments);
          }};
}

}  // namespace lisse::flat
