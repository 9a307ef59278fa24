"""The front of the training loop, which is in C++."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

from lisse import _core
from lisse._core import Array
from lisse._core import train as core
from lisse._files.save import NamedLeaves
from lisse.train._loader import Loader
from lisse.train._step import State, Step, _checked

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


class Trainer:
    """Runs a `Step`: `Trainer(step, step.init(model)).fit(batches, epochs=10, directory="run")`.

    `state` is always the latest, even after Ctrl-C. If the step donates, the next one takes its arrays, so a callback
    that keeps some must copy them.
    """

    def __init__(self, step: Step, state: State) -> None:
        self._step, self.state = step, _checked(state)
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
        return core.mean_over(data._order, lambda position: self._step.evaluate(self.state, data.batch(position)))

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
        task = self._task(data, validation)
        outcome, step, best_step, best = core.fit(task, *limits, directory, checkpoint_every, texts, notify, progress)
        return Result(_OUTCOMES[outcome], step, best_step, best)

    def _task(self, data: Loader, validation: Loader | None) -> SimpleNamespace:
        """The fields of C++'s detail::Task."""

        def train() -> dict[str, Array]:
            self.state, metrics = self._step(self.state, next(data))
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
        )
