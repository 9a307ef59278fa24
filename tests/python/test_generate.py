"""The generation engine. The reference is the model's own call on the whole text, which has no cache, and NumPy."""

import functools
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import lisse
from lisse import errors, models, nn
from lisse._command import main
from lisse.generate import Engine, load_trained

VOCABULARY = 211
SIZES = {"vocab_size": VOCABULARY, "num_hidden_layers": 2, "max_position_embeddings": 400, "initializer_range": 0.15}
CONFIGS = {
    "gpt2": {"architectures": ["GPT2LMHeadModel"], "hidden_size": 36, "num_attention_heads": 3, "n_inner": 1100},
    "llama": {
        "architectures": ["LlamaForCausalLM"],
        "hidden_size": 96,
        "intermediate_size": 160,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
    },
}


@functools.cache
def model_of(family="llama", weights="float32"):
    if weights.startswith("int"):
        return models.quantize(model_of(family), weights)
    return models.from_config({"model_type": family, **SIZES, **CONFIGS[family]}, weights, key=lisse.random.key(0))


@functools.cache
def engine_of(family="llama", weights="float32"):
    return Engine(model_of(family, weights))


def prompt_of(length, seed=0):
    return np.random.default_rng(seed).integers(VOCABULARY, size=length).tolist()


def log_probabilities(model, tokens):
    logits = np.asarray(model(np.array(tokens)), np.float64)
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def run_all(engine):
    events = []
    while engine.running:
        events += engine.step()
    return events


def facts(events):
    return [event[1:] for event in events]


# The tolerances are those of float32 sums, of a float16 cache, and of bfloat16 arithmetic.
VARIANTS = [
    ("gpt2", "float32", 1e-4),
    ("llama", "float32", 1e-4),
    ("gpt2", "int4", 2e-2),
    ("llama", "int8", 2e-2),
    ("llama", "bfloat16", 0.3),
]


@pytest.mark.parametrize(("family", "weights", "tolerance"), VARIANTS)
def test_greedy_tokens_are_the_likeliest_of_the_whole_text(family, weights, tolerance):
    prompt = prompt_of(150)
    events = list(engine_of(family, weights).stream(prompt, max_tokens=30))
    tokens = [event.token for event in events]
    expected = log_probabilities(model_of(family, weights), prompt + tokens)[149:-1]
    np.testing.assert_allclose([e.log_probability for e in events], expected[range(30), tokens], rtol=0, atol=tolerance)
    np.testing.assert_allclose(expected[range(30), tokens], expected.max(axis=1), rtol=0, atol=tolerance)
    assert [event.finish for event in events] == [None] * 29 + ["length"]


@pytest.mark.parametrize(("family", "weights"), [variant[:2] for variant in VARIANTS])
def test_a_request_gets_the_same_bits_in_any_company(family, weights):
    engine, random = engine_of(family, weights), np.random.default_rng(1)
    requests = [
        (
            prompt_of(length, seed),
            {"max_tokens": int(random.integers(1, 25)), "temperature": seed % 2, "key": lisse.random.key(seed)},
        )
        for seed, length in enumerate([1, 2, 300, 17, 129, 5, 64, 1, 33, 200, 3, 8, 16, 127])
    ]
    alone = [facts(engine.stream(prompt, **options)) for prompt, options in requests]
    numbers, events = [], []
    for prompt, options in requests:
        numbers.append(engine.submit(prompt, **options))
        for _ in range(random.integers(2)):
            events += engine.step()
    events += run_all(engine)
    assert [facts(event for event in events if event.request == number) for number in numbers] == alone


def test_a_prompt_that_is_read_at_once_gives_the_bits_of_one_that_was_generated():
    events = list(engine_of().stream([7], max_tokens=200))
    again = engine_of().stream([7, *(event.token for event in events[:-1])], max_tokens=1)
    assert facts(again) == facts(events[-1:])


def test_a_growing_text_compiles_nothing():
    engine_of().generate([1], max_tokens=2)
    before = lisse.stats()
    engine_of().generate([1], max_tokens=399)
    after = lisse.stats()
    assert (after.kernels_compiled, after.disk_cache_hits) == (before.kernels_compiled, before.disk_cache_hits)


