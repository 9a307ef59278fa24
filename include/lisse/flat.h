// The transforms, on functions from a list of arrays to a list of arrays. The forms that take trees, in C++ and in
// Python, flatten their arguments and call these.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "lisse/array.h"
#include "lisse/tree_def.h"

namespace lisse::flat {

using Function = std::function<Arrays(const Arrays&)>;

struct Duals {
  Arrays primals, tangents;
};
// The results of f, and their derivatives along `tangents`. A null tangent stands for zeros.
Duals jvp(const Function& f, const Arrays& primals, const Arrays& tangents);

struct Linearized {
  Arrays outputs;
  Function linear;  // takes null arrays for zeros, and may be called many times
  // The traced values that `linear` holds, and `linear` with others in their place. Passing the residuals out of a
  // transform, and giving `linear_at` what arrives, lets the derivative outlive that transform.
  Arrays residuals{};
  std::function<Arrays(const Arrays& residuals, const Arrays& tangents)> linear_at{};
};
// `linear` maps tangents of the inputs to tangents of the outputs.
Linearized linearize(const Function& f, const Arrays& primals);
// `linear` maps cotangents of the outputs to cotangents of the inputs.
Linearized vjp(const Function& f, const Arrays& primals);

struct GradOptions {
  bool holomorphic = false;  // the output must then be complex
  bool allow_int = false;    // integer inputs then get a gradient of zeros
};
struct ValueAndGrad {
  Arrays outputs, gradients;
};
// Differentiates the first result of f, which must be a scalar. Any others are passed through.
ValueAndGrad value_and_grad(const Function& f, const Arrays& primals, GradOptions options = {});

// An axis to map over, which may count from the end; or none.
using MappedAxis = std::optional<int64_t>;
struct VmapOptions {
  std::vector<MappedAxis> in_axes;                     // one for each argument
  std::function<std::vector<MappedAxis>()> out_axes;   // one for each result; asked for after f has run
  std::optional<Dim> axis_size{};                      // needed only if no argument is mapped
  std::function<std::string(size_t)> argument_name{};  // for errors
  std::string axis_name{};                             // for lisse/collectives.h
};
Arrays vmap(const Function& f, const Arrays& arguments, const VmapOptions& options);

// The types of f's results. Nothing is computed.
std::vector<ArrayType> eval_shape(const Function& f, const std::vector<ArrayType>& arguments);
// The graph of f, as text.
std::string graph_text(const Function& f, const std::vector<ArrayType>& arguments);

}  // namespace lisse::flat
