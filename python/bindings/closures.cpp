// Separates a function from the traced arrays that it closes over.
#include "flat.h"
#include "ir/stage.h"

namespace lisse::python {
namespace {

std::pair<nb::object, Arrays> closure_convert(const flat::Function& f, const std::vector<ArrayType>& arguments) {
  const Staged staged = stage(f, arguments, "filter_closure_convert");
  const auto run = [graph = staged.graph](nb::handle arrays) { return to_list(evaluate(*graph, to_arrays(arrays))); };
  return {nb::cpp_function(run), staged.captured};
}

const Registration closures_names("flat", [](Scope& m) {
  m.def("closure_convert",
        "(f: Callable[[list[Array]], list[Array]], arguments: list[Any]) -> "
        "tuple[Callable[[list[Any]], list[Array]], list[Array]]",
        "f as a function of its arguments and then the tracers that it captured, and those tracers.", closure_convert);
});

}  // namespace
}  // namespace lisse::python