def test_no_weight_is_copied():
    model, before = lisse.tree.map(lambda x: x + 0 if lisse.is_array(x) else x, model_of()), lisse.packed_bytes()
    engine = Engine(model)
    for _ in range(3):
        engine.generate(prompt_of(20), max_tokens=3)
    assert lisse.packed_bytes() <= before


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"), [(1, None, 1), (0.6, 5, 1), (1.5, None, 0.6), (2, 40, 0.5), (1, None, 0)]
)
def test_tokens_are_drawn_from_the_distribution_that_is_asked_for(temperature, top_k, top_p):
    count, engine = 1500, engine_of()
    weights = np.exp(log_probabilities(model_of(), [3, 4])[-1] / temperature)
    order = np.argsort(-weights)[:top_k]
    shares = weights[order] / weights[order].sum()
    kept = order[: np.searchsorted(np.cumsum(shares), top_p) + 1]
    expected = np.zeros(VOCABULARY)
    expected[kept] = count * weights[kept] / weights[kept].sum()
    for key in lisse.random.split(lisse.random.key(0), count):
        engine.submit([3, 4], max_tokens=1, temperature=temperature, top_k=top_k, top_p=top_p, key=key)
    seen = np.bincount([event.token for event in run_all(engine)], minlength=VOCABULARY)
    assert not seen[expected == 0].any()
    assert seen[expected > 12].all()
    assert (np.abs(seen - expected) < 4 * np.sqrt(expected) + 3).all()


def test_a_key_decides_the_text_whatever_its_length():
    def sample(seed, count):
        return engine_of().generate([1], max_tokens=count, temperature=1, key=lisse.random.key(seed))

    assert sample(0, 20)[:7] == sample(0, 7)
    assert sample(0, 20) != sample(1, 20)


def test_penalties():
    tokens = engine_of().generate([5], max_tokens=60, frequency_penalty=0.3, presence_penalty=-1.5)
    for step, scores in enumerate(log_probabilities(model_of(), [5, *tokens[:-1]])):
        counts = np.bincount(np.array(tokens[:step], int), minlength=VOCABULARY)
        assert tokens[step] == np.argmax(scores - 0.3 * counts + 1.5 * (counts > 0))
    assert len(set(tokens)) < 60


def test_a_stop_token_is_the_last_event():
    tokens = engine_of().generate([9], max_tokens=10)
    events = list(engine_of().stream(np.array([9]), max_tokens=10, stop_tokens={tokens[4]}))
    assert [event.token for event in events] == tokens[: tokens.index(tokens[4]) + 1]
    assert events[-1].finish == "stop"


def test_requests_wait_their_turn_and_can_be_cancelled():
    engine = Engine(model_of(), max_requests=2, context=50)
    assert (engine.context, engine.vocabulary_size, engine.step()) == (50, VOCABULARY, [])
    a, b, c, d = (engine.submit([token], max_tokens=3) for token in range(4))
    assert (engine.running, engine.waiting) == (2, 2)
    assert [event.request for event in engine.step()] == [a, b]
    for number in (a, c, a, 99):
        engine.cancel(number)
    assert [event.request for event in run_all(engine)] == [b, d, b, d, d]
    assert (engine.running, engine.waiting) == (0, 0)


def test_streams_share_an_engine_and_cancel_when_they_are_dropped():
    engine = engine_of()
    alone = [engine.generate([token], max_tokens=9) for token in (1, 2)]
    pairs = list(zip(engine.stream([1], max_tokens=9), engine.stream([2], max_tokens=9), strict=True))
    assert [[pair[i].token for pair in pairs] for i in (0, 1)] == alone
    begun, unbegun = engine.stream([1], max_tokens=9), engine.stream([2], max_tokens=9)
    next(begun)
    del begun, unbegun
    assert (engine.running, engine.step()) == (0, [])


def test_threads_share_an_engine():
    engine, results = Engine(model_of(), max_requests=3), {}

    def work(seed):
        engine.cancel(engine.submit(prompt_of(200), max_tokens=100))
        results[seed] = engine.generate(prompt_of(30, seed), max_tokens=40)

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {seed: engine_of().generate(prompt_of(30, seed), max_tokens=40) for seed in range(6)}


def test_a_lora_counts():
    adapted = nn.add_lora(model_of("llama", "int8"), 2, key=lisse.random.key(1))
    model = lisse.tree_at(lambda m: m.base.blocks[0].mlp.down.lora.up, adapted, replace_fn=lambda up: up + 3)
    (event,) = Engine(model).stream([1, 2, 3], max_tokens=1)
    assert event.log_probability == pytest.approx(log_probabilities(model, [1, 2, 3])[-1].max(), abs=2e-2)
    assert event.log_probability != pytest.approx(log_probabilities(adapted, [1, 2, 3])[-1].max(), abs=4e-2)


