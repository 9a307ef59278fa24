"""lisse.explain: its counts, its reasons, and its page in a real browser."""

import html
import json
import re
import runpy
import shutil
import subprocess

import pytest

import lisse
import lisse.numpy as jnp
from lisse import explain, jit, lax


def mlp(params, x):
    hidden = jnp.tanh(x @ params["up"])
    return hidden @ params["down"]


def mlp_arguments(make=jnp.ones):
    return {"up": make((16, 256), jnp.float32), "down": make((256, 8), jnp.float32)}, make((32, 16), jnp.float32)


def below(function, line):
    assert line.file == __file__
    return line.line - function.__code__.co_firstlineno


@pytest.mark.parametrize("make", [jnp.ones, lisse.ShapeDtypeStruct])
def test_kernels_flops_bytes_and_memory(make):
    arguments = mlp_arguments(make)
    before = lisse.stats()
    report = explain(mlp)(*arguments)
    assert (lisse.stats() - before).kernels_launched == 0
    up, down, x, hidden, result = (4 * size for size in (16 * 256, 256 * 8, 32 * 16, 32 * 256, 32 * 8))
    assert [[below(mlp, line) for line in kernel.lines] for kernel in report.kernels] == [[1], [2]]
    assert report.flops == 2 * 32 * 16 * 256 + 32 * 256 + 2 * 32 * 256 * 8
    assert report.bytes == up + down + x + 2 * hidden + result
    assert report.peak_bytes == up + down + x + hidden + result <= report.allocated_bytes
    assert [(b.array, b.bytes) for b in report.buffers[:2]] == [
        ("f32[32,256] from tanh", hidden),
        ("f32[16,256], argument params['up']", up),
    ]
    (unfused,) = report.unfused
    assert (unfused.producer, unfused.consumer, below(mlp, unfused.where)) == (0, 1, 1)
    for part in ("mlp: 2 kernels, 0 graph breaks", "dot_general + tanh", unfused.reason, "params['up']"):
        assert part in str(report)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: jnp.exp(x) @ x, "dot_general reads each element of its operands many times"),
        (lambda x: x - x.sum(0), "reduce_add combines rows"),
        (lambda x: (y := jnp.exp(x)) + y.T, "transpose reads it at other positions"),
        (lambda x: jnp.linalg.cholesky(jnp.exp(x)), "is a routine on whole arrays"),
        (lambda x: jnp.exp(x.at[0].set(1)), "has made every write"),
    ],
)
def test_why_something_did_not_fuse(function, reason):
    assert any(reason in unfused.reason for unfused in explain(function)(jnp.ones((64, 64))).unfused)


def test_a_fused_function_has_nothing_unfused():
    report = explain(lisse.nn.softmax)(jnp.ones((64, 64)))
    assert (len(report.kernels), report.unfused, report.bytes) == (1, [], 2 * 4 * 64 * 64)


def test_a_loop_body_counts_for_each_trip():
    report = explain(lambda x: lax.scan(lambda h, _: (h @ x, None), x, length=7)[0])(jnp.ones((96, 96)))
    loop, product = report.kernels
    assert (loop.kind, product.kind, product.parent, product.runs) == ("scan", "dot_general", 0, 7)
    assert report.flops == loop.flops == 7 * 2 * 96**3


def test_graph_breaks_have_their_lines():
    def clipped(x):
        y = jnp.exp(x)
        if y.sum() > 1:
            y = y / 2
        return y

    report = explain(clipped)(jnp.ones(8))
    assert [below(clipped, made.where) for made in report.breaks] == [2]
    assert {kernel.segment for kernel in report.kernels} == {0, 1}
    assert "Graph breaks" in str(report) and "bool()" in str(report)


def test_a_jitted_function_keeps_its_options_and_nothing_is_given_up():
    def scale(x, times):
        return x * len(range(times))

    x = jnp.ones(1000)
    kept, donated = (jit(scale, static_argnames="times", donate_argnums=d) for d in ((), 0))
    assert explain(kept)(x, 3).peak_bytes == 8000
    assert explain(donated)(x, times=3).peak_bytes == 4000
    filtered = explain(lisse.filter_jit(scale, donate="all"))(x, 3)
    assert (filtered.peak_bytes, filtered.breaks) == (4000, [])
    assert float(x[0]) == 1


def test_a_method_of_a_module():
    class Scale(lisse.Module):
        weight: lisse.Array

        @lisse.filter_jit
        def apply(self, x, times):
            return self.weight * x * len(range(times))

    report = explain(Scale(jnp.ones(10)).apply)(jnp.ones(10), 2)
    assert (report.breaks, report.peak_bytes) == ([], 120)
    assert "argument self.weight" in str(report)


def test_a_function_with_no_kernels(tmp_path):
    report = explain(lambda x: x)(jnp.ones(5))
    assert (report.kernels, report.peak_bytes) == ([], 20)
    report.html(tmp_path / "empty.html")
    assert "0 kernels" in (tmp_path / "empty.html").read_text(encoding="utf-8")


MARKUP = "</script><img src=x onerror=\"document.title='run'\"> & café"


@pytest.fixture
def page(tmp_path):
    """The page of a function with markup in its name, its source, its file's name, a scope and an argument."""
    source = tmp_path / "<i>my model.py"
    lines = ["import lisse", "def f(tree):", f"    with lisse.named_scope({MARKUP!r}):"]
    lines += ["        (x,) = tree.values()", f"        y = lisse.numpy.tanh(x @ x)  # {MARKUP}", "    return y @ x"]
    source.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    function = runpy.run_path(str(source))["f"]
    function.__name__ = MARKUP
    explain(function)({MARKUP: jnp.ones((32, 32))}).html(tmp_path / "a report.html")
    return tmp_path / "a report.html"


def test_the_page_stands_alone_and_keeps_text_as_text(page):
    text = page.read_text(encoding="utf-8")
    assert "<img" not in text and "<i>my" not in text and text.count("</script>") == 1
    assert not re.search(r"<[^>]*\b(src=|href=[^#])|url\(", text)
    assert f"# {MARKUP}" in html.unescape(text)
    assert sorted(path.suffix for path in page.parent.iterdir()) == [".html", ".py"]


@pytest.mark.skipif(shutil.which("chromium") is None, reason="needs Chromium")
def test_the_page_works_in_chromium(page):
    probe = """<script>
        document.querySelector("rect").dispatchEvent(new MouseEvent("click", {bubbles: true}));
        setTimeout(() => document.body.replaceChildren(JSON.stringify({
            title: document.title, images: document.images.length,
            lit: [...document.querySelectorAll("#source .lit")].map((line) => line.textContent),
            assembly: document.querySelector("details[open] [data-code]").textContent,
        })), 100);
    </script>"""
    page.write_text(page.read_text(encoding="utf-8") + probe, encoding="utf-8")
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", "--virtual-time-budget=2000"]
    command = ["chromium", *options, f"--user-data-dir={page.parent / 'browser'}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert (seen["title"], seen["images"]) == (MARKUP, 0)
    assert seen["lit"] == [f"5        y = lisse.numpy.tanh(x @ x)  # {MARKUP}"]
    assert "ret" in seen["assembly"]
