"""Functions from the step, which counts from 0, to a value such as the learning rate."""

import itertools as _itertools
from collections import abc as _abc
from typing import Any as _Any

from lisse._core.optim_schedules import *
from lisse.optim._base import Schedule as Schedule
from lisse.optim._states import InjectHyperparamsState as InjectHyperparamsState
from lisse.optim._states import InjectStatefulHyperparamsState as InjectStatefulHyperparamsState
from lisse.optim._wrappers import inject_hyperparams as inject_hyperparams


def sgdr_schedule(cosine_kwargs: _abc.Iterable[_abc.Mapping[str, _Any]]) -> Schedule:
    """One `warmup_cosine_decay_schedule` after another, each with its own arguments."""
    cycles = list(cosine_kwargs)
    ends = _itertools.accumulate(cycle["decay_steps"] for cycle in cycles)
    return join_schedules([warmup_cosine_decay_schedule(**cycle) for cycle in cycles], list(ends)[:-1])
