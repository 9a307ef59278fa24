"""Runs the Python and the commands of the manual. Each test supplies what its page takes for granted.

test_docs_cpp.py runs the C++, and tests/peers/test_docs_with_peers.py the pages that need JAX, PyTorch or ONNX.
"""

import json
import re
import shlex
import subprocess
from pathlib import Path

import doc_pages
import jobs
import numpy as np
import pytest
import tiny_models
from doc_pages import PAGES, ROOT, page, run_command
from serve_client import Server

import lisse
import lisse.numpy as jnp
from lisse import nn, optim, random, train

KEY = random.key(0)
X = np.random.default_rng(0).normal(size=(512, 4)).astype(np.float32)
Y = (X[:, 0] > 0).astype(np.int32)
BOOK = "the wheel goes round. " * 50


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    doc_pages.isolate(monkeypatch, tmp_path)


def mlp():
    return nn.MLP(4, 2, 8, 1, key=KEY)


def cross_entropy(model, batch):
    return optim.softmax_cross_entropy_with_integer_labels(model(batch[0]), batch[1]).mean()


def tiny_model(name, *arguments, **values):
    Path(name).mkdir(parents=True)
    return tiny_models.write_model(Path(name), *arguments, **values)


def test_every_block_has_a_test():
    tests = Path(__file__).read_text() + (ROOT / "tests/peers/test_docs_with_peers.py").read_text()
    tested = {doc_pages.path_of(name) for name in re.findall(r'with page\("([^"]+)"', tests)}
    others = {("cpp.md", "cmake"), ("standalone.md", "c")}
    for path in PAGES:
        languages = {block.language for block in doc_pages.blocks(path)} - {"python", "sh", "cpp", "text"}
        assert {(path.name, language) for language in languages} <= others
        unread = doc_pages.Page(path.relative_to(ROOT), {})
        assert path in tested or unread.blocks + unread.commands == [], f"give {path.name} a test here"


def test_the_commands_that_build_name_what_exists():
    makefile = (ROOT / "Makefile").read_text()
    for command in filter(doc_pages.BUILDS.match, (each for path in PAGES for each in doc_pages.commands(path))):
        program, *words = (word for word in shlex.split(command) if "=" not in word)
        if program == "make":
            assert all(re.search(f"^{word}:", makefile, re.MULTILINE) for word in words), command
        assert all((ROOT / word).exists() for word in (program, *words) if word.endswith((".py", ".sh"))), command


def test_the_cmake_block_is_in_the_project_that_checks_an_installation():
    project = (ROOT / "tests/package/CMakeLists.txt").read_text()
    for block in doc_pages.blocks(doc_pages.path_of("cpp.md"), "cmake"):
        assert all(line in project for line in block.text.replace("my_program", "consumer").splitlines())


def test_links_lead_somewhere():
    def prose(path):
        return re.sub(r"(?s)```.*?```", "", path.read_text(encoding="utf-8"))

    def anchors(path):
        titles = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).strip().replace(" ", "-") for title in titles}

    broken, reached = [], set()
    for path in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(path))):
            target = (path.parent / name).resolve() if name else path
            if path == PAGES[0] or target.parent.name == "compiler":
                reached.add(target)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{path.name}: {name}#{anchor}")
    assert broken == []
    assert {path.resolve() for path in PAGES[1:]} <= reached, "the README's table lacks a page"


def test_readme():
    with page("README.md", is_whole=True) as p:
        p.python()
        assert p["metrics"]["loss"] < 0.05 and Path("model.safetensors").exists()


def test_tutorial(capsys):
    with page("tutorial.md", is_whole=True) as p:
        p.python()
        lines = capsys.readouterr().out.splitlines()
        assert 0.05 < float(lines[0]) < 0.15 and float(lines[-2]) > 0.97 and lines[-1] == "[1 0]"
        p.shell()
        assert Path("net/net.h").exists()


