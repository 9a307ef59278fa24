// What `lisse.generate` calls.
#include "lisse/generate.h"

#include "base/format.h"
#include "files.h"
#include "models.h"

namespace lisse::python {

// A tuple of the fields.
template <>
struct Caster<generate::Event> {
  static nb::object dump(const generate::Event& event) {
    const char* name = event.finish == generate::Finish::kStop ? "stop" : "length";
    const nb::object finish = event.finish == generate::Finish::kNone ? nb::none() : nb::object(nb::str(name));
    return nb::make_tuple(event.request, event.token, event.log_probability, finish);
  }
};

namespace {

using generate::Engine;

std::vector<int32_t> to_tokens(nb::handle object) {
  std::vector<int32_t> tokens;
  for (const int64_t token : Caster<std::vector<int64_t>>::load(object)) {
    if (!std::in_range<int32_t>(token)) throw ValueError(fmt::format("{} is no token of any model", token));
    tokens.push_back(static_cast<int32_t>(token));
  }
  return tokens;
}

int64_t submit(Engine& engine, nb::handle tokens, int64_t max_tokens, double temperature, std::optional<int64_t> top_k,
               double top_p, const std::optional<Array>& key, nb::handle stop_tokens, double frequency_penalty,
               double presence_penalty) {
  return engine.submit(to_tokens(tokens), {max_tokens, temperature, top_k, top_p, key.value_or(Array()),
                                           to_tokens(stop_tokens), frequency_penalty, presence_penalty});
}

const Registration generate_names("generate", [](Scope& m) {
  const nb::class_<Engine> type(m.object(), "Engine", "What lisse.generate.Engine wraps.");
  m.def("new_engine", "(model: Any, max_requests: int, context: int | None) -> Engine", "An engine with no requests.",
        [](const models::Model& model, int64_t max_requests, std::optional<int64_t> context) {
          return Engine(model, {max_requests, context});
        });
  m.def("load_trained", "(folder: str | os.PathLike[str]) -> Any", "Reads what `lisse train` wrote.",
        [](nb::handle folder) { return generate::load_trained(to_path(folder)); });

  Scope engine(type);
  engine.def("context", "(self) -> int", "In tokens.", [](const Engine& self) { return self.context(); });
  engine.def("vocabulary_size", "(self) -> int", "The model's.",
             [](const Engine& self) { return self.vocabulary_size(); });
  engine.def("running", "(self) -> int", "Of the requests.", [](const Engine& self) { return self.running(); });
  engine.def("waiting", "(self) -> int", "Of the requests.", [](const Engine& self) { return self.waiting(); });
  engine.def("submit",
             "(self, tokens: Iterable[int], max_tokens: int, temperature: float, top_k: int | None, top_p: float, "
             "key: ArrayLike | None, stop_tokens: Iterable[int], frequency_penalty: float, presence_penalty: float) "
             "-> int",
             "Adds a request.", submit);
  engine.def("cancel", "(self, request: int) -> None", "Ends a request.",
             [](Engine& self, int64_t request) { self.cancel(request); });
  engine.def("step", "(self) -> list[tuple[Any, ...]]", "Runs the model once.",
             [](Engine& self) { return self.step(); });
  engine.def("next", "(self, request: int) -> tuple[Any, ...] | None", "The request's next event.",
             [](Engine& self, int64_t request) { return self.next(request); });
});

}  // namespace
}  // namespace lisse::python