@pytest.mark.parametrize("to", ["int8", "int4"])
def test_quantising_while_loading_is_quantising_afterwards(tmp_path, to):
    model_of("gpt2").save_pretrained(tmp_path)
    loaded = models.from_pretrained(tmp_path, quantize=to)
    assert lisse.tree_equal(loaded.base, model_of("gpt2", to).base)
    assert loaded.base.tokens.weight is None
    assert loaded.base.positions.quantized is None
    loaded.save_pretrained(tmp_path)
    np.testing.assert_array_equal(
        models.from_pretrained(tmp_path).base.tokens.weight, loaded.base.tokens.quantized.dequantize()
    )


def test_a_trained_byte_model_continues_its_text(tmp_path):
    (tmp_path / "text").write_bytes(b"one, two, one, three, " * 40)
    sizes = ["--layers", "2", "--width", "32", "--heads", "2", "--context", "32", "--learning-rate", "0.01"]
    assert (
        main(["train", str(tmp_path / "text"), "--out", str(tmp_path), "--steps", "200", "--sample", "0", *sizes]) == 0
    )
    engine = Engine(load_trained(tmp_path))
    assert bytes(engine.generate(b"two, one, ", max_tokens=22)) == b"three, one, two, one, "
    model_of().save_pretrained(tmp_path / "other")
    with pytest.raises(errors.FileError, match="not written by `lisse train`"):
        load_trained(tmp_path / "other")


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([], {}, "at least one token"),
        ("text", {}, "must be token ids"),
        (np.ones((1, 2), int), {}, "one axis"),
        ([VOCABULARY], {}, "the token 211, but the model's are 0 to 210"),
        ([2**40], {}, "no token"),
        ([1], {"stop_tokens": [-1]}, "stop_tokens has the token -1"),
        ([1] * 399, {"max_tokens": 2}, "399 tokens and max_tokens of 2 don't fit in the context of 400"),
        ([1], {"max_tokens": 0}, "max_tokens must be"),
        ([1], {"temperature": 1}, "needs a random key"),
        ([1], {"temperature": float("nan")}, "temperature must be"),
        ([1], {"top_k": 0}, "top_k must be"),
        ([1], {"top_p": 1.5}, "top_p must be"),
        ([1], {"presence_penalty": float("inf")}, "presence_penalty must be"),
    ],
)
def test_a_bad_request_is_refused_at_once(prompt, options, message):
    with pytest.raises(ValueError, match=message):
        engine_of().submit(prompt, **{"max_tokens": 1, **options})
    assert engine_of().running == 0


def test_a_bad_engine_is_refused():
    with pytest.raises(ValueError, match="context must be from 1 to 400"):
        Engine(model_of(), context=401)
    with pytest.raises(ValueError, match="max_requests must be"):
        Engine(model_of(), max_requests=0)
    bare = {"model_type": "gpt2", **SIZES, **CONFIGS["gpt2"], "architectures": ["GPT2Model"]}
    with pytest.raises(ValueError, match="causal language model, but got GPT2Model"):
        Engine(models.from_config(bare, key=lisse.random.key(0)))


def test_logits_that_are_not_finite_end_only_their_own_request():
    model = lisse.tree_at(lambda m: m.base.tokens.weight, model_of(), replace_fn=lambda w: w.at[0].set(np.nan))
    engine = Engine(model)
    engine.submit([0] * 20, max_tokens=5)
    engine.submit([1], max_tokens=5)
    with pytest.raises(ValueError, match=r"not finite for the requests \[0\]"):
        engine.step()
    expected = engine_of().generate([1], max_tokens=5)
    assert [event.token for event in run_all(engine)] == expected
    assert engine.generate([1], max_tokens=5) == expected  # in the slot that the NaNs were in


def test_logits_that_are_not_finite_fail_their_own_stream_and_no_other():
    model = lisse.tree_at(lambda m: m.base.tokens.weight, model_of(), replace_fn=lambda w: w.at[0].set(np.nan))
    engine = Engine(model)
    spoilt = engine.stream([0] * 20, max_tokens=5)
    assert engine.generate([1], max_tokens=5) == engine_of().generate([1], max_tokens=5)
    with pytest.raises(ValueError, match=r"not finite for the requests \[0\]"):
        list(spoilt)
    assert engine.step() == []


@pytest.mark.parametrize("target", ["sse", "16-lanes"] if os.uname().machine == "x86_64" else ["16-lanes"])
def test_other_vector_widths(target):
    chosen = "test_greedy and (gpt2-float32 or gpt2-int4 or llama-int8)"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", chosen]
    done = subprocess.run(command, env={**os.environ, "LISSE_TARGET": target}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