def test_control_flow(capsys):
    with page("control-flow.md", is_whole=True) as p:
        p.python()
        assert list(map(float, capsys.readouterr().out.split())) == pytest.approx([2, 0.25], 1e-4)


def test_jit():
    with page("jit.md") as p:
        p.python()
        assert float(p["step"](jnp.array([1.0, -0.5]))) == pytest.approx(2 * np.tanh(1))


def test_transforms():
    with page("transforms.md") as p:
        p.python(rows=X)
        assert lisse.grad(lambda x: 5 * p["clip_gradient"](x))(1.0) == 1


def test_random():
    with page("random.md") as p:
        p.python(step=3)


def test_linalg():
    with page("linalg.md", is_whole=True) as p:
        p.python()
        np.testing.assert_allclose(p["x"], [1, 2], rtol=1e-5)


def test_debugging():
    with page("debugging.md") as p:
        p.python(step=lisse.jit(cross_entropy), params=mlp(), batch=(X, Y), x=jnp.float32(0.1))
        assert json.loads(Path("step.json").read_text()) and Path("step.html").exists()


def test_files():
    with page("files.md") as p:
        p.python(model=mlp())
        assert lisse.tree_equal(p["model"], mlp())


def test_models():
    with page("models.md") as p:
        p.python("class Neuron")
        p.python("add_lora", model={"encoder": {"attention": mlp()}, "head": jnp.ones(2)}, loss=lambda m: m["head"][0])
        assert p["gradient"]["head"].tolist() == [1, 0]
        p.python(model=mlp(), loss=cross_entropy, batch=(X, Y))
        assert p["step"].loss.shape == ()


def test_layers():
    def normalised(key):
        return nn.Sequential([nn.Linear(4, 4, key=key), nn.BatchNorm(4, "batch")])

    class Block(lisse.Module):
        dropout: nn.Dropout
        weight: lisse.Array

        def __init__(self, key):
            self.dropout, self.weight = nn.Dropout(), random.normal(key, (4,))

        def __call__(self, x, mask, *, key):
            return x + mask * self.dropout(self.weight, key=key)

    with page("layers.md") as p:
        p.python(Net=normalised, Block=Block, x=X, mask=X > 0)
        assert p["y"].shape == p["x"].shape == X.shape


def test_optimizers():
    with page("optimizers.md") as p:
        p.python("def step", model=mlp())
        p["step"](p["model"], p["state"], X, Y)
        p.python("def update")
        p["optimizer"].update(jnp.ones(2), p["optimizer"].init(jnp.ones(2)))
        params = jnp.ones(2)
        p.python(loss=lambda x: (x**2).sum(), params=params, state=optim.lbfgs().init(params))
        assert ((params + p["updates"]) ** 2).sum() < 2


def test_training():
    Path("book.txt").write_text(BOOK)
    with page("training.md") as p:
        p.python(model=mlp(), data={"x": X, "y": Y}, held_out={"x": X, "y": Y})
        assert p["trainer"].state.step == 160
        p.shell(replace={"--out run --steps 2000": "--out text --steps 2 --sample 2"})


def test_sharding(capsys):
    with page("sharding.md") as p:
        p.python(replace={'"jax_num_cpu_devices", 4': '"jax_num_cpu_devices", max(4, lisse.config.num_cpu_devices)'})
        assert doc_pages.blocks(p.path, "text")[0].text in capsys.readouterr().out
        np.testing.assert_array_equal(p["matmul"](p["x"], p["w"]), np.full((8, 32), 16))


def test_planning():
    step = train.Step(cross_entropy, optim.sgd(0.1))
    with page("planning.md") as p:
        mesh = lisse.sharding.Mesh(lisse.devices()[:2], "data")
        p.python(step=step, mesh=mesh, state=step.init(mlp()), batch=(X, Y), batches=[(X, Y)] * 2)
        assert p["state"].step == 2


