"""Checks and times the generation engine on real weights, beside transformers and llama.cpp.

python bench/generation.py tokens speed perplexity start --model openai-community/gpt2
python bench/generation.py llama --llama-bin FOLDER

It needs the packages of the extras `bench`, `hub` and `text`.
"""

import argparse
import json
import pydoc_data.topics
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download

import lisse
from lisse import models
from lisse.generate import Engine, Tokenizer

WEIGHTS = ("float32", "int8", "int4")
PROMPT = "The history of the printing press begins with"
NEW_TOKENS, PREFILL_TOKENS = 64, 256
Timers = dict[str, Callable[[], float]]


def load(folder: Path, weights: str) -> Any:
    quantize: Any = None if weights == "float32" else weights
    return models.from_pretrained(folder, quantize=quantize)


def encode(folder: Path, text: str) -> list[int]:
    return Tokenizer.from_pretrained(folder).encode(text)


def peer(folder: Path) -> Callable[[list[int], int], list[int]]:
    """Greedy generation by transformers, which no token stops."""
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model.generation_config.eos_token_id = None

    def generate(prompt: list[int], count: int) -> list[int]:
        ids = torch.tensor([prompt])
        with torch.inference_mode():
            text = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, do_sample=False)
        return list(text[0, len(prompt) :].tolist())

    return generate


