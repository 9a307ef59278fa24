#include "lisse/train.h"

#include "files.h"
#include "flat.h"
#include "train/byte_gpt.h"
#include "train/checkpoint.h"

namespace lisse::python {

using detail::BatchOrder;
using detail::StepState;

// A tuple of the fields, with None for a null array.
template <>
struct Caster<StepState> {
  static StepState load(nb::handle object) {
    const nb::tuple fields = to_tuple(object);
    const auto array = [&](size_t i) { return fields[i].is_none() ? Array() : to_array(fields[i]); };
    return {to_arrays(fields[0]), to_arrays(fields[1]), to_arrays(fields[2]), array(3), array(4), array(5), array(6)};
  }
  static nb::object dump(const StepState& state) {
    return nb::make_tuple(to_list(state.model), to_list(state.model_state), to_list(state.optimizer), wrap(state.step),
                          wrap(state.key), wrap(state.loss_scale), wrap(state.good_steps));
  }
};

namespace {

using OptionalInt = std::optional<int64_t>;

template <class T>
T field(nb::handle object, const char* name) {
  return Caster<T>::load(nb::getattr(object, name));
}

detail::StepRules to_rules(nb::handle loss, std::optional<DType> compute_dtype, int64_t accumulate) {
  const auto flat_loss = [loss](const Arrays& model, const Arrays& model_state, const Arrays& batch, const Array& key) {
    const nb::tuple terms = to_tuple(loss(to_list(model), to_list(model_state), to_list(batch), wrap(key)));
    return detail::LossTerms{to_array(terms[0]), Caster<train::Metrics>::load(terms[1]), to_arrays(terms[2])};
  };
  return {flat_loss, compute_dtype, accumulate};
}

std::pair<StepState, train::Metrics> train_step(nb::handle loss, nb::handle update, const std::vector<bool>& trained,
                                                std::optional<DType> compute_dtype, int64_t accumulate,
                                                const StepState& state, const Arrays& batch) {
  detail::StepRules rules = to_rules(loss, compute_dtype, accumulate);
  rules.trained = trained;
  rules.update = [&](const detail::Gradient& at, const Arrays& optimizer) {
    // Python might keep the function for longer than its captures live.
    const auto held = std::make_shared<decltype(at.loss_at)>(at.loss_at);
    const nb::object loss_at = nb::cpp_function([weak = std::weak_ptr(held)](nb::handle parameters) {
      const auto function = weak.lock();
      if (function == nullptr) throw ValueError("an optimizer's value_fn was called after its step");
      return wrap((*function)(to_arrays(parameters)));
    });
    return Caster<std::pair<Arrays, Arrays>>::load(
        update(wrap(at.loss), to_list(at.parameters), to_list(at.gradients), loss_at, to_list(optimizer)));
  };
  return detail::train_step(rules, state, batch);
}

detail::Task to_task(nb::handle task) {
  const auto validate = [task] { return Caster<train::Values>::load(task.attr("validate")()); };
  return {.step = field<int64_t>(task, "step"),
          .position = field<int64_t>(task, "position"),
          .order = field<BatchOrder>(task, "order"),
          .compute_dtype = field<std::optional<DType>>(task, "compute_dtype"),
          .accumulate = field<int64_t>(task, "accumulate"),
          .train = [task] { return Caster<train::Metrics>::load(task.attr("train")()); },
          .validate = task.attr("validate").is_none() ? std::function<train::Values()>() : validate,
          .state = [task] { return Caster<io::NamedArrays>::load(task.attr("state")()); },
          .model = [task] { return Caster<io::NamedArrays>::load(task.attr("model")()); },
          .restore = [task](const Arrays& state, int64_t position) { task.attr("restore")(to_list(state), position); },
          .should_stop = [task] { return to_bool(task.attr("should_stop")()); },
          .summary = field<std::string>(task, "summary")};
}

std::tuple<int64_t, int64_t, OptionalInt, std::optional<double>> fit(
    nb::handle task, OptionalInt steps, OptionalInt epochs, OptionalInt validate_every, const std::string& monitor,
    bool maximize, OptionalInt patience, nb::handle directory, int64_t checkpoint_every, const io::Metadata& settings,
    nb::handle callback, bool progress) {
  train::FitOptions options{steps, epochs,           validate_every, monitor, maximize, patience,
                            {},    checkpoint_every, settings,       {},      progress};
  if (!directory.is_none()) options.directory = to_path(directory);
  if (!directory.is_none() && options.directory.empty()) throw ValueError("a directory's path can't be empty");
  options.callbacks.emplace_back([callback](const train::Progress& at) {
    callback(at.step, at.steps, at.epoch, Caster<train::Values>::dump(at.metrics),
             Caster<train::Values>::dump(at.validation));
  });
  const train::Result result = detail::fit(to_task(task), options);
  return {static_cast<int64_t>(result.outcome), result.step, result.best_step, result.best};
}

nb::object train_byte_gpt(nb::handle flags) {
  const auto number = [&](const char* name) { return field<int64_t>(flags, name); };
  const auto bytes = [&](const char* name) { return to_path(nb::getattr(flags, name)); };
  const std::optional<std::string> sample =
      train::train_byte_gpt({number("steps"), number("seed"), number("layers"), number("width"), number("heads"),
                             number("context"), number("batch_size"), field<double>(flags, "learning_rate")},
                            {bytes("text"), bytes("out"), number("checkpoint_every"), bytes("prompt"), number("sample"),
                             field<std::string>(flags, "strategy")});
  return sample ? nb::object(nb::bytes(sample->data(), sample->size())) : nb::none();
}

void bind_loader(Scope& m) {
  const nb::class_<BatchOrder> type(m.object(), "BatchOrder", "Which examples make up each batch.");
  m.def("batch_order", "(count: int, batch_size: int, shuffle: bool, seed: int, drop_last: bool | None) -> BatchOrder",
        "The order of a Loader.",
        [](int64_t count, int64_t batch_size, bool shuffle, int64_t seed, std::optional<bool> drop_last) {
          return BatchOrder(count, {batch_size, shuffle, seed, drop_last});
        });
  Scope order(type);
  order.def("batches", "(self) -> int", "Those in an epoch.", [](const BatchOrder& self) { return self.batches(); });
  order.def("batch_size", "(self) -> int", "Of a full batch.",
            [](const BatchOrder& self) { return self.options().batch_size; });
  order.def("with_sharding", "(self, sharding: Any) -> BatchOrder", "The same order, with batches so spread.",
            [](const BatchOrder& self, const std::optional<Sharding>& to) { return self.with_sharding(to); });
  order.def("own_rows", "(self, position: int) -> tuple[int, ...]", "This process's examples of a batch.",
            [](const BatchOrder& self, int64_t position) { return self.own_rows(position); });
  order.def("spread", "(self, position: int, own: ArrayLike) -> Array", "An array of the whole batch.",
            [](const BatchOrder& self, int64_t position, const ArrayLike& own) { return self.spread(position, own); });
  m.def("count_examples", "(arrays: Sequence[Any], paths: Sequence[str]) -> int", "The length of their first axes.",
        [](const std::vector<ArrayType>& types, const std::vector<std::string>& paths) {
          return detail::count_examples(types, [&](size_t leaf) { return paths.at(leaf); });
        });
  m.def("take_rows", "(array: Array, rows: Sequence[int]) -> Array", "Copies rows on this thread.", detail::take_rows);
}

void bind_strategy(Scope& m) {
  m.def("plan_request",
        "(strategy: str, mesh: Any, memory: int | None, state: list[Array], batch_size: int, donate: bool) -> "
        "tuple[Any, str, int | None] | None",
        "The mesh, strategy and memory to plan for.",
        [](const std::string& strategy, std::optional<Mesh> mesh, OptionalInt memory, const Arrays& state,
           int64_t batch_size, bool donate) {
          const auto request = detail::plan_request({strategy, mesh, memory}, state, batch_size, donate);
          return request ? std::optional(std::tuple(request->first, request->second.strategy, request->second.memory))
                         : std::nullopt;
        });
  m.def("strategy_by_shapes", "(strategy: str) -> str | None", "For a step whose graph breaks.",
        detail::strategy_by_shapes);
  m.def("placed_state", "(plan: Any, state: list[Array]) -> list[Array]", "As planned.", detail::placed_state);
  m.def("placed_batch", "(plan: Any, batch: list[Array]) -> list[Array]", "As planned.", detail::placed_batch);
  m.def("loader_sharding", "(plan: Any) -> Any", "For reading only this process's examples.", detail::loader_sharding);
  m.def("summary_of", "(plan: Any) -> str", "For the start of a run.", detail::summary_of);
  m.def("read_state",
        "(directory: str | os.PathLike[str], names: list[str], types: list[Any], shardings: list[Any]) -> list[Array]",
        "These arrays of a checkpoint.",
        [](nb::handle directory, const std::vector<std::string>& names, const std::vector<ArrayType>& types,
           const std::vector<std::optional<Sharding>>& shardings) {
          std::vector<train::Checkpoint::Wanted> wanted;
          for (size_t i = 0; i < names.size(); ++i) wanted.push_back({names[i], types.at(i), shardings.at(i)});
          return train::Checkpoint(to_path(directory)).read(wanted);
        });
}

const Registration train_names("train", [](Scope& m) {
  bind_loader(m);
  bind_strategy(m);
  m.def("first_state", "(state: tuple[Any, ...], compute_dtype: DType | None) -> tuple[Any, ...]",
        "Copies a flat state, and adds its counters.", detail::first_state);
  m.def("train_step",
        "(loss: Callable[..., Any], update: Callable[..., Any], trained: Sequence[bool], compute_dtype: DType | None, "
        "accumulate: int, state: tuple[Any, ...], batch: Sequence[Array]) -> tuple[tuple[Any, ...], dict[str, Array]]",
        "The next flat state, and the metrics.", train_step);
  m.def("evaluate_step",
        "(loss: Callable[..., Any], compute_dtype: DType | None, state: tuple[Any, ...], batch: Sequence[Array]) "
        "-> dict[str, Array]",
        "The metrics alone.",
        [](nb::handle loss, std::optional<DType> compute_dtype, const StepState& state, const Arrays& batch) {
          return detail::evaluate_step(to_rules(loss, compute_dtype, 1), state, batch);
        });
  m.def("mean_over", "(order: BatchOrder, evaluate: Callable[[int], dict[str, Array]]) -> dict[str, float]",
        "The mean of each metric over an epoch.", [](const BatchOrder& order, nb::handle evaluate) {
          return detail::mean_over(order, [&](int64_t at) { return Caster<train::Metrics>::load(evaluate(at)); });
        });
  m.def("fit",
        "(task: Any, steps: int | None, epochs: int | None, validate_every: int | None, monitor: str, maximize: bool, "
        "patience: int | None, directory: str | os.PathLike[str] | None, checkpoint_every: int, settings: dict[str, "
        "str], "
        "callback: Callable[..., None], progress: bool) -> tuple[int, int, int | None, float | None]",
        "Runs the loop, and gives the fields of its result.", fit);
  m.def("train_byte_gpt", "(flags: Any) -> bytes | None", "Does the work of `lisse train`, and gives the sample.",
        train_byte_gpt);
});

}  // namespace
}  // namespace lisse::python