@jobs.needs_mpi
def test_sharded_training():
    Path("book.txt").write_text(BOOK)
    with page("sharded-training.md") as p:
        p.python(step=train.Step(cross_entropy, optim.sgd(0.1)), model=mlp(), data=(X, Y))
        p.shell(replace={"--out run": "--out text --steps 2 --sample 0"})
        assert Path("run/model.safetensors").exists() and Path("text/model.safetensors").exists()


@jobs.needs_mpi
def test_processes():
    with page("processes.md") as p:
        program = p.blocks.pop(0).text
        Path("mean.py").write_text(program)
        assert run_command(program.splitlines()[0].removeprefix("# ")).count("1.5") == 4


def test_gpu():
    try:
        lisse.devices("opencl")
    except ValueError:
        pytest.skip("needs OpenCL")
    Path("train.py").write_text("import lisse; print('on', lisse.default_backend())")
    with page("gpu.md") as p:
        assert "on gpu" in p.shell(replace={"=cuda": "=opencl"})
        p.python(f=lisse.jit(jnp.negative), x=X)
        np.testing.assert_array_equal(p["y"], -X)


def test_export():
    with page("export.md") as p:
        p.python(model=lambda image: image.sum(0), batch=np.ones((3, 28, 28), np.float32))
        np.testing.assert_array_equal(p["scores"], np.full((3, 28), 28))


def test_standalone():
    images = lisse.ShapeDtypeStruct(lisse.export.symbolic_shape("batch, 2"), "float32")
    lisse.export.export(lisse.jit(lambda x: x * 2))(images).save("cnn.lisse")
    with page("standalone.md") as p:
        p.shell()
        include, calls = doc_pages.blocks(p.path, "c")[0].text.split("\n", 1)
        main = f'int main(void) {{ float image[2] = {{1, 2}}, scores[2]; {calls} printf("%g", scores[1]); }}'
        Path("main.c").write_text(f"#include <stdio.h>\n{include}\n{main}")
        subprocess.run(["cc", "main.c", "-Ibuild", "build/libcnn.a", "-lstdc++", "-lm", "-o", "main"], check=True)
        assert run_command("./main") == "4"


def test_pretrained():
    sizes = {"dim": 32, "hidden_dim": 64, "n_layers": 1, "n_heads": 2}
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    tiny_model(name, "distilbert", "DistilBertForSequenceClassification", **sizes)
    tiny_model("google-bert/bert-base-uncased", "bert", "BertForMaskedLM")
    tiny_model("openai-community/gpt2", "gpt2", "GPT2LMHeadModel")
    with page("pretrained.md") as p:
        p.python("encode")
        p.python(texts=["the fox", "a lazy dog"] * 4, labels=[0, 2] * 4)
        assert len(lisse.models.from_pretrained("tuned").config.labels) == 3
        assert "transformer" in p.shell()


def test_generation():
    tiny_model("openai-community/gpt2", "gpt2", "GPT2LMHeadModel", vocab_size=2200)
    with page("generation.md", is_whole=True) as p:
        p.python()
        assert len(p["tokens"]) == 32


def test_serving():
    tiny_model("openai-community/gpt2", "gpt2", "GPT2LMHeadModel")
    tiny_model("HuggingFaceTB/SmolLM2-135M-Instruct", "llama", "LlamaForCausalLM")
    Path("run").symlink_to(Path(__file__).parent / "fixtures" / "run1")
    with page("serving.md", is_whole=True) as p:
        p.python("TextModel")
        p.shell(2)
        served, port = re.fullmatch(r"lisse serve (.*) --port (\d+)", p.commands.pop(0)).groups()
        with Server(*served.split()) as server:
            p.python(replace={f"http://127.0.0.1:{port}/v1": server.url})
        assert p["answer"].choices[0].message.role == "assistant"


def test_the_function_that_the_compilers_pages_follow():
    """test_compiler_pages.py compares its listings."""
    with page("compiler/1-tracing.md") as p:
        p.python()
        np.testing.assert_allclose(p["layer"](X[:3], X[0, :3], X).sum(1), 1, rtol=1e-5)
