"""One call that takes a loss's gradient and applies an optimizer."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lisse import _core, nn, optim, tree
from lisse._core import Array, PyTreeDef
from lisse._core import train as core
from lisse._models import filters
from lisse._models.selection import select
from lisse._transforms.common import parameters_of, require_callable
from lisse._transforms.jit import jit
from lisse.typing import DTypeLike, PyTree

Metrics = dict[str, Array]


class State(NamedTuple):
    """All that training changes."""

    model: Any
    model_state: Any  # such as an nn.State; or None
    optimizer: Any
    step: Array  # the number taken
    key: Array  # each step's is folded from it
    loss_scale: Array | None  # these two are those of an nn.LossScale, if the precision is float16
    good_steps: Array | None


def _flatten(state: tuple[Any, ...]) -> tuple[tuple[Any, ...], tuple[PyTreeDef, ...]]:
    """The state with a list of arrays for each of its three trees, and their structures."""
    trees = [_core.flatten_arrays(state[i], f"the {State._fields[i]}") for i in range(3)]
    return (*(arrays for arrays, _ in trees), *state[3:]), tuple(structure for _, structure in trees)


def _unflatten(flat: tuple[Any, ...], structures: tuple[PyTreeDef, ...]) -> State:
    return State._make([*map(PyTreeDef.unflatten, structures, flat), *flat[3:]])


def _wants_key(loss: Callable[..., Any]) -> tuple[bool, bool]:
    """Whether the key is its third argument, and whether it is a keyword."""
    later = [p for p in (parameters_of(loss) or [])[2:] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    is_third = bool(later) and later[0].kind != later[0].KEYWORD_ONLY and later[0].default is later[0].empty
    return is_third, not is_third and any(p.name == "key" for p in later)


class Step:
    """A compiled training step: `state, metrics = step(state, batch)`, starting from `step.init(model)`.

    Args:
        loss: takes `(model, batch)` or `(model, batch, key)`, and gives the batch's mean loss, or that and a dict
            of scalar metrics. If `init` is given a model state, it takes `(model, batch, key, model_state)`, and gives
            `(loss, metrics, model_state)`.
        accumulate: cuts each batch into this many parts, and averages their gradients.
        precision: an `nn.Precision` or a dtype, in which `loss` gets the floats of the model and the batch. With
            float16 the loss is scaled, and a step whose gradients overflow changes only the scale.
        trainable: a filter, or patterns and classes as `select` takes. The floats that it doesn't choose are frozen.
        donate: the new state takes the old one's memory, which can't be used again.
    """

    def __init__(
        self,
        loss: Callable[..., Any],
        optimizer: optim.GradientTransformation,
        *,
        accumulate: int = 1,
        precision: nn.Precision | DTypeLike | None = None,
        trainable: PyTree = True,
        donate: bool = True,
    ) -> None:
        require_callable(loss, "Step")
        self._loss, self._trainable, self._accumulate = loss, trainable, accumulate
        self._optimizer = optim.with_extra_args_support(optimizer)
        if precision is not None and not isinstance(precision, nn.Precision):
            precision = nn.Precision(compute_dtype=precision)
        self._compute_dtype = None if precision is None else _core.to_dtype(precision.compute_dtype)
        self._donated = (0,) if donate else ()
        self._train = jit(self._train_step, donate_argnums=self._donated)
        self._evaluate = jit(self._evaluate_step)

    def init(self, model: PyTree, key: Array | None = None, model_state: PyTree = None) -> State:
        """The state before the first step, which holds copies of these. Without a key, it is that of seed 0."""
        flat, structures = _flatten((model, model_state, None, None, key, None, None))
        state = _unflatten(core.first_state(flat, self._compute_dtype), structures)
        flat, structures = _flatten(state._replace(optimizer=self._optimizer.init(self._parameters(state.model))))
        return _unflatten(core.first_state(flat, self._compute_dtype), structures)

    def __call__(self, state: State, batch: PyTree) -> tuple[State, Metrics]:
        """The next state, and the metrics with the "loss" among them."""
        result: tuple[State, Metrics] = self._train(checked_state(state), batch)
        return result

    def evaluate(self, state: State, batch: PyTree) -> Metrics:
        """The metrics of the model in inference mode."""
        metrics: Metrics = self._evaluate(checked_state(state), batch)
        return metrics

    def _parameters(self, model: PyTree) -> PyTree:
        is_selector = any(isinstance(leaf, str | type) for leaf in tree.leaves(self._trainable))
        chosen = select(model, self._trainable) if is_selector else self._trainable
        return filters.filter(filters.filter(model, chosen), filters.is_inexact_array)

    def _flat_loss(self, structures: tuple[PyTreeDef, ...], batch: PyTreeDef) -> Callable[..., Any]:
        by_position, by_name = _wants_key(self._loss)

        def loss(weights: list[Array], variables: list[Array], data: list[Array], key: Array) -> tuple[Any, ...]:
            model_state = structures[1].unflatten(variables)
            rest = (key, model_state) if model_state is not None else (key,) if by_position else ()
            keywords = {"key": key} if by_name and not rest else {}
            result = self._loss(structures[0].unflatten(weights), batch.unflatten(data), *rest, **keywords)
            terms = result if isinstance(result, tuple) else (result, {})
            if len(terms) != 2 + (model_state is not None) or not isinstance(terms[1], Mapping):
                form = "(loss, metrics)" if model_state is None else "(loss, metrics, model_state)"
                _core.fail("TreeError", f"the loss function must return {form}, where metrics is a dict of scalars")
            return terms[0], dict(terms[1]), _core.flatten_arrays(terms[2:], "the model_state")[0]

        return loss

    def _train_step(self, state: State, batch: PyTree) -> tuple[State, Metrics]:
        flat, structures = _flatten(state)
        data, batch_structure = _core.flatten_arrays(batch, "the batch")
        chosen, layout = tree.flatten(self._parameters(state.model))
        identities = set(map(id, chosen))
        trained = [id(leaf) in identities for leaf in _core.flatten_traced(state.model)[0]]

        def update(
            loss: Array, parameters: list[Array], gradients: list[Array], loss_at: Any, moments: list[Array]
        ) -> tuple[list[Array], list[Array]]:
            before, grads = layout.unflatten(parameters), layout.unflatten(gradients)
            extra = {"value": loss, "grad": grads, "value_fn": lambda trial: loss_at(tree.leaves(trial))}
            updates, after = self._optimizer.update(grads, structures[2].unflatten(moments), before, **extra)
            return tree.leaves(optim.apply_updates(before, updates)), _core.flatten_arrays(after, "the optimizer")[0]

        loss = self._flat_loss(structures, batch_structure)
        flat, metrics = core.train_step(loss, update, trained, self._compute_dtype, self._accumulate, flat, data)
        return _unflatten(flat, structures), metrics

    def _evaluate_step(self, state: State, batch: PyTree) -> Metrics:
        flat, structures = _flatten(state._replace(model=nn.inference_mode(state.model)))
        data, batch_structure = _core.flatten_arrays(batch, "the batch")
        return core.evaluate_step(self._flat_loss(structures, batch_structure), self._compute_dtype, flat, data)


def checked_state(state: Any) -> State:
    if not isinstance(state, State):
        _core.fail(
            "DTypeError", f"expected a train.State, but got a {type(state).__name__}", "step.init(model) makes one"
        )
    return state
