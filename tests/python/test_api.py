"""The public API: nothing that tests/api lists has gone, and all of it is described."""

import re
import shutil
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "tools" / "api"))
import cpp_names
import interface_names
import lists
import python_names
import reference


def test_python_and_the_command_keep_their_names_and_arguments():
    recorded = lists.recorded("python")
    assert "lisse.nn.gelu(x, approximate=)" in recorded
    assert lists.broken(recorded, lists.python_lines()) == []


@pytest.mark.skipif(shutil.which(cpp_names.CLANG) is None, reason="needs clang")
def test_cpp_keeps_its_names_and_arguments():
    recorded = lists.recorded("cpp")
    assert "lisse::nn::relu(const ArrayLike&) -> Array" in recorded
    assert lists.broken(recorded, cpp_names.lines()) == []


def test_the_server_the_variables_and_the_settings_keep_their_names():
    recorded = lists.recorded("interfaces")
    assert {line.split()[0] for line in recorded} == {"route", "field", "metric", "variable", "setting"}
    assert lists.broken(recorded, interface_names.lines()) == []


def test_every_public_function_has_a_docstring():
    assert [path for module in python_names.module_names() for path in python_names.undocumented(module)] == []


@pytest.mark.parametrize(
    ("before", "compatible", "breaking"),
    [
        ("f", ["f(x)", "f{a}"], ["g"]),
        ("f(a, b=)", ["f(a, b=, c=)", "f(a=, b=, *, c=)"], ["f", "f(a)", "f(a, b)", "f(b, a=)", "f(a, *, b=)"]),
        ("f(_)", ["f(x)", "f(_, *args)"], ["f()", "f(_, _)", "f(_, *, key)"]),
        ("f(x)", ["f(x, **kwargs)"], ["f(_)", "f(y)"]),
        ("f(*, a, b=)", ["f(*, b=, a)", "f(a, b=)"], ["f(*, a)", "f(*, a, b)", "f(**kwargs)"]),
        ("f(*args, **kwargs)", ["f(*args, a=, **kwargs)"], ["f(*args)", "f(**kwargs)", "f(a=, *args, **kwargs)"]),
        ("S{int a, M<A, B> b}", ["S{int a, int c, M<A, B> b}"], ["S{M<A, B> b, int a}", "S{int a, M<A, C> b}", "S"]),
        (
            "S::operator()(F<A (B, C)>) -> R",
            ["S::operator()(F<A (B, C)>, D=) -> R"],
            ["S::operator()(F<A (B, C)>) -> Q"],
        ),
    ],
)
def test_only_what_would_break_a_program_counts(before, compatible, breaking):
    assert [lists.broken([before], [after]) for after in compatible] == [[]] * len(compatible)
    assert [lists.broken([before], [after]) for after in breaking] == [[before]] * len(breaking)


def test_the_reference_has_both_languages_and_the_command():
    page = reference.page()
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(re.findall(r'id="([^"]+)"', page))
    for text in ('id="lisse.train.Trainer.fit"', "(x: ArrayLike, approximate: bool = True)", "--checkpoint-every"):
        assert text in page
    assert "Metrics evaluate(const State&lt;Model&gt;&amp; state, const Batch&amp; batch, Caller = {}) const;" in page
    assert "StepRules" not in page and "private:" not in page
