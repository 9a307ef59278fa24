// What `lisse.nn.QuantizedWeight` calls.
#include "lisse/nn/quantized.h"

#include "layer_fields.h"

namespace lisse::python {
namespace {

using Weight = Fields<nn::QuantizedWeight>;

const Registration quantized_names("layers", [](Scope& m) {
  m.def(
      "new_quantized", "(weight: ArrayLike, to: str) -> dict[str, Any]", "The fields of a QuantizedWeight.",
      [](const ArrayLike& weight, const std::string& to) { return Weight{{weight, detail::quantization_named(to)}}; });
  m.def("dequantize", "(weight: Any) -> Array", "The matrix that a QuantizedWeight stands for.",
        [](const Weight& weight) { return weight.layer.dequantize(); });
  m.def("project", "(weight: Any, x: ArrayLike) -> Array", "x times the transpose of a QuantizedWeight.",
        [](const Weight& weight, const ArrayLike& x) { return weight.layer.project(x); });
  m.def("require_quantized", "(layers: int) -> None", "Fails if quantize found nothing.",
        [](int64_t layers) { detail::require_quantized(layers); });
});

}  // namespace
}  // namespace lisse::python
