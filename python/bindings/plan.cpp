// lisse.sharding.plan.
#include "lisse/plan.h"

#include "flat.h"
#include "reports.h"

namespace lisse::python {
namespace {

using sharding::Plan;

sharding::Hardware to_hardware(nb::handle object) {
  const auto figure = [&](const char* name) { return to_double(nb::getattr(object, name)); };
  const nb::object network = nb::getattr(object, "network_bandwidth");
  return {
      figure("flops"), figure("memory_bandwidth"),
      nb::hasattr(network, "__len__") ? Caster<std::vector<double>>::load(network) : std::vector{to_double(network)},
      figure("latency")};
}

Plan plan(const flat::Function& step, const std::vector<ArrayType>& types, const std::vector<std::string>& names,
          const Ints& arguments, const Mesh& mesh, const nb::tuple& options) {
  std::vector<sharding::Leaf> leaves;
  for (size_t i = 0; i < types.size(); ++i) leaves.push_back({types[i], arguments[i], names[i]});
  return flat::plan(step, mesh,
                    {Caster<std::optional<int64_t>>::load(options[0]), to_text(options[1]), to_ints(options[2]),
                     to_ints(options[3]), to_hardware(options[4])},
                    leaves);
}

nb::object plan_fields(const Plan& self) {
  nb::list collectives, candidates;
  for (const Report::Collective& c : self.collectives)
    collectives.append(tuple_of(c.where, c.kind, c.axes, c.bytes, c.runs, c.is_fallback));
  for (const auto& [strategy, bytes, seconds] : self.candidates) candidates.append(tuple_of(strategy, bytes, seconds));
  return tuple_of(self.mesh, self.in_shardings, self.out_shardings, collectives, candidates,
                  tuple_of(self.strategy, self.memory_bytes, self.argument_bytes, self.seconds, self.waiting_seconds));
}

const Registration plan_names("sharding", [](Scope& m) {
  const nb::class_<Plan> type(m.object(), "Plan", "A layout for a step, and what it costs.");
  Scope chosen(type);
  chosen.def("fields", "(self) -> tuple[Any, ...]", "Its contents, as tuples.", plan_fields);
  chosen.def("text", "(self) -> str", "Its contents, to read.", [](const Plan& self) { return to_string(self); });
  chosen.def("place_arguments", "(self, arrays: list[Array]) -> list[Array]", "Each with its sharding.",
             [](const Plan& self, const Arrays& x) { return detail::placed(x, self.in_shardings, "arguments"); });
  chosen.def("place_results", "(self, arrays: list[Array]) -> list[Array]", "Each with its sharding.",
             [](const Plan& self, const Arrays& x) { return detail::placed(x, self.out_shardings, "results"); });
  m.def("plan",
        "(step: Callable[[list[Array]], list[Array]], types: list[Any], names: list[str], arguments: list[int], "
        "mesh: Mesh, options: tuple[Any, ...]) -> Plan",
        "Traces the step, and weighs its layouts.", plan);
});

}  // namespace
}  // namespace lisse::python