def rate(tokens: int, work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return tokens / (time.perf_counter() - start)


def decoding(engine: Engine, prompt: list[int], requests: int = 1, **options: Any) -> Callable[[], float]:
    def run() -> None:
        for seed in range(requests):
            engine.submit(prompt, max_tokens=NEW_TOKENS, key=lisse.random.key(seed), **options)
        while engine.running:
            engine.step()

    return lambda: rate(requests * NEW_TOKENS, run)


def prefill(engine: Engine) -> Callable[[], float]:
    return lambda: rate(PREFILL_TOKENS, lambda: engine.generate(range(PREFILL_TOKENS), max_tokens=1))


def medians(timers: Timers, rounds: int) -> dict[str, float]:
    """The timers take turns, so that a machine whose speed drifts treats them alike."""
    table = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    return {name: statistics.median(row[name] for row in table) for name in timers}


def tokens(folder: Path, _: argparse.Namespace) -> None:
    engine, generate = Engine(load(folder, "float32")), peer(folder)
    for text in (PROMPT, "def fibonacci(n):", pydoc_data.topics.topics["assert"]):
        prompt = encode(folder, text)
        same = engine.generate(prompt, max_tokens=NEW_TOKENS) == generate(prompt, NEW_TOKENS)
        print(f"after {len(prompt)} tokens, the next {NEW_TOKENS} are {'the same' if same else 'DIFFERENT'}")
        if not same:
            sys.exit(1)


def speed(folder: Path, flags: argparse.Namespace) -> None:
    prompt, generate = encode(folder, PROMPT), peer(folder)
    generate(prompt, 2)
    timers: Timers = {"transformers": lambda: rate(NEW_TOKENS, lambda: generate(prompt, NEW_TOKENS))}
    for weights in WEIGHTS:
        engine = Engine(load(folder, weights))
        for length in (len(prompt), 8, 8 * len(prompt)):
            engine.generate(range(length), max_tokens=2)
        timers[weights] = decoding(engine, prompt)
        timers[f"{weights}, 8 sampled"] = decoding(engine, prompt, 8, temperature=0.8, top_p=0.95)
    rates = medians(timers, flags.rounds)
    bases = {"float32": "transformers", "int8": "float32", "int4": "float32"}
    for name, value in rates.items():
        base = bases.get(name, name.partition(",")[0])
        print(f"{name:20} {value:7.1f} tokens/s  {value / rates[base]:5.2f} x {base}")


def perplexity(folder: Path, flags: argparse.Namespace) -> None:
    """Of windows of 256 tokens, spread over the text."""
    text = flags.text.read_text(encoding="utf-8") if flags.text else " ".join(pydoc_data.topics.topics.values())
    ids = np.array(encode(folder, " ".join(text.split())))
    windows = [ids[start : start + 256] for start in np.linspace(0, len(ids) - 256, flags.windows, dtype=int)]
    loss = lisse.jit(lambda model, x: lisse.optim.softmax_cross_entropy_with_integer_labels(model(x)[:-1], x[1:]))
    values = {}
    for weights in WEIGHTS:
        model = load(folder, weights)
        values[weights] = np.exp(np.mean([loss(model, window) for window in windows]))
        print(f"{weights:8} perplexity {values[weights]:7.3f}  {values[weights] / values['float32'] - 1:+.2%}")


def start(folder: Path, flags: argparse.Namespace) -> None:
    """From starting Python to the first token, and the memory that the process then has."""
    for weights in WEIGHTS:
        program = (
            f"import lisse; model = lisse.models.from_pretrained({str(folder)!r}, "
            f"quantize={None if weights == 'float32' else weights!r}); "
            "lisse.generate.Engine(model).generate(range(8), max_tokens=1); "
            "print(open('/proc/self/status').read().split('VmRSS:')[1].split()[0], flush=True)"
        )
        times = []
        for _ in range(flags.rounds):
            began = time.perf_counter()
            with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
                assert process.stdout is not None
                kilobytes = int(process.stdout.readline())
                times.append(time.perf_counter() - began)
        print(f"{weights:8} first token after {statistics.median(times):.2f} s, with {kilobytes / 1024:.0f} MiB")


def write_gguf(model: Any, path: Path) -> None:
    """The model in llama.cpp's format, for timing: it has no tokenizer, and rotary features keep their order."""
    import gguf

    config, base = model.config, model.base
    is_gpt2 = hasattr(base, "positions")
    writer = gguf.GGUFWriter(path, "gpt2" if is_gpt2 else "llama")
    writer.add_context_length(config.context_length)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(base.blocks[0].mlp.up.out_features)
    writer.add_block_count(config.num_layers)
    writer.add_head_count(config.num_heads)
    writer.add_head_count_kv(config.num_kv_heads)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    (writer.add_layer_norm_eps if is_gpt2 else writer.add_layer_norm_rms_eps)(base.norm.eps)
    layers = {"token_embd": base.tokens, "output_norm": base.norm, "output": model.head.output}
    layers["position_embd"] = getattr(base, "positions", None)
    roles = {"qkv": "qkv", "q": "query", "k": "key", "v": "value", "output": "output"}
    for i, block in enumerate(base.blocks):
        parts = {f"attn_{name}": getattr(block.attention, field, None) for name, field in roles.items()}
        parts |= {f"ffn_{name}": getattr(block.mlp, name) for name in ("gate", "up", "down")}
        parts |= {"attn_norm": block.attention_norm, "ffn_norm": block.mlp_norm}
        layers |= {f"blk.{i}.{name}": layer for name, layer in parts.items()}
    for name, layer in layers.items():
        for field in ("weight", "bias"):
            if (array := getattr(layer, field, None)) is not None:
                writer.add_tensor(f"{name}.{field}", np.asarray(array))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama(folder: Path, flags: argparse.Namespace) -> None:
    """Q8_0 has 8.5 bits a weight and Q4_0 has 4.5. Both are made pure, so that the head is quantised as ours is.

    llama.cpp gets flash attention, and for prefill the better of running with its BLAS and without.
    """

    def run(program: str, *arguments: object) -> bytes:
        command = [flags.llama_bin / program, *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True).stdout

    def time_llama(path: Path, prompt: int, new: int) -> Callable[[], float]:
        options = ("-m", path, "-p", prompt, "-n", new, "-t", flags.threads, "-r", 1, "-o", "json")
        choices = ("-fa", 1, "-dev", "none,auto" if prompt else "auto")
        return lambda: max(float(row["avg_ts"]) for row in json.loads(run("llama-bench", *options, *choices)))

    with tempfile.TemporaryDirectory() as scratch:
        paths = {weights: Path(scratch) / f"{weights}.gguf" for weights in WEIGHTS}
        write_gguf(load(folder, "float32"), paths["float32"])
        for weights, kind in (("int8", "Q8_0"), ("int4", "Q4_0")):
            run("llama-quantize", "--pure", "--token-embedding-type", kind, paths["float32"], paths[weights], kind)
        for weights, path in paths.items():
            engine = Engine(load(folder, weights))
            engine.generate(range(128), max_tokens=2)
            for task, ours, theirs in (
                ("prefill", prefill(engine), time_llama(path, PREFILL_TOKENS, 0)),
                ("decode", decoding(engine, [0]), time_llama(path, 0, NEW_TOKENS)),
            ):
                a, b = medians({"ours": ours, "theirs": theirs}, flags.rounds).values()
                print(f"{weights:8} {task:8} Lisse {a:7.1f}  llama.cpp {b:7.1f} tokens/s  {a / b:5.2f} x")


def main() -> None:
    checks = {check.__name__: check for check in (tokens, speed, perplexity, start, llama)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--model", default="openai-community/gpt2", help="a folder, or a name on the Hub")
    parser.add_argument("--rounds", type=int, default=3, help="each time is the median of so many")
    parser.add_argument("--text", type=Path, help="for perplexity; by default, Python's language reference")
    parser.add_argument("--windows", type=int, default=16, help="of that text")
    parser.add_argument("--llama-bin", type=Path, default=Path(), help="the folder of llama-bench and llama-quantize")
    parser.add_argument("--threads", type=int, default=2, help="for llama.cpp; give it as many as Lisse has")
    flags = parser.parse_args()
    folder = Path(flags.model)
    if not folder.is_dir():
        folder = Path(snapshot_download(flags.model, allow_patterns=["*.json", "model*.safetensors"]))
    for name in flags.checks:
        checks[name](folder, flags)


if __name__ == "__main__":
    main()
