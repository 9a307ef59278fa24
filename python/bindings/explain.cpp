#include "lisse/explain.h"

#include "flat.h"
#include "ir/stage.h"
#include "jit/run.h"
#include "jit/sharded_run.h"
#include "reports.h"

namespace lisse::python {
namespace {

nb::dict report_fields(const Report& report) {
  nb::list kernels, unfused, breaks, collectives, buffers, undivided;
  for (const Report::Kernel& k : report.kernels) {
    kernels.append(tuple_of(k.lines, k.kind, k.operations, k.shapes, k.scope, k.flops, k.bytes, k.runs, k.parent,
                            k.segment, k.live_bytes));
  }
  for (const Report::Unfused& u : report.unfused)
    unfused.append(tuple_of(u.where, u.producer, u.consumer, u.array, u.bytes, u.reason));
  for (const Report::Break& made : report.breaks) breaks.append(tuple_of(made.where, made.cause));
  for (const Report::Collective& c : report.collectives)
    collectives.append(tuple_of(c.where, c.kind, c.axes, c.bytes, c.runs, c.is_fallback));
  for (const Report::Buffer& b : report.buffers) buffers.append(tuple_of(b.where, b.array, b.bytes));
  for (const Report::Buffer& b : report.undivided) undivided.append(tuple_of(b.where, b.array, b.bytes));
  nb::dict fields;
  fields["undivided"] = undivided;
  fields["kernels"] = kernels;
  fields["unfused"] = unfused;
  fields["breaks"] = breaks;
  fields["collectives"] = collectives;
  fields["buffers"] = buffers;
  fields["totals"] =
      tuple_of(report.flops, report.bytes, report.peak_bytes, report.allocated_bytes, report.peak_kernel);
  return fields;
}

Report explain(const flat::Function& f, const nb::list& arguments, bool are_types, const std::string& name,
               const std::vector<std::string>& names, const std::vector<bool>& donated,
               const std::vector<std::optional<Sharding>>& shardings) {
  if (are_types)
    return flat::explain_types(f, Caster<std::vector<ArrayType>>::load(arguments), {name, names, donated, shardings});
  return flat::explain(f, to_arrays(arguments), {name, names, donated});
}

// They stay in the cache of machine code, where a call finds them.
void compile_kernels(const flat::Function& f, const std::vector<ArrayType>& types, const std::vector<bool>& donated,
                     const std::string& name) {
  const GraphPtr graph = stage(f, types, "lower").graph;
  if (!is_sharded(*graph, {})) executable_of(graph, donated, name);
}

const Registration explain_names("debug", [](Scope& m) {
  const nb::class_<Report> type(m.object(), "Report", "What the compiler makes of a function.");
  Scope report(type);
  report.def("fields", "(self) -> dict[str, Any]", "Its contents, as tuples.", report_fields);
  report.def("text", "(self) -> str", "Its contents, to read.", [](const Report& self) { return to_string(self); });
  report.def("html", "(self, path: bytes, read_source: Callable[[str], str]) -> None", "Writes its page.",
             [](const Report& self, const nb::bytes& path, nb::handle read) {
               self.html(path_of(path), [read](const std::string& file) { return to_text(read(to_python(file))); });
             });
  m.def("explain",
        "(f: Callable[[list[Array]], list[Array]], arguments: list[Any], are_types: bool, name: str, "
        "names: list[str], donated: list[bool], shardings: list[Any]) -> Report",
        "Traces and lowers f.", explain);
  m.def("compile_kernels",
        "(f: Callable[[list[Array]], list[Array]], types: list[Any], donated: list[bool], name: str) -> None",
        "Traces f and generates its machine code, unless it runs on a mesh or a GPU.", compile_kernels);
});

}  // namespace
}  // namespace lisse::python
