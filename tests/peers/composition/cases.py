"""The options that Lisse's features give a user, and which of their combinations to run."""

import itertools
import random
from collections import namedtuple

# The first of each is the plain one.
OPTIONS = {
    "model": ("transformer", "cnn"),
    "derivative": ("grad", "second_order", "per_example"),
    "lengths": ("fixed", "varying"),
    "execution": ("eager", "jit", "break"),
    "layers": ("unrolled", "scan", "checkpoint"),
    "dtype": ("float32", "bfloat16"),
    "devices": ("one", "mesh", "mpi"),
    "backend": ("cpu", "opencl"),
    "origin": ("native", "pytorch", "onnx"),
    "reloaded": ("nothing", "loss", "derivative"),
}
Case = namedtuple("Case", OPTIONS)

# What the error says of each pair that can't work. docs/composition.md has the same list.
REFUSALS = {
    frozenset({("execution", "break"), ("reloaded", "derivative")}): "isn't known inside export",
    frozenset({("devices", "mpi"), ("backend", "opencl")}): "can't span the GPUs of several processes",
}


def name_of(case):
    return "-".join(case)


def plain(case):
    """The simplest way to compute the same numbers."""
    simplest = Case(*(values[0] for values in OPTIONS.values()))
    return simplest._replace(model=case.model, derivative=case.derivative, lengths=case.lengths)


def pairs_in(case):
    return set(map(frozenset, itertools.combinations(zip(OPTIONS, case, strict=True), 2)))


def reasons_to_refuse(case):
    return [reason for pair, reason in REFUSALS.items() if all(getattr(case, option) == x for option, x in pair)]


def every_case():
    return list(itertools.starmap(Case, itertools.product(*OPTIONS.values())))


def every_pair():
    """A few cases in which each pair of options meets: in one that computes, unless the pair is itself refused."""
    working = [case for case in every_case() if not reasons_to_refuse(case)]
    pairs = {case: pairs_in(case) for case in random.Random(0).sample(working, 1500)}
    unmet, chosen = set().union(*pairs.values()), []
    while unmet:
        # OpenCL's compiler takes most of the time, so a case there must earn its place.
        best = max(pairs, key=lambda case: len(pairs[case] & unmet) / (1.5 if case.backend == "opencl" else 1))
        chosen.append(best)
        unmet -= pairs[best]
    return chosen + [plain(chosen[0])._replace(**dict(pair)) for pair in REFUSALS]
