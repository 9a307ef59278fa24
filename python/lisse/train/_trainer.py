"""The front of the training loop, which is in C++."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

from lisse import _core, errors
from lisse._core import Array
from lisse._core import train as core
from lisse._files.save import NamedLeaves
from lisse._sharding.mesh import Mesh, handle_of, mesh_of
from lisse._sharding.planning import Plan, plan, whole_bytes
from lisse._sharding.shardings import from_handle, to_handle
from lisse._transforms.jit import jit
from lisse.train._loader import Loader
from lisse.train._step import Metrics, State, Step, checked_state
from lisse.typing import PyTree

Outcome = Literal["finished", "stopped", "interrupted"]
_OUTCOMES: tuple[Outcome, ...] = ("finished", "stopped", "interrupted")


@dataclass(frozen=True)
class Progress:
    """What a callback is told after each step."""

    step: int  # the number taken
    steps: int  # in all
    epoch: float  # the passes over the data so far
    metrics: dict[str, float]
    validation: dict[str, float]  # empty unless this step ended with one


@dataclass(frozen=True)
class Result:
    """How a run ended: "stopped" is by patience or `stop`, and "interrupted" by a signal whose handler returned."""

    outcome: Outcome
    step: int
    best_step: int | None  # of the validations
    best: float | None


def _require_loader(data: object) -> None:
    if not isinstance(data, Loader):
        _core.fail("DTypeError", f"expected a train.Loader, but got a {type(data).__name__}")


def _placed(place: Callable[[Any, list[Array]], list[Array]], chosen: Plan | None, pytree: PyTree) -> PyTree:
    if chosen is None:
        return pytree
    arrays, structure = _core.flatten_arrays(pytree, "the state or the batch")
    return structure.unflatten(place(chosen._handle, arrays))


def _planned(step: Step, chosen: Plan) -> Callable[[State, PyTree], tuple[State, Metrics]]:
    def train_step(state: State, batch: PyTree) -> tuple[State, Metrics]:
        state, metrics = step(state, batch)
        return _placed(core.placed_state, chosen, state), metrics

    return jit(train_step, donate_argnums=step._donated)


def load_state(directory: str | os.PathLike[str], like: State) -> State:
    """The state in a run's checkpoint, with the structure and the shardings of `like`, whichever mesh saved it.

    The arrays of `like` may be `ShapeDtypeStruct`s. Each process reads only the parts that it needs.
    """
    named = NamedLeaves(checked_state(like))
    leaves = [named.leaves[i] for i in named.tensors.values()]
    places = [getattr(leaf, "sharding", None) for leaf in leaves]
    shardings = [None if place is None else to_handle(place) for place in places]
    state: State = named.with_arrays(core.read_state(directory, list(named.tensors), leaves, shardings))
    return state


class Trainer:
    """Runs a `Step`: `Trainer(step, step.init(model)).fit(batches, epochs=10, directory="run")`.

    `state` is always the latest, even after Ctrl-C. If the step donates, the next one takes its arrays, so a callback
    that keeps some must copy them.

    With none of the options, the state stays where it is, unless it is on one device in a job of several processes.

    Args:
        strategy: "auto", "data", "fsdp" or "tensor", as in `sharding.plan`. What it came to is in `plan`, once `fit`
            has begun.
        mesh: by default the current one, or else one of all the devices.
        memory: the bytes that each device may hold. By default, for "auto", its share of its host's.
    """

    def __init__(
        self,
        step: Step,
        state: State,
        *,
        strategy: str | None = None,
        mesh: Mesh | None = None,
        memory: float | None = None,
    ) -> None:
        self._step, self.state = step, checked_state(state)
        self._options = strategy or "", None if mesh is None else handle_of(mesh), whole_bytes(memory)
        self.plan: Plan | None = None
        self._train: Callable[[State, PyTree], tuple[State, Metrics]] = step
        self._stopping = False

    @property
    def model(self) -> Any:
        """The model as it stands."""
        return self.state.model

    def stop(self) -> None:
        """For a callback: ends the run after this step."""
        self._stopping = True

    def evaluate(self, data: Loader) -> dict[str, float]:
        """The mean of each metric over the loader's first epoch, in inference mode."""
        _require_loader(data)

        def evaluate(position: int) -> Metrics:
            return self._step.evaluate(self.state, _placed(core.placed_batch, self.plan, data.batch(position)))

        with self._own_examples(data):
            return core.mean_over(data._order, evaluate)

    def fit(
        self,
        data: Loader,
        validation: Loader | None = None,
        *,
        steps: int | None = None,
        epochs: int | None = None,
        validate_every: int | None = None,
        monitor: str = "loss",
        maximize: bool = False,
        patience: int | None = None,
        directory: str | os.PathLike[str] | None = None,
        checkpoint_every: int = 1000,
        settings: Mapping[str, object] | None = None,
        callbacks: Sequence[Callable[[Progress], object]] = (),
        progress: bool = True,
    ) -> Result:
        """Trains up to `steps` or `epochs`, which count from the start of the run.

        On Ctrl-C or SIGTERM it ends the step and saves, and then the signal has its usual effect.

        Args:
            validate_every: in steps; by default an epoch. The last step is always validated.
            monitor: the validation metric that decides which model is best: its lowest, or with `maximize` its highest.
            patience: stops after this many validations in a row without a new best.
            directory: for checkpoints, logs and the model. If it has a checkpoint, the run resumes.
            settings: such as the learning rate. A run resumes only if their texts are as they were.
            callbacks: called after each step.
            progress: whether to show progress on standard error.

        Raises:
            ValueError: if the loss isn't finite. The message names the step, and the last checkpoint is intact.
        """
        for loader in (data,) if validation is None else (data, validation):
            _require_loader(loader)
        self._stopping = False

        def notify(*fields: Any) -> None:
            for callback in callbacks:
                callback(Progress(*fields))

        texts = {name: str(value) for name, value in (settings or {}).items()}
        limits = steps, epochs, validate_every, monitor, maximize, patience
        self._spread(data)
        with self._own_examples(data):
            task = self._task(data, validation)
            outcome, step, best_step, best = core.fit(
                task, *limits, directory, checkpoint_every, texts, notify, progress
            )
        return Result(_OUTCOMES[outcome], step, best_step, best)

    def _spread(self, data: Loader) -> None:
        """Plans the step if there is a strategy, and moves the state."""
        if self.plan is None:
            self.plan = self._choose(data)
            self._train = self._step if self.plan is None else _planned(self._step, self.plan)
        self.state = _placed(core.placed_state, self.plan, self.state)

    def _choose(self, data: Loader) -> Plan | None:
        arrays, donated = _core.flatten_arrays(self.state, "the state")[0], self._step._donated
        request = core.plan_request(*self._options, arrays, data._order.batch_size(), bool(donated))
        if request is None:
            return None
        mesh, strategy, memory = request
        arguments = mesh_of(mesh), self.state, data.batch(data.position)
        options: dict[str, Any] = {"memory": memory, "donate_argnums": donated, "batch_argnums": 1}
        try:
            return plan(self._step, *arguments, strategy=strategy, **options)
        except errors.ConcretizationError:
            if (simpler := core.strategy_by_shapes(strategy)) is None:
                raise
        return plan(lambda state, batch: state, *arguments, strategy=simpler, **options)

    @contextlib.contextmanager
    def _own_examples(self, data: Loader) -> Iterator[None]:
        """Meanwhile, a loader that has no sharding reads only the examples that the plan gives this process."""
        sharding = None if self.plan is None or data.sharding is not None else core.loader_sharding(self.plan._handle)
        if sharding is not None:
            data.sharding = from_handle(sharding)
        try:
            yield
        finally:
            if sharding is not None:
                data.sharding = None

    def _task(self, data: Loader, validation: Loader | None) -> SimpleNamespace:
        """The fields of C++'s detail::Task."""

        def train() -> dict[str, Array]:
            self.state, metrics = self._train(self.state, _placed(core.placed_batch, self.plan, next(data)))
            return metrics

        def model() -> list[tuple[str, Array]]:
            model, model_state = self.state.model, self.state.model_state
            return NamedLeaves(model if model_state is None else (model, model_state)).arrays()

        def restore(arrays: list[Array], position: int) -> None:
            self.state, data.position = NamedLeaves(self.state).with_arrays(arrays), position

        return SimpleNamespace(
            step=int(self.state.step),
            position=data.position,
            order=data._order,
            compute_dtype=self._step._compute_dtype,
            accumulate=self._step._accumulate,
            train=train,
            validate=None if validation is None else lambda: self.evaluate(validation),
            state=lambda: NamedLeaves(self.state).arrays(),
            model=model,
            restore=restore,
            should_stop=lambda: self._stopping,
            summary="" if self.plan is None else core.summary_of(self.plan._handle),
        )
