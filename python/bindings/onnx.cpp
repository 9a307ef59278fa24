#include "lisse/onnx.h"

#include "files.h"
#include "onnx/program.h"

namespace lisse::python {
namespace {

using onnx::Function;

// A size is an integer or a name.
nb::object ports_to_python(const std::vector<onnx::Port>& ports) {
  nb::list list;
  for (const onnx::Port& port : ports) {
    nb::list sizes;
    for (const Dim size : port.shape.value_or(Shape{}))
      sizes.append(size.is_static() ? to_python(size) : to_python(to_string(size)));
    list.append(nb::make_tuple(to_python(port.name), Caster<std::optional<DType>>::dump(port.dtype),
                               port.shape ? nb::object(to_tuple(sizes)) : nb::none()));
  }
  return list;
}

std::pair<Function, onnx::Parameters> parts_of(onnx::Model model) {
  return {std::move(model.function), std::move(model.parameters)};
}

const Registration onnx_names("onnx", [](Scope& m) {
  const nb::class_<Function> type(m.object(), "Program", "What lisse.onnx.Function wraps.");
  m.def("load", "(path: str | bytes | os.PathLike[str]) -> tuple[Program, dict[str, Array]]", "Reads a file.",
        [](nb::handle path) { return parts_of(onnx::load(to_path(path))); });
  m.def("parse", "(contents: bytes) -> tuple[Program, dict[str, Array]]", "Reads a file's contents.",
        [](const nb::bytes& contents) { return parts_of(onnx::parse({contents.c_str(), contents.size()})); });
  m.def("newest_opset", "() -> int", "The last that Lisse knows.", [] { return onnx::kNewestOpset; });
  Scope function(type);
  function.def("inputs", "(self) -> list[tuple[str, DType | None, tuple[int | str, ...] | None]]",
               "Names, dtypes and shapes.", [](const Function& self) { return ports_to_python(self.inputs()); });
  function.def("outputs", "(self) -> list[tuple[str, DType | None, tuple[int | str, ...] | None]]",
               "Names, dtypes and shapes.", [](const Function& self) { return ports_to_python(self.outputs()); });
  function.def("metadata", "(self) -> dict[str, str]", "The model's metadata.",
               [](const Function& self) { return self.metadata(); });
  function.def("call",
               "(self, parameters: dict[str, Array], inputs: Sequence[Array], key: Array | None) -> list[Array]",
               "The outputs.",
               [](const Function& self, const onnx::Parameters& parameters, const Arrays& inputs,
                  const std::optional<Array>& key) { return self(parameters, inputs, key.value_or(Array())); });
});

}  // namespace
}  // namespace lisse::python
